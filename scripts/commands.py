"""The reference of the commands, made from the parser that `--help` shows."""

import argparse
import re
from collections.abc import Iterator

from bayescl.cli.main import _parser

# On the page, the entry for a command takes the place of a cell that asks for its help.
HELP_CELL = re.compile(r'print_help\("([a-z]+)"\)')
_DEFAULT = re.compile(r" \(default: (.*)\)$")


def parsers() -> dict[str, argparse.ArgumentParser]:
    [commands] = (each for each in _parser()._actions if isinstance(each.choices, dict))
    return dict(commands.choices)  # type: ignore[arg-type]


def print_help(command: str) -> None:
    parsers()[command].print_help()


def arguments(command: str) -> list[argparse.Action]:
    """Those by position, and then the flags."""
    actions = [action for action in parsers()[command]._actions if action.dest != "help"]
    return sorted(actions, key=lambda action: bool(action.option_strings))


def spelling(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else str(action.metavar)
    if action.option_strings:
        return action.option_strings[0] + ("" if action.nargs == 0 else f" {value}")
    return {"?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}.get(
        str(action.nargs), value
    )


def anchor(command: str, action: argparse.Action) -> str:
    return f"{command}.{[*action.option_strings, action.dest][0].lstrip('-')}"


def meaning(action: argparse.Action) -> tuple[str, str]:
    """What an argument does, as a sentence, and its default in words."""
    text = (action.help or "") % vars(action)
    stated = _DEFAULT.search(text)
    default = stated[1] if stated else "off" if action.nargs == 0 else "none"
    text = _DEFAULT.sub("", text)
    return f"{text[0].upper()}{text[1:]}.", default if action.option_strings else ""


def _escaped(text: str) -> str:
    """Markdown in which flags are code, and no other mark has a meaning."""
    return re.sub(r"(--[a-z-]+)|[-_*']", lambda m: f"`{m[1]}`" if m[1] else f"\\{m[0]}", text)


def _definitions(command: str) -> Iterator[str]:
    for action in arguments(command):
        text, default = meaning(action)
        term = f"[`{spelling(action)}`]{{#{anchor(command, action)}}}"
        kind = f" [`default: {default}`]{{.kind}}" if default else ""
        yield f"{term}{kind}\n:   {_escaped(text)}"


def summary(command: str) -> str:
    text = str(parsers()[command].description)
    return f"{text[0].upper()}{text[1:]}."


def example(command: str) -> str:
    return str(parsers()[command].epilog).removeprefix("Example: ")


def markdown(command: str) -> str:
    actions = arguments(command)
    words = [spelling(action) for action in actions if not action.option_strings]
    usage = " ".join(["bayescl", command, *words, *["[FLAGS]"] * (len(words) < len(actions))])
    lines = [usage, *[f"# For example:\n{example(command)}"] * bool(actions)]
    both = "\n".join(["```sh", *lines, "```"])
    return "\n\n".join([f"## {command}", summary(command), both, *_definitions(command)])


def descriptions() -> Iterator[tuple[str, str, str]]:
    """The anchor, the name and the text of each flag, for the site's search."""
    for command in parsers():
        for action in arguments(command):
            if action.option_strings:
                name = f"{command} {action.option_strings[0]}"
                yield anchor(command, action), name, meaning(action)[0]
