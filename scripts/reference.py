"""The reference, made from the docstrings that `help` shows: its pages and its search entries."""

import inspect
import re
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any, NamedTuple

from docstring_parser import DocstringParam, numpydoc

# A page of the reference is a notebook whose cells call help on one name each.
HELP_CALL = re.compile(r"help\((bayescl\.[\w.]+)\)")
EXAMPLES = "\n\nExamples\n--------\n"


class Docstring(NamedTuple):
    description: str
    parameters: list[DocstringParam]
    attributes: list[DocstringParam]
    example: str


def read_docstring(item: Any) -> Docstring:
    text, _, example = (inspect.getdoc(item) or "").partition(EXAMPLES)
    parsed = numpydoc.parse(text)
    return Docstring(
        "\n\n".join(filter(None, [parsed.short_description, parsed.long_description])),
        [entry for entry in parsed.params if entry.args[0] == "param"],
        [entry for entry in parsed.params if entry.args[0] == "attribute"],
        example,
    )


def own_members(cls: type) -> dict[str, Any]:
    """The public methods and properties that bayescl gives a class, inherited ones too."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("bayescl")]
    names = {name for base in ours for name in vars(base) if not name.startswith(("_", "set_"))}
    members = {name: getattr(cls, name) for name in sorted(names)}
    return {
        name: member
        for name, member in members.items()
        if (inspect.isroutine(member) and callable(member)) or isinstance(member, property)
    }


def methods(item: Any) -> dict[str, Any]:
    members = own_members(item) if inspect.isclass(item) else {}
    return {name: member for name, member in members.items() if inspect.isroutine(member)}


def attributes(item: Any) -> dict[str, str]:
    """What the docstring lists, and then any other property."""
    listed = {entry.arg_name: entry.description or "" for entry in read_docstring(item).attributes}
    members = own_members(item) if inspect.isclass(item) else {}
    return listed | {
        name: inspect.getdoc(member) or ""
        for name, member in members.items()
        if isinstance(member, property) and name not in listed
    }


def signature(name: str, function: Any) -> str:
    """The call as a block of code, without annotations."""
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"```python\n{name}{inspect.Signature(plain)}\n```"


def definition(owner: str, name: str, text: str, kind: str | None = None) -> str:
    term = f"[`{name}`]{{#{owner}.{name.lstrip('*')}}}"
    if kind:
        term += f" [`{kind}`]{{.kind}}"
    return f"{term}\n:   {' '.join(text.split())}"


def parameter_list(owner: str, item: Any) -> Iterator[str]:
    for entry in read_docstring(item).parameters:
        kind = entry.type_name
        if entry.default is not None:
            kind = f"{kind}, default {entry.default}"
        yield definition(owner, entry.arg_name, entry.description or "", kind)


def markdown(path: str, alone: bool) -> str:
    """The entry for `path`. If it is `alone` on its page, the page's title is its heading."""
    item, name = resolve_name(path), path.rpartition(".")[2]
    doc, level = read_docstring(item), "##" if alone else "###"
    parts = [] if alone else [f"## {name} {{#{name}}}"]
    if not inspect.isclass(item):
        parts.append(signature(name, item))
    parts.append(doc.description)
    if doc.example:
        parts.append(f"```python\n{doc.example}\n```")
    if doc.parameters and inspect.isclass(item):
        parts.append(f"{level} Settings")
    parts += parameter_list(name, item)
    if learnt := attributes(item):
        parts.append(f"{level} Attributes")
        parts += [definition(name, attribute, text) for attribute, text in learnt.items()]
    if own := methods(item):
        parts.append(f"{level} Methods")
    for method, function in own.items():
        parts += [f"{level}# {method} {{#{name}.{method}}}", signature(method, function)]
        parts += [read_docstring(function).description]
        parts += parameter_list(f"{name}.{method}", function)
    return "\n\n".join(parts)


def descriptions(path: str) -> dict[str, str]:
    """What can be looked up in the entry for `path`, by its anchor."""
    item, name = resolve_name(path), path.rpartition(".")[2]
    doc = read_docstring(item)
    parts = {entry.arg_name.lstrip("*"): entry.description or "" for entry in doc.parameters}
    parts |= attributes(item)
    parts |= {method: read_docstring(f).description for method, f in methods(item).items()}
    return {name: doc.description} | {f"{name}.{part}": text for part, text in parts.items()}
