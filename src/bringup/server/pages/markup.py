"""Make text that a job wrote safe to show as HTML."""

from __future__ import annotations

import re
from functools import lru_cache

import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup

LINK_RELATION = "nofollow noopener noreferrer"
MAX_MARKDOWN_LENGTH = 2**17  # rendering holds up the jobs of this process, for about a second at this length

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_TAGS = (
    "a b blockquote br code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i img ins kbd li ol p pre s samp span"
    " strong sub summary sup table tbody td tfoot th thead tr ul"
)
_CELL = {"align", "colspan", "rowspan"}
_ATTRIBUTES = {"a": {"href", "title"}, "img": {"alt"}, "details": {"open"}, "ol": {"start"}, "td": _CELL, "th": _CELL}


def safe_url(url: str | None) -> str:
    """Empty unless it leads to a web page."""
    return url if url and url.isprintable() and re.fullmatch(r"(?i)https?://[^\s/\\]\S*", url) else ""


@lru_cache(64)
def markdown(text: str) -> Markup:
    """An image is shown as its description, since loading it would tell another host who is looking."""
    html = _MARKDOWN.render(text[:MAX_MARKDOWN_LENGTH].encode(errors="replace").decode())
    html = re.sub(r'(<t[dh]) style="text-align:(\w+)"', r'\1 align="\2"', html)
    clean = nh3.clean(
        html, set(_TAGS.split()), attributes=_ATTRIBUTES, attribute_filter=_keep_safe_links, link_rel=LINK_RELATION
    )
    return Markup(clean)


def _keep_safe_links(_: str, attribute: str, value: str) -> str | None:
    return (safe_url(value) or None) if attribute == "href" else value
