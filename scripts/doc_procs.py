"""How a notebook becomes a page: the processors that `doc_procs` in pyproject.toml names."""

import ast
import re
from pathlib import Path
from typing import Any

from fastcore.nbio import mk_cell
from nbdev.config import get_config

from scripts import commands, reference

DOWNLOADS = "notebooks"  # The site's folder of unprocessed notebooks
NO_DOWNLOAD = {"index.ipynb", "api.ipynb", "benchmarks.ipynb", "reference", "results"}
DIRECTIVE = re.compile(r"(?m)^# ?\|.*\n")


def is_offered(page: Path) -> bool:
    """Whether the page at this path from nbs/ can be downloaded."""
    return page.parts[0] not in NO_DOWNLOAD


def only_imports(cell: Any) -> bool:
    return all(isinstance(node, ast.Import | ast.ImportFrom) for node in cell.parsed_() or [])


def shows_figure(cell: Any) -> bool:
    return any("image/png" in output.get("data", {}) for output in cell.outputs)


def fold(cell: Any, summary: str) -> None:
    cell.source = f"#| code-fold: true\n#| code-summary: {summary}\n{cell.source}"


def contents_list(text: str) -> str:
    """A folded list of a reference page's entries, each followed by its methods."""
    lines: list[list[str]] = []
    for level, name, anchor in re.findall(r"(?m)^(#+) (\w+)(?: \{#([\w.]+)\})?$", text):
        link = f"[{name}](#{anchor or name.lower()})"
        if level == "##":
            lines.append([f"**{link}**"])
        elif anchor:
            lines[-1].append(link)
    listed = "\n\n".join(" · ".join(line) for line in lines)
    return f'<details class="contents"><summary>On this page</summary>\n\n{listed}\n\n</details>'


class Reference:
    """Put a name's entry in the reference in the place of each cell that calls `help` on it."""

    def __init__(self, nb: Any) -> None:
        self.nb = nb

    def begin(self) -> None:
        matches = [reference.HELP_CALL.fullmatch(cell.source.strip()) for cell in self.nb.cells]
        paths = {i: match[1] for i, match in enumerate(matches) if match}
        for i, path in paths.items():
            self.nb.cells[i] = mk_cell(reference.markdown(path, len(paths) == 1), "markdown")
        for i, cell in enumerate(self.nb.cells):
            if match := commands.HELP_CELL.fullmatch(cell.source.strip()):
                self.nb.cells[i] = mk_cell(commands.markdown(match[1]), "markdown")
        if Path(self.nb.path_).parent.name == "reference":
            text = "\n".join(cell.source for cell in self.nb.cells if cell.cell_type == "markdown")
            self.nb.cells.insert(2, mk_cell(contents_list(text), "markdown"))


def shell_lines(cell: Any) -> list[str]:
    """The commands in a cell that does nothing but call a guide's `bayescl("...")`."""
    lines = []
    for node in (cell.parsed_() or []) if cell.cell_type == "code" else []:
        match node:
            case ast.Expr(ast.Call(ast.Name("bayescl"), [ast.Constant(str(line))])):
                lines.append(f"bayescl {line}")
            case _:
                return []
    return lines


def link_learners(text: str, pages: dict[str, str]) -> str:
    """Markdown in which the first mention of each learner leads to its page of the reference."""
    linked = set[str]()

    def link(match: re.Match[str]) -> str:
        name = match["linked"] or match["plain"]
        is_first = name in pages and name not in linked
        linked.add(name)
        return f"[`{name}`]({pages[name]})" if is_first and match["plain"] else match[0]

    return re.sub(
        r"(?ms)^```.*?^```|^#[^\n]*|\[`(?P<linked>\w+)`[^]]*]|`(?P<plain>\w+)`", link, text
    )


class Guides:
    """Show a guide's commands as a terminal takes them, and link its learners to the reference."""

    def __init__(self, nb: Any) -> None:
        self.nb = nb

    def begin(self) -> None:
        if (folder := Path(self.nb.path_).parent).name != "guides":
            return
        pages, cells = reference.learner_pages(folder.parent / "reference"), []
        pages = {name: f"../reference/{page}" for name, page in pages.items()}
        for cell in self.nb.cells:
            if lines := shell_lines(cell):
                cells.append(mk_cell("\n".join(["```sh", *lines, "```"]), "markdown"))
                cell.source = f"#| echo: false\n{cell.source}"
            elif cell.cell_type == "markdown":
                cell.source = link_learners(cell.source, pages)
            cells.append(cell)
        self.nb.cells = cells


class ShowSource:
    """Keep exported code on the page, beside its derivation, and fold imports and plots."""

    def __init__(self, nb: Any) -> None:
        self.nb = nb

    def begin(self) -> None:
        code = [cell for cell in self.nb.cells if cell.cell_type == "code"]
        # nbdev runs a page's imports and exports only if this is set; only show_doc needs them.
        self.nb.has_docs_ = any(re.search(r"^show_doc\(", cell.source, re.M) for cell in code)
        is_tutorial = Path(self.nb.path_).name[0].isdigit()
        imports = None
        for cell in code:
            directives = cell.directives_
            for name in directives.keys() & {"export", "exporti"}:
                directives["exports"] = directives.pop(name)
            if directives.keys() & {"hide", "echo", "code-fold"} or not cell.parsed_():
                continue
            if only_imports(cell) and imports is None:
                fold(imports := cell, "Imports")
            elif only_imports(cell) and imports is not None:  # a page has one fold of them
                imports.source += "\n\n" + DIRECTIVE.sub("", cell.source)
                cell.source = ""
                directives["hide"] = []
            elif is_tutorial and shows_figure(cell):
                fold(cell, "Code for the figure")


class Numbers:
    """Start a tutorial's title with its number."""

    def __init__(self, nb: Any) -> None:
        self.nb = nb

    def begin(self) -> None:
        if (number := Path(self.nb.path_).name.partition("_")[0]).isdigit():
            front = self.nb.cells[0]
            title = rf'title: "{int(number)}\\\\. \1"'  # or Pandoc would take it for a list
            front.source = re.sub(r"(?m)^title: (.*)", title, front.source)


class DownloadLink:
    """Offer the notebook itself at the top of each page that runs outside a clone."""

    def __init__(self, nb: Any) -> None:
        self.nb = nb

    def begin(self) -> None:
        path = Path(self.nb.path_).resolve().relative_to(get_config().nbs_path.resolve())
        has_code = any(cell.cell_type == "code" for cell in self.nb.cells)
        if has_code and is_offered(path):
            href = "../" * (len(path.parts) - 1) + f"{DOWNLOADS}/{path.as_posix()}"
            link = f'[Download this notebook]({href}){{.download download="{path.name}"}}'
            self.nb.cells.insert(1, mk_cell(link, "markdown"))
