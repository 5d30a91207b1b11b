"""Where the checks on one workspace write down what they examined and what they saw."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from beadtrace.auditing.detectors.bars import Bar as Bar
from beadtrace.auditing.detectors.bars import share_bar as share_bar
from beadtrace.auditing.detectors.phrases import listed as listed
from beadtrace.auditing.detectors.tables import DETAILS, HIGH, LOW, MEDIUM

_EMPTY = {name: schema.to_frame() for name, schema in DETAILS.items()}


def severity(*, high: Any, medium: Any) -> str:
    return HIGH if high else MEDIUM if medium else LOW


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An effect large enough to matter. It becomes a finding if chance is ruled out as well."""

    kind: str
    kc: str | None
    related_kc: str | None = None
    severity: str
    p_value: float
    evidence: str
    action: str
    gain: str
    measure: str = ""
    bars: Sequence[Bar] = ()


class Casebook:
    def __init__(self, workspace: str) -> None:
        self.workspace = workspace
        self.tests: Counter[str] = Counter()
        self.candidates: list[Candidate] = []
        self._rows: dict[str, list[dict[str, Any]]] = {name: [] for name in DETAILS}

    def add(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)
        key = {"finding": len(self.candidates), "measure": candidate.measure}
        self.record("candidates", [vars(candidate) | key])
        self.record("evidence", [bar._asdict() | key for bar in candidate.bars])

    def cannot_assess(self, checks: Iterable[str], reason: str) -> None:
        self.record("not_assessed", [{"check": check, "reason": reason} for check in checks])

    def record(self, table: str, rows: Iterable[dict[str, Any]]) -> None:
        self._rows[table] += [row | {"workspace": self.workspace} for row in rows]

    def tables(self) -> dict[str, pl.DataFrame]:
        tests = [
            {"workspace": self.workspace, "kind": kind, "tests": count}
            for kind, count in self.tests.items()
        ]
        return {
            name: pl.DataFrame(rows, schema=DETAILS[name]) if rows else _EMPTY[name]
            for name, rows in (self._rows | {"tests": tests}).items()
        }
