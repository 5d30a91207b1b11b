"""Put problems and instructions into words that a speech synthesiser reads properly."""

import re
from collections.abc import Iterable

from beadtrace.soroban.calculations import DIVIDED_BY, MINUS, TIMES, Sum, check_terms

_WORDS = {"+": "plus", "-": "minus", MINUS: "minus", "=": "is", TIMES: "times"}
_WORDS[DIVIDED_BY] = "divided by"
_SIGNS = re.compile(rf"[+={TIMES}{DIVIDED_BY}]|[-{MINUS}](?=\s*\d)")


def spoken(terms: Iterable[int]) -> list[str]:
    """List the phrases that read a problem aloud.

    A sum has one for each term, such as "minus 2". A product or quotient is a single phrase.
    """
    if not isinstance(terms := check_terms(terms), Sum):
        return [speakable(str(terms))]
    return [
        f"{'minus ' if term < 0 else 'plus ' if position else ''}{abs(term)}"
        for position, term in enumerate(terms)
    ]


def speakable(text: str) -> str:
    """Return `text` with its arithmetic signs written as words, such as "minus" and "times".

    Voices otherwise skip a minus sign, or read 5 - 1 as "5 to 1".
    """
    return " ".join(_SIGNS.sub(lambda sign: f" {_WORDS[sign[0]]} ", text).split())
