"""Sums and instructions as a speech synthesiser should be given them."""

import re
from collections.abc import Iterable

_WORDS = {"+": "plus", "-": "minus", "\N{MINUS SIGN}": "minus", "=": "is"}
_SIGNS = re.compile(r"[+=]|[-\N{MINUS SIGN}](?=\s*\d)")


def spoken(terms: Iterable[int]) -> list[str]:
    """One phrase for each term."""
    return [
        f"{'minus ' if term < 0 else 'plus ' if position else ''}{abs(term)}"
        for position, term in enumerate(terms)
    ]


def speakable(text: str) -> str:
    """`text` with its signs in words. Voices skip a minus sign, or read 5 - 1 as "5 to 1"."""
    return " ".join(_SIGNS.sub(lambda sign: f" {_WORDS[sign[0]]} ", text).split())
