"""Build the site in _docs, with KaTeX, a search engine and the notebooks to download."""

import argparse
import html
import json
import re
import shutil
import tarfile
from pathlib import Path

from scripts import commands, reference
from scripts.check_site import SEARCH_ENGINE
from scripts.doc_procs import DOWNLOADS, is_offered
from scripts.scratch import ROOT, contents, project_copy, run

NPM_VERSIONS = {"katex": "0.19.1", "minisearch": "7.2.0", "stemmer": "2.0.1"}
# Quarto loads these from another host for Jupyter widgets, on any page with HTML output.
WIDGET_SCRIPTS = re.compile(
    rb'<script src="https://[^"]*/(jquery|require)\.min\.js"[^>]*></script>'
    rb"|<script[^>]*>define\('jquery'[^<]*</script>"
)


INTERNALS = [folder.name for folder in (ROOT / "bayescl").glob("[a-z]*") if folder.is_dir()]
NOTEBOOK_LINK = re.compile(r"\]\(([\w./]+\.ipynb)(#[\w-]+)?\)")


def drop_internals(nbs: Path) -> None:
    """Remove the section that holds most of the pages, and point links to it at the reference."""
    internal = {path for name in INTERNALS for path in (nbs / name).rglob("*.ipynb")}
    for page in set(nbs.rglob("*.ipynb")) - internal:
        text = page.read_text(encoding="utf-8")
        for link in NOTEBOOK_LINK.finditer(text):
            if (page.parent / link[1]).resolve() in internal:
                text = text.replace(link[0], "](/api.ipynb)")
        page.write_text(text, encoding="utf-8")
    for name in INTERNALS:
        shutil.rmtree(nbs / name)
    settings = nbs / "_quarto.yml"
    settings.write_text(settings.read_text().partition("      - section: Internals")[0])


def index_for_search(nbs: Path, index: Path) -> None:
    """Give each name in the reference an entry of its own, and leave out the Internals."""
    left_out = tuple(f"{folder}/" for folder in (*INTERNALS, "reference"))
    entries = json.loads(index.read_text(encoding="utf-8"))
    titles = {entry["href"].partition("#")[0]: entry["title"] for entry in entries}
    ours = []
    for notebook in sorted(nbs.glob("reference/*.ipynb")):
        page = f"reference/{notebook.stem}.html"
        for path in reference.HELP_CALL.findall(notebook.read_text(encoding="utf-8")):
            for name, text in reference.descriptions(path).items():
                href = page if name == titles[page] else f"{page}#{name}"
                section, text = name.rpartition(".")[2], html.escape(f"{name}: {text}", quote=False)
                found = {"title": titles[page], "section": section, "text": text}
                ours.append({"objectID": href, "href": href, "crumbs": ["Reference"], **found})
    page = "reference/commands.html"
    for anchor, name, text in commands.descriptions():
        found = {"title": titles[page], "section": name, "text": text, "crumbs": ["Reference"]}
        ours.append({"objectID": f"{page}#{anchor}", "href": f"{page}#{anchor}", **found})
    ours += [entry for entry in entries if entry["href"].startswith(page)]
    others = [entry for entry in entries if not entry["href"].startswith(left_out)]
    for entry in others:
        entry["text"] = entry["text"].replace("Download this notebook", "")
    index.write_text(json.dumps(ours + others), encoding="utf-8")


def npm_files(package: str) -> dict[str, bytes]:
    """The files of a package, by their path in it. npm fetches it once."""
    archive = ROOT / ".tools" / f"{package}-{NPM_VERSIONS[package]}.tgz"
    if not archive.exists():
        archive.parent.mkdir(exist_ok=True)
        run(archive.parent, "npm", "pack", "--loglevel=error", f"{package}@{NPM_VERSIONS[package]}")
    with tarfile.open(archive) as files:
        opened = (
            (member.name.removeprefix("package/"), files.extractfile(member)) for member in files
        )
        return {name: file.read() for name, file in opened if file}


def unpack_katex(target: Path) -> None:
    """Put the parts of KaTeX that a browser loads in `target`."""
    (target / "fonts").mkdir(parents=True)
    for path, content in npm_files("katex").items():
        name = Path(path).name
        if name in {"katex.min.js", "katex.min.css", "LICENSE"} or name.endswith(".woff2"):
            (target / "fonts" if name.endswith(".woff2") else target).joinpath(name).write_bytes(
                content
            )


def search_engine() -> bytes:
    """MiniSearch and a stemmer, with their licences, behind the interface that Quarto calls."""
    minisearch, stemmer = npm_files("minisearch"), npm_files("stemmer")
    parts = [
        b"/*\n" + minisearch["LICENSE.txt"] + stemmer["license"] + b"*/",
        minisearch["dist/umd/index.js"].partition(b"//# sourceMappingURL")[0],
        b"(() => {",
        stemmer["index.js"].replace(b"export function", b"function"),
        (ROOT / "scripts/search.js").read_bytes(),
        b"})();",
    ]
    return b"\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", default="2", help="pages to render at once")
    parser.add_argument("--brief", action="store_true", help="leave out the Internals section")
    options = parser.parse_args()

    with project_copy() as copy:
        if options.brief:
            drop_internals(copy / "nbs")
        unpack_katex(copy / "nbs" / "katex")
        run(copy, "nbdev-docs", "--n-workers", options.workers)
        for page in (copy / "_docs").rglob("*.html"):
            page.write_bytes(WIDGET_SCRIPTS.sub(b"", page.read_bytes()))
        index_for_search(copy / "nbs", copy / "_docs" / "search.json")
        (copy / "_docs" / SEARCH_ENGINE).write_bytes(search_engine())
        for name, notebook in contents(copy / "nbs", "**/*.ipynb").items():
            if is_offered(Path(name)):
                download = copy / "_docs" / DOWNLOADS / name
                download.parent.mkdir(parents=True, exist_ok=True)
                download.write_bytes(notebook)
        shutil.rmtree(ROOT / "_docs", ignore_errors=True)
        shutil.copytree(copy / "_docs", ROOT / "_docs")
    print("Built _docs. To read it: python3 -m http.server --bind 127.0.0.1 --directory _docs")


if __name__ == "__main__":
    main()
