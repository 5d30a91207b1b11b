"""The tables that an audit produces, and small helpers for working on them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import polars as pl

from beadtrace.logs.tabular import listed

FORMAT_VERSION = 3

# How many items the audit shows: as examples, in a list that is meant to be read, and in one that
# is meant to be browsed. The tables hold the rest.
A_FEW, SHORT_LIST, LONG_LIST = 3, 10, 40

# Student ids that start with this mark a log, and so its report, as simulated.
SIMULATED_PREFIX = "simulated-"

LOGGED, REPLAYED = "logged", "replayed"

Tables = dict[str, pl.DataFrame]
"""Tables by name."""

Row = dict[str, Any]
"""One row of a table, by column name."""


class FailureStatus(StrEnum):
    """Whether a workspace's failure rate was measured and, if not, why."""

    MEASURED = "measured"
    NO_CAP = "no_cap"  # The rate is 0, since nobody can fail. Those who do not master, quit.
    TOO_FEW_STUDENTS = "too_few_students"  # There may be a rate, but it is not ranked.
    FIXED_LENGTH = "fixed_length"
    NO_RULE = "no_rule"
    RULES_DISAGREE = "rules_disagree"  # The rules that fit the stops give very different rates.
    CONTRADICTED = "contradicted"
    ERROR = "error"


class Flag(StrEnum):
    """A caveat on a workspace's figures, such as that its stopping rule was taken from others."""

    RULE_CONTRADICTED = "rule_contradicted"
    RULE_BORROWED = "rule_borrowed"
    QUITTING_UNCLEAR = "quitting_unclear"
    PROMPTS_RECOGNISED = "prompts_recognised"
    LOWER_CAP = "lower_cap"
    PARAMETERS_LACKING = "parameters_lacking"
    PARAMETERS_REJECTED = "parameters_rejected"
    UNORDERED = "unordered"
    DKT_UNDERTRAINED = "dkt_undertrained"


TEXT, COUNT, NUMBER = pl.String(), pl.Int64(), pl.Float64()


def schema(**columns: pl.DataType) -> pl.Schema:
    return pl.Schema(columns)


WORKSPACES = schema(
    workspace=TEXT,
    priority=COUNT,  # 1 = look here first; null where no metric can be judged.
    students=COUNT,
    completions=COUNT,
    attempts=COUNT,
    kcs=COUNT,
    rule=TEXT,  # LOGGED, or a `RuleKind`.
    in_a_row=COUNT,
    max_problems=COUNT,
    failures=COUNT,
    failure_rate=NUMBER,
    failure_low=NUMBER,
    failure_high=NUMBER,
    failure_source=TEXT,  # LOGGED or REPLAYED.
    quits=COUNT,
    at_work=COUNT,
    quit_rate=NUMBER,
    quit_low=NUMBER,
    quit_high=NUMBER,
    bkt_auc=NUMBER,
    dkt_auc=NUMBER,
    auc_gap=NUMBER,
    gap_low=NUMBER,
    gap_high=NUMBER,
    position_gap=NUMBER,  # The part of the gap that position in the problem explains.
    ability_gap=NUMBER,  # The part that student ability explains.
    bkt_beats_chance=pl.Boolean(),
    error_rate=NUMBER,
    excess_error_low=NUMBER,  # The least by which that exceeds sound content's.
    avoidable_errors=NUMBER,  # Of all its findings, with those that they share counted once.
    reliability=NUMBER,  # Cronbach's alpha, for a test.
    last_attempt=pl.Datetime("us"),
    failure_rank=COUNT,
    quit_rank=COUNT,
    gap_rank=COUNT,
    priority_score=NUMBER,
    failure_status=TEXT,  # A `FailureStatus`.
    gap_status=TEXT,  # A `GapStatus`.
    flags=TEXT,  # Each `Flag` that applies, with spaces between.
    reason=TEXT,  # Why it has this priority, in plain words.
    note=TEXT,  # The statuses and flags in words.
)

# A test of mastery, as the fields of `StoppingRule` give it.
_TEST: dict[str, pl.DataType] = {
    "kind": TEXT,
    "in_a_row": COUNT,
    "streak": TEXT,
    "warm_up": COUNT,
    "threshold": NUMBER,
    "parameters": TEXT,
    "keeps_mastery": pl.Boolean(),
}

# The rule that best predicts stopping, also where a status is logged or another rule was stated.
RULES = schema(
    workspace=TEXT,
    **_TEST,
    max_problems=COUNT,
    min_problems=COUNT,
    tail=COUNT,
    counted=TEXT,  # With the next two, the fields of `Unit`.
    counting_kc=TEXT,
    unit_attempts=COUNT,
    gain=NUMBER,  # The log likelihood of the stops, less that under no rule.
    explained=NUMBER,  # The same, as a share of what there was to gain.
    stated=pl.Boolean(),  # Whether the user stated this test of mastery.
    # Where students follow different rules: the others, and the share who follow each.
    others=pl.List(pl.Struct(_TEST | {"tail": COUNT, "share": NUMBER})),
)

# How many students stopped after each number of problems, by `Outcome`.
STOPS = pl.Schema(
    {"workspace": TEXT}
    | dict.fromkeys(("problems", "mastered", "failed", "quit", "at_work", "unknown"), COUNT)
)

WHAT_IF = schema(
    workspace=TEXT,
    scenario=TEXT,  # The first is the present one.
    threshold=NUMBER,
    in_a_row=COUNT,
    max_problems=COUNT,
    failure_rate=NUMBER,
    quit_rate=NUMBER,
    problems=NUMBER,  # Per student who started, like attempts and minutes.
    unit=TEXT,  # What `problems` and `max_problems` count, as a plural noun.
    attempts=NUMBER,
    minutes=NUMBER,  # Null where the log has no durations.
    unknown_share=NUMBER,  # Of a student's KCs, still not known on finishing.
    recommended=pl.Boolean(),
    recommendation=TEXT,  # On the recommended row only.
    note=TEXT,  # Why a row has no figures.
)

# `audit --by`: a row for each workspace, slice of its students and metric.
SLICES = pl.Schema(
    {"workspace": TEXT, "slice": TEXT, "metric": TEXT, "students": COUNT}
    | dict.fromkeys(("value", "low", "high", "others"), NUMBER)  # `others`: the workspace's rest.
    | dict.fromkeys(("difference", "difference_low", "difference_high", "q_value"), NUMBER)
)


def flagged(flag: Flag) -> pl.Expr:
    """Return a Polars expression that is true for the workspaces whose `flags` include this one."""
    return pl.col("flags").str.split(" ").list.contains(flag.value).fill_null(False)


def auc_column(model: str) -> str:
    """Return the name of the column of the workspaces table that holds this model's AUC."""
    return f"{model.replace('-', '_')}_auc"


def is_simulated(students: pl.Series) -> bool:
    """Return whether any of these student ids is marked as simulated."""
    return students.unique().cast(pl.String).str.starts_with(SIMULATED_PREFIX).any()


def unmatched_notes(rows: pl.DataFrame, file: str = "content") -> list[str]:
    """Return a list with one note that names a file's unmatched `rows`, or an empty list if none.

    file: what the note calls that file, such as "content" or "decisions".
    """
    # The step comes first, since a long name is cut short and a workspace's may be very long.
    names = [" in ".join(filter(None, reversed(row))) for row in rows.iter_rows()]
    note = f"Rows of the {file} file that match nothing here: {listed(names, 5)}. Check for typos."
    return [note] * bool(names)


def distinct_steps(attempts: pl.DataFrame) -> pl.DataFrame:
    """Return a table of the distinct workspace, problem, step and `kcs` values of some attempts.

    A step has one row for each set of KCs that it is tagged with.
    """
    columns = pl.selectors.by_name("workspace", "problem", "step", "kcs", require_all=False)
    return attempts.select(columns).unique(maintain_order=True)


@dataclass(frozen=True)
class AuditTables:
    """All the results of an audit, from which its pages can be rendered."""

    workspaces: pl.DataFrame  # WORKSPACES, and the figures of further models and of a remapping.
    kcs: pl.DataFrame  # BKT's parameter table.
    findings: pl.DataFrame
    details: dict[str, pl.DataFrame]  # The diagnosis tables, each with a `workspace` column.
    workspace_info: pl.DataFrame  # `workspace`, then text attributes to group by.
    summary: dict[str, Any]  # What summary.json holds.

    @property
    def log_end(self) -> Any:
        """The time of the log's last attempt, or None if it has no times."""
        return self.workspaces["last_attempt"].max()

    @property
    def notes(self) -> list[str]:
        """Sentences on the rows of the content and decisions files that matched nothing."""
        rows = self.details["content"].filter(pl.coalesce("name", "text", "url").is_null())
        keys = self.details["decisions"].filter(pl.col("kind").is_null()).select("key")
        return unmatched_notes(rows) + unmatched_notes(keys, "decisions")
