"""The public interface. `python -m tests.interface` adds every new name to the record."""

import inspect
import json
import pkgutil
from importlib import import_module
from pathlib import Path

import bayescl
from bayescl.compat.old_attributes import OLD_ATTRIBUTES

RECORD = Path(__file__).parent / "fixtures" / "interface.json"


def arguments(item):
    """A function's arguments as text: `name` or `name=`, with `*` before those by keyword."""
    try:
        parameters = inspect.signature(item).parameters.values()
    except (TypeError, ValueError):
        return ""
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return " ".join(
        "*" * (p.kind is p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty) for p in named
    )


def members(cls):
    """The public methods and properties that bayescl gives a class."""
    ours = [c for c in cls.__mro__ if c.__module__.startswith("bayescl")]
    names = {name for c in ours for name in vars(c) if name == "__call__" or name[0] != "_"}
    names -= OLD_ATTRIBUTES.keys()  # only a fitted model has these, and a test of its own
    return sorted(name for name in names if not name.endswith("_request"))  # scikit-learn's


def exported():
    """The arguments of every exported name, by `module:name` or `module:Class.member`."""
    modules = [m.name for m in pkgutil.walk_packages(bayescl.__path__, "bayescl.")]
    found = {}
    for module in map(import_module, ["bayescl", *(m for m in modules if "._" not in m)]):
        for name in getattr(module, "__all__", []):
            item = getattr(module, name)
            found[f"{module.__name__}:{name}"] = arguments(item)
            if inspect.isclass(item) and item.__module__ == module.__name__:
                for member in members(item):
                    found[f"{module.__name__}:{name}.{member}"] = arguments(getattr(item, member))
    return found


if __name__ == "__main__":
    recorded, today = json.loads(RECORD.read_text()), exported()
    RECORD.write_text(json.dumps(today | recorded, indent=0, sort_keys=True) + "\n")
    print(*sorted(today.keys() - recorded.keys()) or ["Nothing is new."], sep="\n")
