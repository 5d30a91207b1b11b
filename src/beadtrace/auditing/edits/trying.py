"""Testing a user's own edit, patch or KC models, by the held-out test that the search uses."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from beadtrace.auditing.edits.edit import Edit
from beadtrace.auditing.edits.editor import ROW, Comparison, Editor, practice_in, workspace_rows
from beadtrace.auditing.edits.held_out import Conclusion, Scorer, Verdict, verdict_on
from beadtrace.auditing.evidence.answers import Answers
from beadtrace.errors import InputError, Option, did_you_mean
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, mean_interval
from beadtrace.logs import apply_kc_mapping, read_kc_mapping
from beadtrace.logs.kc_names import NO_KCS
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.histories import Histories, encode, item_columns
from beadtrace.models.logistic import AFM
from beadtrace.progress import Progress

_RANKING = pl.Schema(
    {"rank": pl.Int64(), "kc_model": pl.String(), "kcs": pl.Int64()}
    | dict.fromkeys(("tagged", "log_loss", "behind", "behind_low", "behind_high"), pl.Float64())
    | {"as_good_as_best": pl.Boolean(), "afm_bic": pl.Float64()}
)


@dataclass(frozen=True)
class TriedEdit(Comparison):
    """The verdict on a user's edit, with its learning curves and its patch.

    The `verdict` is over all the workspaces that could be tested. `before` and `after` have the
    learning curves of the KCs that changed.
    """

    workspaces: pl.DataFrame  # The verdict in each.
    patch: pl.DataFrame

    def figures(self) -> dict[str, Any]:
        """Return the results as plain values, for JSON."""
        tables = ("workspaces", "before", "after")
        return asdict(self.verdict) | {name: getattr(self, name).to_dicts() for name in tables}


def try_edit(attempts: pl.DataFrame, change: Any, workspace: str | None) -> TriedEdit:
    """Test an edit, a list of edits or a patch on held-out students, and return a `TriedEdit`.

    It has the verdict, the learning curves before and after, and the change as a patch.
    `beadtrace.try_edit` describes the arguments.
    """
    if workspace is not None and workspace not in (names := attempts["workspace"].unique()):
        raise InputError(f"The log has no workspace {workspace!r}.{did_you_mean(workspace, names)}")
    edits = change if isinstance(change, list | tuple) else [change]
    if all(isinstance(edit, Edit) for edit in edits):
        pairs = [_edited(attempts, edits, workspace)]
    else:
        pairs = list(_patched(attempts, read_kc_mapping(change), workspace))
    if not pairs:
        raise InputError("That gives every step the KCs that it has already, so nothing changes.")

    comparisons = {before.workspace: before.compare(after) for before, after in pairs}
    rows = [{"workspace": name} | asdict(each.verdict) for name, each in comparisons.items()]
    types = {"outcome": pl.String()} | dict.fromkeys(("gain", "low", "high"), pl.Float64())
    verdicts = pl.DataFrame(rows, schema_overrides=types).drop("margin")
    labelled = [(pl.lit(name).alias("workspace"), each) for name, each in comparisons.items()]
    before = pl.concat(each.before.select(label, pl.all()) for label, each in labelled)
    after = pl.concat(each.after.select(label, pl.all()) for label, each in labelled)
    own = [each.verdict for each in comparisons.values()]
    testable = [p for p, v in zip(pairs, own, strict=True) if v.outcome != Conclusion.NO_ORDER]
    verdict = _overall(testable) if len(pairs) > 1 and testable else own[0]
    patch = pl.concat([after.patch() for _, after in pairs], how="diagonal")
    return TriedEdit(verdict, before, after, verdicts, patch)


def steps_named(
    attempts: pl.DataFrame, texts: Sequence[str], workspace: str | None
) -> pl.DataFrame:
    """Return a table of the steps whose `problem: step` contains any of `texts`, ignoring case.

    A text that matches no step raises `InputError`.
    """
    if not (keys := item_columns(attempts.columns)):
        raise InputError("The log names no problems or steps, so none can be chosen.")
    if workspace is not None:
        attempts = attempts.filter(workspace=workspace)
    steps = attempts.select(keys).unique(maintain_order=True)
    name = pl.concat_str(keys, separator=": ", ignore_nulls=True).str.to_lowercase()
    found = [steps.filter(name.str.contains(text.lower(), literal=True)) for text in texts]
    for text, each in zip(texts, found, strict=True):
        if each.is_empty() and attempts.height:
            raise InputError(f"No problem's or step's name contains {text!r}.")
    return pl.concat([steps.clear(), *found])


def _edited(
    attempts: pl.DataFrame, edits: Sequence[Edit], workspace: str | None
) -> tuple[Editor, Editor]:
    """Make edits to one workspace, and return its `Editor` from before and from after them.

    Without a `workspace`, it is the one that has the first edit's KC, or the log's only one. If
    there are several, `InputError` asks the user to choose.
    """
    if not edits:
        raise InputError("Give at least one edit.")
    if workspace is None:
        with_kc = attempts.filter(pl.col("kcs").list.contains(next(iter(edits[0].kcs), "")))
        names = (with_kc if with_kc.height else attempts)["workspace"].unique().sort()
        if len(names) > 1:
            raise InputError(
                f"That edit could be to any of {len(names):,} workspaces. Choose one, as with ",
                Option("workspace", names[0]),
                ".",
            )
        workspace = names[0]
    editor = Editor(attempts.filter(workspace=workspace))
    return editor, editor.edited(*edits)


def _patched(
    attempts: pl.DataFrame, patch: pl.DataFrame, workspace: str | None
) -> Iterator[tuple[Editor, Editor]]:
    """Yield editors before and after a patch, for each workspace that it changes."""
    changed = apply_kc_mapping(attempts, patch)["kcs"].list.sort() != attempts["kcs"].list.sort()
    for name, rows in zip(*workspace_rows(attempts), strict=True):
        if workspace in (None, name) and changed[rows].any():
            editor = Editor(attempts[rows])
            yield editor, editor.patched(patch)


def _overall(pairs: list[tuple[Editor, Editor]]) -> Verdict:
    """Pool several workspaces' held-out gains into one verdict, counting each student once."""
    tables = []
    for before, after in pairs:
        rows, gains = before.gains(after)
        students = before.answers.histories.students.names[before.answers.student[rows]]
        tables.append(students.with_columns(gain=pl.Series(gains, dtype=pl.Float64)))
    table = pl.concat(tables).sort("student", maintain_order=True)
    return verdict_on(table["gain"].to_numpy(), encode(table.select("student")).ids.astype(np.intp))


def rank_kc_models(
    attempts: pl.DataFrame, models: Sequence[str], progress: Progress
) -> pl.DataFrame:
    """Rank KC models by how well they predict the practice of held-out students.

    models: columns of `attempts`, each with a model's KCs as text.

    Returns a table with a row for each model, best first. It has the held-out log loss, the nats by
    which the model is behind the best, with an interval, and AFM's BIC.
    """
    own = (rows[practice_in(attempts[rows]).attempts[ROW]] for rows in workspace_rows(attempts)[1])
    attempts = attempts[pl.concat(own).sort()]
    students, names = encode(attempts.select("student"))
    if len(models) < 2:
        raise InputError(
            f"Ranking needs two KC models or more, and there {'is one' if models else 'are none'}. "
            "To test a KC model file against the log's own, try it as an edit."
        )
    if len(names) < FEWEST_STUDENTS:
        raise InputError(f"Ranking needs {FEWEST_STUDENTS} students, and the log has {len(names)}.")
    # Item difficulty is worked out without KCs, so that it favours no model.
    bare = attempts.drop(models).with_columns(kcs=NO_KCS)
    workspaces = [(at.to_numpy(), Answers(Histories(bare[at]))) for at in workspace_rows(bare)[1]]
    totals, figures = np.empty((len(models), len(names))), []
    for number, model in enumerate(models):
        progress("Scoring KC models", number, len(models))
        lists = pl.col(model).cast(pl.String).str.split(KC_SEPARATOR).fill_null(NO_KCS)
        tagged = bare.with_columns(kcs=attempts.select(lists).to_series())
        scores = np.empty(len(attempts))
        for rows, answers in workspaces:
            order = rows[answers.histories.rows]
            kcs = Answers(Histories(tagged[order])).kcs
            scores[order] = Scorer(answers, kcs).all_log_likelihoods()
        totals[number], histories = np.bincount(students, scores), Histories(tagged)
        count, share = histories.kcs.names.height, (tagged["kcs"].list.len() > 0).mean()
        bic = AFM().fit(histories).fit_statistics(histories)["bic"] if count else None
        figures.append((model, count, share, -scores.mean(), bic))

    table, best = [], totals[totals.sum(axis=1).argmax()]
    for (*first, bic), total in zip(figures, totals, strict=True):
        per_student = mean_interval(best - total, np.arange(len(names)), seed=None)
        behind, low, high, _ = (len(names) * each for each in per_student)
        table.append((None, *first, behind, low, high, bool(low <= 0), bic))
    ranked = pl.DataFrame(table, _RANKING, orient="row").sort("log_loss", "kcs", "kc_model")
    return ranked.with_columns(rank=pl.col("log_loss").round(9).rank("min").cast(pl.Int64))
