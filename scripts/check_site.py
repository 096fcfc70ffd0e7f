"""Fail on a built site's dead links, missing or remote files, bad TeX and poor search."""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

RAW_TEX = re.compile(r"\\[a-zA-Z]{2,}|\\[(\[]|\$\$|\$[^\s$\d][^$]*\$")
DIRECTIVE = re.compile(r'<span class="co">#\| [\w-]+: ')
VERBATIM = {"code", "pre", "script", "style"}
# Reads [page, formula] pairs, and prints those that KaTeX rejects.
PARSE_MATHS = """
const katex = require(process.argv[1]);
for (const [page, tex] of JSON.parse(require("fs").readFileSync(0, "utf8"))) {
  try { katex.renderToString(tex, {displayMode: true, strict: false}); }
  catch (error) { console.log(`${page}: ${error.message.replace(/\\s+/g, " ")}`); }
}
"""
SEARCH_ENGINE = "site_libs/quarto-search/fuse.min.js"  # where Quarto's pages look for one
ANSWERS = {  # for each query, a place that must be among the first three
    "add a class": "guides/own_data.html#add-a-class",
    "drifting stream": "guides/own_data.html#a-drifting-stream",
    "exporting": "reference/commands.html#export",
    "confidence interval": "guides/amounts_and_tags.html",
    "deploy": "guides/serving.html",
    "unlearn": "reference/conjugate.html#ConjugateCL.unlearn",
}
# Reads queries, and prints the first three places for each.
SEARCH = """
const [fs, vm] = [require("fs"), require("vm")];
vm.runInNewContext(fs.readFileSync(process.argv[1], "utf8"), (page = {}));
const index = new page.Fuse();
JSON.parse(fs.readFileSync(process.argv[2], "utf8")).forEach((entry) => index.add(entry));
const places = (query) => index.search(query, {limit: 3}).map((hit) => hit.item.href);
console.log(JSON.stringify(JSON.parse(fs.readFileSync(0, "utf8")).map(places)));
"""


class Page(HTMLParser):
    """What one page offers, refers to and says."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.anchors = {"", "top"}
        self.links: list[str] = []
        self.assets: list[str] = []
        self.prose: list[str] = []
        self.maths: list[str] = []
        self.verbatim_depth = 0
        self.in_maths = False
        self.shows_directive = bool(DIRECTIVE.search(html))
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        self.anchors.add(values.get("id", ""))
        if "href" in values:
            (self.links if tag == "a" else self.assets).append(values["href"])
        if "src" in values:
            self.assets.append(values["src"])
        self.verbatim_depth += tag in VERBATIM
        self.in_maths = tag == "span" and "math" in values.get("class", "").split()

    def handle_endtag(self, tag: str) -> None:
        self.verbatim_depth -= tag in VERBATIM
        self.in_maths = False

    def handle_data(self, data: str) -> None:
        if not self.verbatim_depth:
            (self.maths if self.in_maths else self.prose).append(data)


def page_problems(site: Path, path: Path, pages: dict[Path, Page]) -> Iterator[str]:
    page = pages[path]
    for reference in dict.fromkeys(page.links + page.assets):
        url = urlsplit(reference)
        if url.scheme or url.netloc:
            if url.netloc and reference in page.assets:
                yield f"loads {reference} from another host"
            continue
        base = site if url.path.startswith("/") else path.parent
        target = (base / unquote(url.path).lstrip("/")).resolve() if url.path else path
        if target.is_dir():
            target /= "index.html"
        if not (target.is_file() and target.is_relative_to(site)):
            yield f"{'missing file' if reference in page.assets else 'dead link'} {reference}"
        elif target in pages and unquote(url.fragment) not in pages[target].anchors:
            yield f"dead anchor {reference}"
    if page.shows_directive:
        yield "shows a cell's directive"
    for text in page.prose:
        if match := RAW_TEX.search(text):
            yield f"raw TeX {text[match.start() :][:60]!r}"


def maths_problems(site: Path, pages: dict[Path, Page]) -> list[str]:
    """Parse every formula with the KaTeX that the site serves."""
    formulas = [(str(path.relative_to(site)), tex) for path in pages for tex in pages[path].maths]
    if not formulas:
        return []
    command = ["node", "-e", PARSE_MATHS, str(site / "katex" / "katex.min.js")]
    return subprocess.check_output(command, input=json.dumps(formulas), text=True).splitlines()


def search_problems(site: Path) -> list[str]:
    """Ask the site's own search engine."""
    command = ["node", "-e", SEARCH, str(site / SEARCH_ENGINE), str(site / "search.json")]
    found = json.loads(subprocess.check_output(command, input=json.dumps([*ANSWERS]), text=True))
    return [
        f"A search for {query!r} gives {places}, and not {answer}"
        for (query, answer), places in zip(ANSWERS.items(), found, strict=True)
        if not any(answer in (place, place.partition("#")[0]) for place in places)
    ]


def problems(site: Path) -> list[str]:
    """One line for each fault in the site."""
    site = site.resolve()
    pages = {path: Page(path.read_text(encoding="utf-8")) for path in sorted(site.rglob("*.html"))}
    if site / "index.html" not in pages:
        return ["There is no index.html. Run `make docs`."]
    return [
        f"{path.relative_to(site)}: {problem}"
        for path in pages
        for problem in page_problems(site, path, pages)
    ] + maths_problems(site, pages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="the folder that holds index.html")
    site = parser.parse_args().site
    if found := problems(site) or search_problems(site):
        sys.exit("\n".join(found))
    print("The site's links, files, formulas and search are in order.")


if __name__ == "__main__":
    main()
