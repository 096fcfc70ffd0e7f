"""What every notebook must offer a reader."""

import json
import re
from pathlib import Path

import pytest
from fastcore.nbio import mk_cell, new_nb, write_nb

from scripts.check_outputs import differing_cells

NBS = Path(__file__).parents[1] / "nbs"
PAGES = {
    path.relative_to(NBS).as_posix(): json.loads(path.read_text(encoding="utf-8"))["cells"]
    for path in sorted(NBS.rglob("*.ipynb"))
    if ".ipynb_checkpoints" not in path.parts
}
TUTORIALS = [name for name in PAGES if name[0].isdigit()]


def source(cell):
    return "".join(cell["source"])


def test_every_figure_has_alt_text():
    lacking = [
        (name, i)
        for name, cells in PAGES.items()
        for i, cell in enumerate(cells)
        if any("image/png" in output.get("data", {}) for output in cell.get("outputs", []))
        and "#| fig-alt: " not in source(cell)
    ]
    assert lacking == []


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_tutorial_ends_with_takeaways_tested_exercises_and_sources(name):
    text = "\n".join(source(cell) for cell in PAGES[name] if cell["cell_type"] == "markdown")
    assert re.findall(r"(?m)^## (.*)", text)[-3:] == ["What to take away", "Exercises", "Sources"]
    solutions = [source(cell) for cell in PAGES[name] if "code-summary: Solution" in source(cell)]
    assert 2 <= len(solutions) <= 3
    assert all("assert" in solution for solution in solutions)
    assert "arXiv" in text.rpartition("## Sources")[2]


def test_the_overview_calls_each_page_by_its_title():
    tables = "\n".join(map(source, PAGES["course.ipynb"]))
    rows = re.findall(r"(?m)^\| \d+\. \[([^]]+)\]\((\S+\.ipynb)\) \|", tables)
    assert set(TUTORIALS) <= {page for _, page in rows}
    for title, page in rows:
        assert source(PAGES[page][0]).splitlines()[0] == f"# {title}"


def test_an_outdated_output_is_noticed(tmp_path):
    for name, text in {"stored": "3 runs", "fresh": "5 runs"}.items():
        outputs = [{"output_type": "stream", "name": "stdout", "text": [text]}]
        cells = [mk_cell("# Title", "markdown"), mk_cell("print(runs)", outputs=outputs)]
        write_nb(new_nb(cells), tmp_path / name)
    assert differing_cells(tmp_path / "stored", tmp_path / "fresh") == [1]
    assert differing_cells(tmp_path / "stored", tmp_path / "stored") == []
