"""Every name that a release exported still imports, and takes the arguments that it took."""

import json
from importlib import import_module
from pkgutil import resolve_name

import pytest

from bayescl import Replay
from tests.interface import RECORD, arguments

RELEASED = json.loads(RECORD.read_text())


def breaks(old, new):
    """Why a call that suits the arguments `old` may not suit `new`."""
    old, new = old.split(), new.split()
    before, after = ({word.strip("*="): word for word in words} for words in (old, new))
    positions = [[word.strip("=") for word in words if word[0] != "*"] for words in (old, new)]
    if positions[0] != positions[1][: len(positions[0])]:
        yield "its positional arguments moved"
    yield from (f"{name} is gone" for name in before if name not in after)
    for name, word in after.items():
        if not word.endswith("=") and before.get(name, "=").endswith("="):
            yield f"{name} is now required"


def test_the_comparison_sees_each_kind_of_break():
    assert not list(breaks("a *b=", "a b= c= *d="))
    for new in ("b= a", "a", "a *b", "a *b= *c", "*a *b="):
        assert list(breaks("a *b=", new))


def test_released_names_take_their_arguments():
    problems = [
        f"{name}: {problem}"
        for name, old in RELEASED.items()
        for problem in breaks(old, arguments(resolve_name(name)))
    ]
    assert not problems


def test_a_star_import_still_brings_them():
    pairs = [name.split(":") for name in RELEASED]
    lost = [(m, name) for m, name in pairs if name.split(".")[0] not in import_module(m).__all__]
    assert not lost


def test_an_override_that_nothing_calls_gets_a_warning():
    with pytest.warns(UserWarning, match="_encoder, which its base class never calls"):

        class Mine(Replay):
            def _encoder(self): ...
