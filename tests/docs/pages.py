"""The manual's pages, parsed."""

from functools import cache

from markdown_it import MarkdownIt

from tests.commands import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def yaml_blocks(page):
    """Each with its line."""
    fences = [token for token in tokens(page) if token.type == "fence" and token.info == "yaml"]
    return {token.map[0] + 1: token.content for token in fences}
