"""For MkDocs: a link from the manual to a file of the repository leads to a page that shows it."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+?)/?\)")


def page_of(name: str) -> str:
    return f"files/{name.replace('/', '-').removesuffix('.md')}.md"


def show(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text().replace("](docs/", "](../")
    title = f"# {path.relative_to(ROOT)}\n\n"
    if path.is_dir():
        return (
            title
            + "This folder of the repository holds:\n\n"
            + "".join(f"- `{each.name}`\n" for each in sorted(path.iterdir()))
        )
    return f"{title}````{path.suffix[1:]}\n{path.read_text()}\n````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    names = {name for page in files.documentation_pages() for name in OUTSIDE.findall(page.content_string)}
    for name in sorted(names):
        files.append(File.generated(config, page_of(name), content=show(ROOT / name)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if page.file.src_uri.startswith("files/"):
        return markdown
    return OUTSIDE.sub(lambda link: f"]({page_of(link[1])})", markdown)
