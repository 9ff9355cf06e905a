import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, tokens


def links(page):
    for token in tokens(page):
        for child in token.children or ():
            if target := child.attrGet("href") or child.attrGet("src"):
                yield target
        if token.type in ("html_block", "inline"):
            yield from re.findall(r'<\w+ [^>]*(?:href|src|srcset)="([^"]+)"', token.content)


def anchors(page):
    """As GitHub makes them."""
    for opening, inline in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            title = "".join(child.content for child in inline.children)
            yield re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def resolves(page, link):
    parts = urlsplit(link)
    target = page.parent / unquote(parts.path) if parts.path else page
    return target.exists() and (not parts.fragment or parts.fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert [link for link in links(page) if not urlsplit(link).scheme and not resolves(page, link)] == []
