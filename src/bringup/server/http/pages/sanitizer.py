"""Turn Markdown into harmless HTML. It also runs as a script, under limits, and so imports nothing of bringup."""

from __future__ import annotations

import re
import resource
import sys
from functools import cache
from typing import TYPE_CHECKING

import nh3

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_core import StateCore

LINK_RELATION = "nofollow noopener noreferrer"

_MAX_HTML_BYTES = 2**21
_LIMITS = {resource.RLIMIT_CPU: 5, resource.RLIMIT_AS: 2**28, resource.RLIMIT_CORE: 0}
_TAGS = (
    "a b blockquote br code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i img input ins kbd li ol p pre s samp"
    " span strong sub summary sup table tbody td tfoot th thead tr ul"
)
_CELL = {"align", "colspan", "rowspan"}
_ATTRIBUTES = {"a": {"href", "title"}, "img": {"alt"}, "details": {"open"}, "ol": {"start"}, "td": _CELL, "th": _CELL}
_ATTRIBUTES |= {"input": {"checked"}}
_FORCED_ATTRIBUTES = {"input": {"type": "checkbox", "disabled": ""}}  # only a task list has one
_ALERTS = {f"markdown-alert-{kind}" for kind in ("note", "tip", "important", "warning", "caution")}
_CLASSES = {"div": {"markdown-alert", *_ALERTS}, "p": {"markdown-alert-title"}}


def _replace_emoji(state: StateCore) -> None:
    """Replace codes such as :rocket: in text, and not in code or in a link's address."""
    import emoji

    for block in state.tokens:
        is_address = False
        for token in block.children or ():
            if token.type == "text" and not is_address and ":" in token.content:
                token.content = emoji.emojize(token.content, language="alias")
            is_address = token.type == "link_open" and token.info == "auto"


@cache
def _renderer() -> MarkdownIt:
    """Build the renderer on first use, since its imports would slow the server's start."""
    from markdown_it import MarkdownIt

    renderer = MarkdownIt("gfm-like2")
    renderer.core.ruler.push("emoji", _replace_emoji)
    assert renderer.linkify
    renderer.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # or setup.py would be a site
    return renderer


def safe_url(url: str | None) -> str:
    """Return a URL if it leads to a web page, and otherwise ""."""
    return url if url and url.isprintable() and re.fullmatch(r"(?i)https?://[^\s/\\]\S*", url) else ""


def sanitize(markdown: bytes) -> bytes:
    """Render Markdown as safe HTML, or return nothing if that is too large.

    An image is shown as its description, since loading it would tell its host who is looking.
    """
    html = re.sub(r'(<t[dh]) style="text-align:(\w+)"', r'\1 align="\2"', _renderer().render(markdown.decode()))
    clean = nh3.clean(
        html,
        set(_TAGS.split()),
        attributes=_ATTRIBUTES,
        attribute_filter=_keep_safe_links,
        link_rel=LINK_RELATION,
        allowed_classes=_CLASSES,
        set_tag_attribute_values=_FORCED_ATTRIBUTES,
    ).encode()
    return clean if len(clean) <= _MAX_HTML_BYTES else b""


def _keep_safe_links(_: str, attribute: str, value: str) -> str | None:
    return (safe_url(value) or None) if attribute == "href" else value


if __name__ == "__main__":
    for limit, most in _LIMITS.items():
        resource.setrlimit(limit, (most, most))
    sys.stdout.buffer.write(sanitize(sys.stdin.buffer.read()))
