"""Make the text of an alert safe for chat and mail, since names in it come from whoever pushes."""

import re

from bringup.store.tokens import without_tokens

_ZERO_WIDTH_SPACE = "\u200b"
# Apprise escapes a body for most services, but not a title for Slack or Teams, nor anything for Discord.
_MARKUP = {
    r"@(?=\S)": f"@{_ZERO_WIDTH_SPACE}",  # mentions
    r"<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",  # HTML, and Slack's links and <!here>
    r">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
    r"\](?=[(\[])": "] ",  # Markdown's links
    r":(?=//)": f":{_ZERO_WIDTH_SPACE}",  # bare links
    r"`": "'",
    r"\*": "\N{ASTERISK OPERATOR}",
    r"~": "\N{TILDE OPERATOR}",
    r"\|(?=\|)": f"|{_ZERO_WIDTH_SPACE}",  # Discord's spoilers
    r"(?<![^\W_])_": "\N{FULLWIDTH LOW LINE}",  # one inside a word starts no emphasis
}


def plain_text(text: str, max_length: int) -> str:
    """Return a text as one line that mentions nobody, links nowhere, and has no markup and no token."""
    text = "".join(character if character.isprintable() else " " for character in without_tokens(text))
    text = " ".join(text.split())
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    for pattern, replacement in _MARKUP.items():
        text = re.sub(pattern, replacement, text)
    return text


def listed(names: list[str], max_count: int = 5) -> str:
    """Join the first few names, and count the rest."""
    shown = ", ".join(names[:max_count])
    return f"{shown} and {len(names) - max_count} more" if len(names) > max_count else shown
