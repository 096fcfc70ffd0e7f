"""The reference, made from the docstrings that `help` shows: its pages and its search entries."""

import dataclasses
import doctest
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from docstring_parser import DocstringParam, numpydoc

from bayescl.core.estimator import Estimator, takes_weights

# A page of the reference is a notebook whose cells call help on one name each.
HELP_CALL = re.compile(r"help\((bayescl\.[\w.]+)\)")
EXAMPLES = "\n\nExamples\n--------\n"
# The library's own parts reach these from outside the class. They are not promised to users.
INTERNAL = {
    *("fitted", "head", "head_module", "has_typicality", "shares_beyond"),
    *("amounts", "distribution", "ledger_", "sums_", "state_names", "stored_state"),
}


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
    names -= {"log_evidence_"}  # a learner that has one says in its docstring how exact it is
    members = {name: getattr(cls, name) for name in sorted(names - INTERNAL)}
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


def parameters(item: Any, owner: Any = None) -> dict[str, inspect.Parameter]:
    """What a class or a function takes. Weights that `owner` refuses are left out."""
    found = dict(inspect.signature(item).parameters)
    found.pop("self", None)
    if inspect.isclass(owner) and issubclass(owner, Estimator) and item.__name__ != "score":
        is_base = owner._learn is Estimator._learn
        if not (is_base or takes_weights(owner)):
            found.pop("sample_weight", None)
    for field in dataclasses.fields(item) if dataclasses.is_dataclass(item) else ():
        if field.name in found and field.default_factory is not dataclasses.MISSING:
            found[field.name] = found[field.name].replace(default=field.default_factory())
    return found


def signature(name: str, function: Any, owner: Any = None) -> str:
    """The call as a block of code, without annotations."""
    plain = [each.replace(annotation=each.empty) for each in parameters(function, owner).values()]
    return f"```python\n{name}{inspect.Signature(plain)}\n```"


def kind_of(parameter: inspect.Parameter, described: str | None) -> str:
    """The type and the default. A type in the docstring says more than an annotation."""
    annotation = parameter.annotation
    if not isinstance(annotation, str):
        annotation = (
            "Any" if annotation is parameter.empty else inspect.formatannotation(annotation)
        )
    annotation = re.sub(r"\b[a-z_][\w.]*\.(?=\w)", "", annotation)  # modules' names
    words = [described or ("" if "Any" in annotation else annotation)]
    if parameter.default is not parameter.empty:
        words.append("default " + repr(parameter.default).replace("'", '"'))
    return ", ".join(filter(None, words))


def example_blocks(text: str) -> Iterator[str]:
    """A doctest as code that can be copied and run, with each output under it."""
    code = ""
    for step in doctest.DocTestParser().get_examples(text):
        code += step.source
        if step.want:
            yield f"```python\n{code}```"
            yield f"::: {{.cell-output}}\n```\n{step.want}```\n:::"
            code = ""
    if code:
        yield f"```python\n{code}```"


def definition(owner: str, name: str, text: str, kind: str | None = None) -> str:
    term = f"[`{name}`]{{#{owner}.{name.lstrip('*')}}}"
    if kind:
        term += f" [`{kind}`]{{.kind}}"
    return f"{term}\n:   {' '.join(text.split())}"


def parameter_list(anchor: str, item: Any, owner: Any = None) -> Iterator[str]:
    taken = parameters(item, owner)
    for entry in read_docstring(item).parameters:
        if (parameter := taken.get(entry.arg_name.lstrip("*"))) is not None:
            kind = kind_of(parameter, entry.type_name)
            yield definition(anchor, entry.arg_name, entry.description or "", kind)


def markdown(path: str, alone: bool) -> str:
    """The entry for `path`. If it is `alone` on its page, the page's title is its heading."""
    item, name = resolve_name(path), path.rpartition(".")[2]
    doc, level = read_docstring(item), "##" if alone else "###"
    parts = [] if alone else [f"## {name} {{#{name}}}"]
    if not inspect.isclass(item):
        parts.append(signature(name, item))
    parts.append(doc.description)
    parts += example_blocks(doc.example)
    if doc.parameters and inspect.isclass(item):
        parts.append(f"{level} Settings")
    parts += parameter_list(name, item)
    if learnt := attributes(item):
        parts.append(f"{level} Attributes")
        parts += [definition(name, attribute, text) for attribute, text in learnt.items()]
    if own := methods(item):
        parts.append(f"{level} Methods")
    for method, function in own.items():
        parts += [f"{level}# {method} {{#{name}.{method}}}", signature(method, function, item)]
        parts += [read_docstring(function).description]
        parts += parameter_list(f"{name}.{method}", function, item)
        parts += example_blocks(read_docstring(function).example)
    return "\n\n".join(parts)


def descriptions(path: str) -> dict[str, str]:
    """What can be looked up in the entry for `path`, by its anchor."""
    item, name = resolve_name(path), path.rpartition(".")[2]
    doc = read_docstring(item)
    parts = {entry.arg_name.lstrip("*"): entry.description or "" for entry in doc.parameters}
    parts |= attributes(item)
    parts |= {method: read_docstring(f).description for method, f in methods(item).items()}
    return {name: doc.description} | {f"{name}.{part}": text for part, text in parts.items()}


def learner_pages(folder: Path) -> dict[str, str]:
    """The place in this folder of each learner, by its name."""
    pages = {}
    for page in folder.glob("*.ipynb"):
        paths = HELP_CALL.findall(page.read_text(encoding="utf-8"))
        for path in paths:
            item, name = resolve_name(path), path.rpartition(".")[2]
            if inspect.isclass(item) and issubclass(item, Estimator):
                pages[name] = page.name + f"#{name}" * (len(paths) > 1)
    return pages
