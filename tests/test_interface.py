"""The exported names are the recorded ones, and take the arguments that they took."""

import json
from importlib import import_module
from pkgutil import resolve_name

import pytest

from bayescl import Replay
from bayescl.experiments import runs
from tests.interface import RECORD, arguments, exported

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


def departures(record):
    """Each way in which today's interface departs from a record, with its remedy."""
    for name in sorted(exported().keys() - record.keys()):
        yield (
            f"{name} is new. Make it private with `#| exporti` (for a member, a leading "
            "underscore), or promise to keep it with `python -m tests.interface`."
        )
    for name, old in record.items():
        module, _, path = name.partition(":")
        try:
            item = resolve_name(name)
        except (ImportError, AttributeError):
            yield f"{name} is gone. Restore it, or give its new home in nbs/compat/old_names.ipynb."
            continue
        if path.split(".")[0] not in import_module(module).__all__:
            yield f"{name} has left `__all__`, so a star import no longer brings it."
        yield from (f"{name}: {problem}" for problem in breaks(old, arguments(item)))


def test_the_interface_is_the_recorded_one():
    problems = list(departures(RELEASED))
    assert not problems, "\n".join(problems)


def test_names_that_come_and_go_are_seen(monkeypatch):
    monkeypatch.setattr(runs, "helper", len, raising=False)
    monkeypatch.setattr(runs, "__all__", [*set(runs.__all__) - {"grid"}, "helper"])
    problems = "\n".join(departures(RELEASED | {"bayescl:lost": "", "bayescl.lost:name": ""}))
    for expected in ("runs:helper is new", "runs:grid has left", ":lost is gone", ":name is gone"):
        assert expected in problems


def test_an_override_that_nothing_calls_gets_a_warning():
    with pytest.warns(UserWarning, match="_encoder, which its base class never calls"):

        class Mine(Replay):
            def _encoder(self): ...
