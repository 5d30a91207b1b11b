"""The table of fitted parameters, with its errors and flags, and what a tutor would do with it."""

from itertools import compress

import numpy as np
import polars as pl

from beadtrace.logs.schema import DEFAULT_WORKSPACE
from beadtrace.models.bkt import step
from beadtrace.models.bkt.pooled import PooledFit
from beadtrace.models.bkt.rates import GUESS, RATES, SLIP, Limits, possible
from beadtrace.models.histories import Bools, Floats

USELESS_ERROR = 0.5  # Larger than the standard deviation of any distribution over [0, 1].
_TOUCHING = 1e-7

SCHEMA = pl.Schema(
    {
        "workspace": pl.String(),
        "kc": pl.String(),
        **dict.fromkeys(RATES, pl.Float64()),
        "attempts": pl.Int64(),
        "students": pl.Int64(),
        "log_likelihood": pl.Float64(),
        **{f"{rate}_se": pl.Float64() for rate in RATES},
        "converged": pl.Boolean(),
        "constant": pl.Boolean(),
        "little_data": pl.Boolean(),
        "degenerate": pl.Boolean(),
        "on_bound": pl.String(),
        "not_estimable": pl.String(),
    }
)
_EMPTY_PARAMS = SCHEMA.to_frame()

_DOUBTS = {
    "did not converge; raise max_iterations": ~pl.col("converged"),
    "had one outcome only, so typical rates filled in": pl.col("constant"),
    "had too little data, so typical rates filled in": pl.col("little_data") & ~pl.col("constant"),
    "had guess + slip of 1 or more, so a right answer is no sign of knowing": pl.col("degenerate"),
}

MOST_ANSWERS = 100
IGNORED_ERRORS = 5


def complete(columns: pl.DataFrame) -> pl.DataFrame:
    """Extend a table of KCs' rates to all the columns of `BKT.params`, with nulls where unknown.

    The flag `degenerate` is computed: it says that guess + slip is 1 or more.
    """
    flagged = columns.with_columns(degenerate=pl.col("guess") + pl.col("slip") >= 1)
    return pl.concat([_EMPTY_PARAMS, flagged], how="diagonal")


def tabulate(names: pl.DataFrame, fit: PooledFit, limits: Limits, errors: bool) -> pl.DataFrame:
    """Build BKT's `params` table from a fit. Standard errors are left null unless `errors`."""
    little = np.asarray(fit.pseudo_counts.any(axis=(1, 2)))
    resting = on_bound(fit.rates, limits)
    se = standard_errors(fit.information, limits.free & ~resting)
    uninformed = fit.information.diagonal(axis1=1, axis2=2) < USELESS_ERROR**-2
    unknown = limits.free & (little[:, None] | uninformed | (se > USELESS_ERROR))
    se[unknown | (not errors)] = np.nan
    columns = {
        **dict(zip(RATES, fit.rates.T, strict=True)),
        **{f"{rate}_se": column for rate, column in zip(RATES, se.T, strict=True)},
        "attempts": fit.attempts,
        "students": fit.students,
        "log_likelihood": fit.log_likelihood,
        "converged": fit.converged,
        "constant": fit.constant,
        "little_data": little,
        "on_bound": _listed(resting),
        "not_estimable": _listed(unknown),
    }
    return complete(names.hstack(pl.DataFrame(columns, nan_to_null=True)))


def on_bound(rates: Floats, limits: Limits) -> Bools:
    """Return a mask, as (KC, rate), of the fitted rates that rest on one of their limits.

    Where guess + slip is at its cap, both count. A rate that is held fixed is never marked.
    """
    resting = (rates < limits.low + _TOUCHING) | (rates > limits.high - _TOUCHING)
    summed = rates[:, GUESS] + rates[:, SLIP] > limits.guess_plus_slip - _TOUCHING
    resting[:, GUESS : SLIP + 1] |= summed[:, None]
    return np.asarray(resting & limits.free)


def standard_errors(information: Floats, inside: Bools) -> Floats:
    """Return parameters' standard errors from a stack of Fisher information matrices.

    inside: a mask of the parameters that are free and off their bounds. The others get NaN.
    """
    both = inside[:, :, None] & inside[:, None, :]
    values, vectors = np.linalg.eigh(np.where(both, information, np.eye(inside.shape[1])))
    variances = (vectors**2 / values.clip(1e-9)[:, None, :]).sum(axis=2)
    return np.where(inside, np.sqrt(variances), np.nan)


def overview(params: pl.DataFrame) -> pl.DataFrame:
    """Return a short version of the `params` table for display.

    It keeps the KC, its rates (null where not estimable), its counts, `on_bound` and
    `not_estimable`. Columns that say nothing, such as a forget rate of 0 throughout, are dropped.
    """
    not_estimable = pl.col("not_estimable").fill_null("").str
    shown = params.select(
        "workspace",
        "kc",
        *(pl.when(~not_estimable.contains(rate)).then(rate) for rate in RATES),
        "attempts",
        "students",
        "on_bound",
        "not_estimable",
    )
    idle = {"workspace": DEFAULT_WORKSPACE, "forget": 0, "on_bound": "", "not_estimable": ""}
    return shown.drop(
        name
        for name in ("attempts", "students", *idle)
        if params[name].drop_nulls().eq_missing(idle.get(name)).all()
    )


def mastery_doubts(params: pl.DataFrame) -> list[str]:
    """Return a list of sentences on why a tutor should not run these rates; empty if it may.

    They name the KCs whose guess is over 0.5, and those still mastered after five errors in a row.
    The last ends with advice on what to do instead.
    """
    ignoring = mastery_behaviour(params)["ignores_errors"]
    marked = {
        "had a guess over 0.5, so a right answer says little": params["guess"] > 0.5,
        f"would by P(known) be mastered even after {IGNORED_ERRORS} errors in a row": ignoring,
    }
    sentences = _sentences(params, marked)
    advice = (
        "For a tutor, use bt.tutor_params or `beadtrace params`, which keep rates within bounds."
    )
    return [*sentences[:-1], *(f"{last} {advice}" for last in sentences[-1:])]


def doubts(params: pl.DataFrame) -> list[str]:
    """Return a list with a sentence for each reason to doubt the fit, naming the KCs concerned.

    The reasons are no convergence, one outcome only, too little data, guess + slip of 1 or more,
    and no KCs at all. The list is empty if none applies.
    """
    if params.is_empty():
        return ["No attempt had a KC, so BKT learned nothing. Say which column holds the KCs."]
    return _sentences(params, params.select(**_DOUBTS).to_dict())


def _sentences(params: pl.DataFrame, marked: dict[str, pl.Series]) -> list[str]:
    """Return a warning sentence for each phrase in `marked` whose mask flags any KC.

    Each sentence names up to five of those KCs, and goes on with the phrase.
    """
    sentences = []
    for doubt, applies in marked.items():
        if applies.any():
            kcs, placed = params.filter(applies), params["kc"].is_duplicated().any()
            more = f" and {len(kcs) - 5} more" if len(kcs) > 5 else ""
            named = ", ".join(
                f"{kc!r} in {workspace!r}" if placed else repr(kc)
                for workspace, kc in kcs["workspace", "kc"].head(5).rows()
            )
            sentences.append(f"{'KCs' if len(kcs) > 1 else 'KC'} {named}{more} {doubt}.")
    return sentences


def _listed(marked: Bools) -> pl.Series:
    """Turn each row of a mask over the five BKT rates into their names, joined by commas."""
    return pl.Series([", ".join(compress(RATES, row)) for row in marked.tolist()], dtype=pl.String)


def mastery_behaviour(kcs: pl.DataFrame, threshold: float = step.MASTERY) -> pl.DataFrame:
    """Return a table of how many right answers master each KC, and how many errors undo that.

    answers_to_master is the right answers in a row that reach the threshold from the prior, and
    errors_to_unmaster the errors in a row that then take it away. Each is null where 100 would not
    do. ignores_errors says whether five errors in a row, from there or from the prior, end in
    mastery. The rows follow those of `kcs`, and do not name the KCs.
    """
    rates = possible(kcs.select(RATES).to_numpy().reshape(-1, len(RATES))).T
    rising = _known_along(rates[0], True, rates, MOST_ANSWERS)
    masters = rising >= threshold
    answers = masters.argmax(axis=0)
    reached = np.where(masters.any(axis=0), rising[answers, np.arange(len(answers))], threshold)
    falling = _known_along(reached, False, rates, MOST_ANSWERS) < threshold
    by_errors = _known_along(rates[0], False, rates, IGNORED_ERRORS)[-1] >= threshold
    counts = {
        "answers_to_master": np.where(masters.any(axis=0), answers, np.nan),
        "errors_to_unmaster": np.where(falling.any(axis=0), falling.argmax(axis=0), np.nan),
    }
    table = pl.DataFrame(counts, nan_to_null=True).cast(pl.Int64)
    return table.with_columns(ignores_errors=by_errors | ~falling[: IGNORED_ERRORS + 1].any(axis=0))


def _known_along(known: Floats, correct: bool, rates: Floats, length: int) -> Floats:
    """Return P(known) through a run of all right, or all wrong, answers, as (length + 1, KC)."""
    _, learn, guess, slip, forget = rates
    beliefs = [(known, 1 - known)]
    for _ in range(length):
        beliefs.append(step.update(*beliefs[-1], float(correct), learn, guess, slip, forget))
    return np.array([known for known, _ in beliefs])
