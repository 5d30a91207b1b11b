"""hmm-scalable's model file. Its first state is "known" and its first outcome "right"."""

import re
from pathlib import Path

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.tabular import read_text
from beadtrace.models.bkt.rates import RATES

_SKILL = re.compile(
    r"^\d+\t(?P<kc>.+)\n"
    r"PI\s+(?P<prior>\S+)\s+\S+\s*\n"
    r"A\s+\S+\s+(?P<forget>\S+)\s+(?P<learn>\S+)\s+\S+\s*\n"
    r"B\s+\S+\s+(?P<slip>\S+)\s+(?P<guess>\S+)[ \t]+\S+[ \t]*$",
    re.MULTILINE,
)


def is_model(path: Path) -> bool:
    """Return whether a file begins as hmm-scalable's model files do."""
    try:
        with path.open("rb") as file:
            return b"SolverId" in file.read(16)
    except OSError:  # The reader of tables says what is wrong with the path.
        return False


def read_model(path: Path) -> pl.DataFrame:
    """Return a table of each skill's name, `kc`, and five rates in an hmm-scalable model file.

    The rates are still text. A file that is incomplete or not fitted by skill raises `InputError`.
    """
    text = read_text(path)
    skills = [match.groupdict() for match in _SKILL.finditer(text)]
    declared = re.search(r"^nK\s+(\d+)", text, re.MULTILINE)
    count = int(declared[1]) if declared else 0
    if not skills or len(skills) != count or text.startswith("SolverId\t2"):
        raise InputError(
            f"{path}: found {len(skills)} whole skills of the {count} "
            "declared. Give a complete hmm-scalable model, fitted by skill (-s 1.x) with two "
            "states and two outcomes."
        )
    return pl.DataFrame(skills)


def model_text(skills: pl.DataFrame) -> str:
    """Return the text of an hmm-scalable model file with these skills' rates."""

    def line(name: str, *rows: float) -> str:
        return "\t".join([name, *(f"{first:.10f}\t{1 - first:.10f}" for first in rows)])

    lines = ["SolverId\t1.1", f"nK\t{skills.height}", "nG\t1", "nS\t2", "nO\t2", "nZ\t1"]
    lines.append(line("Null skill ratios", 1))
    for number, row in enumerate(skills.select("skill", *RATES).iter_rows()):
        skill, prior, learn, guess, slip, forget = row
        lines.append(f"{number}\t{' '.join(skill.replace(chr(9), ' ').splitlines())}")
        lines += [line("PI", prior), line("A", 1 - forget, learn), line("B", 1 - slip, guess)]
    return "\n".join([*lines, ""])
