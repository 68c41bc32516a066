"""Users' text stays text, in a terminal and in HTML."""

import html
import re

# Control characters, overrides of the writing direction, and the bytes of names that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """On one line, with whatever a terminal would obey spelled out as in Python."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def escaped(text: object) -> str:
    """Safe between tags and inside a quoted attribute."""
    return html.escape(printable(text))


def faint(text: object, style: str = "") -> str:
    return f'<span style="opacity:0.75;{style}">{escaped(text)}</span>'


def block(content: str, style: str = "") -> str:
    """The outermost element of an output. Its classes keep a notebook from typesetting $a$."""
    return f'<div class="mmsearch tex2jax_ignore mathjax_ignore" style="{style}">{content}</div>'


def clock(seconds: float) -> str:
    """As a player shows a time: 1:05, or 1:00:05."""
    minutes, second = divmod(round(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
