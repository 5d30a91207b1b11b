"""Item analysis: steps that do not tell able students from others, are unfair, or have changed."""

from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr, rel_entr

from beadtrace.arrays import opens_run, place_in_run, sum_before
from beadtrace.auditing.detectors.effect import Details, Effect, Kind, Lack, Results, Skipped
from beadtrace.auditing.detectors.shares import right_of, share_se
from beadtrace.auditing.evidence.evidence import Evidence
from beadtrace.auditing.evidence.slices import POOLED, slice_of_each_student
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, Z
from beadtrace.models.histories import Floats, Ints
from beadtrace.models.logistic.item_response import DISCRIMINATION


def weak_step(evidence: Evidence) -> Results:
    """Check for steps on which able students do little better than weak ones.

    Yields an `Effect` for each step with enough right and wrong answers: 1 minus the ratio of its
    item response discrimination to a typical step's. Yields `Skipped` if the log names no steps or
    its students hardly differ in ability.
    """
    baseline, score = evidence.baseline, evidence.sample.score
    if not evidence.sample.names_steps:
        yield Skipped([Kind.WEAK_STEP], Lack.STEPS)
        return
    fit, item, kc = baseline.fit, baseline.item, baseline.kc_of_item
    typical = fit.centre[DISCRIMINATION]
    if typical < Z * fit.groups.se[DISCRIMINATION, 0]:
        yield Skipped([Kind.WEAK_STEP], Lack.ABILITY)
        return
    deviation, se = fit.items.own_deviation(DISCRIMINATION)
    own, shrunk = typical + deviation, fit.items.mean[DISCRIMINATION]
    # Where general ability says little of a whole KC, that is no fault of one of its steps.
    of_kc = (np.bincount(kc, shrunk)[kc] - shrunk + typical) / np.bincount(kc)[kc]
    usual = np.minimum(of_kc, typical)
    step = baseline.step_of_item
    students, rights = np.bincount(item, baseline.first_meeting), np.bincount(item, score)
    # Discrimination shows in how the rarer outcome is spread, so that one must be common enough.
    rarer = np.minimum(rights, np.bincount(item) - rights) * students / np.bincount(item)
    tested = np.flatnonzero((usual > 0) & (rarer >= FEWEST_STUDENTS) & baseline.is_assessed[step])
    # Where over a quarter of a KC's steps are weak, they are a second skill and not faulty steps.
    is_weak = own + Z * se < usual / 2
    others = np.bincount(kc, is_weak)[kc] - is_weak
    tested = tested[(4 * others <= np.bincount(kc)[kc].clip(8))[tested]]

    def details(at: int) -> Details:
        rows = np.flatnonzero(item == at)
        ability = baseline.ability[rows]
        able = ability > np.median(ability)
        sound = expit(logit(score[rows].mean()) + usual[at] * (ability - ability.mean()))
        # Able students should do as well as on a step of this difficulty that discriminates, and
        # everyone as well as on the KC's other steps.
        mended = np.maximum(
            np.where(able, sound, score[rows[~able]].mean()), baseline.expected_of_kc[rows]
        )
        facts = {
            "able": right_of(score[rows[able]]),
            "others": right_of(score[rows[~able]]),
            "discrimination": own[at],
            "usual": usual[at],
        }
        return Details(rows=rows, facts=facts, mended=mended)

    # Repeated answers of one student add less than independent ones would.
    se = np.sqrt(np.bincount(item) / students) * se
    for at in tested.tolist():
        shortfall = 1 - own[at] / usual[at], se[at] / usual[at]
        yield Effect(Kind.WEAK_STEP, *shortfall, partial(details, at), step=step[at])


def unfair_step(evidence: Evidence) -> Results:
    """Check for steps that are harder for one group of students than for others of equal ability.

    The groups come from the audit's `by` column, without which nothing is yielded. Yields an
    `Effect` for each step: the log odds by which it is harder for the group that it treats worst.
    It is a score test, as Mantel and Haenszel's is.
    """
    baseline, sample, column = evidence.baseline, evidence.sample, evidence.workspace.settings.by
    if column is None:
        return
    if not sample.names_steps:
        yield Skipped([Kind.UNFAIR_STEP], Lack.STEPS)
        return
    names, of_student = slice_of_each_student(baseline.histories, column)
    rows = np.flatnonzero(baseline.first_meeting & baseline.is_assessed[baseline.step])
    group, steps = of_student[baseline.chosen][sample.student[rows]], baseline.steps.height
    cells, cell = np.unique(group * steps + baseline.step[rows], return_inverse=True)
    (of_cell, step), expected = np.divmod(cells, steps), baseline.expected[rows]

    def here_and_elsewhere(values: Floats | None) -> tuple[Floats, Floats]:
        here = np.bincount(cell, values).astype(float)
        return here, np.bincount(step, here)[step] - here

    (size, rest), (lost, rest_lost), (weight, rest_weight) = map(
        here_and_elsewhere, (None, expected - sample.score[rows], expected * (1 - expected))
    )
    is_named = np.array([name not in POOLED for name in names], bool)[of_cell]
    usable = np.flatnonzero(is_named & (np.minimum(size, rest) >= FEWEST_STUDENTS))
    table = pl.DataFrame(
        {
            "cell": usable,
            "step": step[usable],
            "group": of_cell[usable],
            "gap": lost[usable] / weight[usable] - rest_lost[usable] / rest_weight[usable],
            "se": np.sqrt(1 / weight[usable] + 1 / rest_weight[usable]),
        }
    )
    # Abilities are shrunk towards one mean, so a weaker group does a little worse on every step.
    gap = pl.col("gap") - pl.col("gap").median().over("group")
    worst = (
        table.with_columns(gap=gap, groups=pl.len().over("step"))
        .sort("step", -pl.col("gap") / pl.col("se"), "group")
        .unique("step", keep="first", maintain_order=True)
    )

    def details(at: int, estimate: float) -> Details:
        on_step = np.flatnonzero(baseline.step == step[at])
        theirs = of_student[baseline.chosen][sample.student[on_step]] == of_cell[at]
        own = on_step[theirs]
        raised = estimate * rest_weight[at] / (weight[at] + rest_weight[at])
        fair = expit(logit(baseline.expected[own]) + estimate - raised)
        facts = {
            "column": column,
            "group": names[of_cell[at]],
            "theirs": right_of(sample.score[own]),
            "others": right_of(sample.score[on_step[~theirs]]),
            "fair": fair.mean(),
        }
        mended = sample.score[on_step]
        mended[theirs] = fair
        return Details(rows=on_step, facts=facts, mended=mended)

    for at, estimate, se, groups in worst["cell", "gap", "se", "groups"].iter_rows():
        own, p_value = partial(details, at, estimate), groups * ndtr(-estimate / se)
        yield Effect(Kind.UNFAIR_STEP, estimate, se, own, p_value, step=step[at])


def changed_step(evidence: Evidence, since: datetime | None = None) -> Results:
    """Check for steps whose error rate jumped on some day, as when an update breaks them.

    Yields an `Effect` for each step: the rise in its error rate at equal ability, at the date with
    the strongest evidence of one. With `since`, it yields how much of that rise remains in the
    answers after that time. Prompts and scaffolds are checked too, since they can break like
    anything else. Yields `Skipped` if the log lacks steps or times.
    """
    baseline, sample = evidence.baseline, evidence.sample
    if not (sample.names_steps and sample.has("time")):
        yield Skipped([Kind.CHANGED_STEP], Lack.TIMES if sample.names_steps else Lack.STEPS)
        return
    day = sample.days
    rows = np.flatnonzero(baseline.first_meeting & ~np.isnan(day))
    rows = rows[np.lexsort((day[rows], baseline.step[rows]))]
    step, score, expected = baseline.step[rows], sample.score[rows], baseline.expected[rows]
    before = place_in_run(step)
    after = np.bincount(step)[step] - before
    cuts = np.flatnonzero(
        opens_run(day[rows].astype(np.int64)) & (np.minimum(before, after) >= FEWEST_STUDENTS)
    )

    def on_each_side(values: Floats) -> Floats:
        earlier = sum_before(values, before)[cuts]
        return np.array([earlier, np.bincount(step, values)[step[cuts]] - earlier] / sizes)

    sizes = np.array([before[cuts], after[cuts]])
    seen, foreseen = on_each_side(score).clip(0, 1), on_each_side(expected)
    # Were there no change, both sides would depart alike from what their abilities foretell.
    shift = logit(_smoothed(seen, sizes)) - logit(_smoothed(foreseen, sizes))
    unchanged = expit(logit(foreseen) + shift)
    deviance = 2 * sizes * (rel_entr(seen, unchanged) + rel_entr(1 - seen, 1 - unchanged))
    rise = (seen - unchanged)[0] - (seen - unchanged)[1]
    z = np.sign(rise) * np.sqrt(deviance.sum(axis=0).clip(0))
    order = np.lexsort((-z, step[cuts]))
    best = order[opens_run(step[cuts][order])]
    # When other content is mended, later students look abler, though this step is as it was.
    rise = np.minimum(rise, seen[0] - seen[1])

    def details(at: int) -> Details:
        cut = cuts[at]
        on_step = np.flatnonzero(baseline.step == step[cut])
        later = on_step[day[on_step] >= day[rows[cut]]]
        earlier = rows[cut - before[cut] : cut]
        facts = {
            "day": day[rows[cut]],
            "before": right_of(sample.score[earlier]),
            "after": right_of(sample.score[rows[cut : cut + after[cut]]]),
        }
        mended = min(seen[1, at] + rise[at], 1)
        # Each later student will meet the step as it now is.
        return Details(rows=later, facts=facts, mended=mended, recurs=len(on_step) / len(later))

    changed, estimate, se = step[cuts[best]], rise[best], np.hypot(*share_se(seen, sizes))[best]
    if since is not None:
        is_recent = (sample.histories.column("time") > since).fill_null(False).to_numpy()[rows]
        count, right = (np.bincount(step, n * is_recent)[changed] for n in (1, score))
        share = right / np.where(count, count, np.nan)
        estimate, se = (seen[1] + rise)[best] - share, share_se(share, count)
    p_value = _p_of_best_cut(z[best], np.bincount(step[cuts])[changed], sizes[:, best])
    for n, at in enumerate(best):
        own = partial(details, at)
        yield Effect(Kind.CHANGED_STEP, estimate[n], se[n], own, p_value[n], step=changed[n])


def _p_of_best_cut(z: Floats, cuts: Ints, sizes: Ints) -> Floats:
    """Return the p-value of the largest z over all the dates at which a step was tested.

    It is the lesser of Bonferroni's bound and Miller and Siegmund's (1982).
    """
    span = 2 * np.log(sizes.sum(axis=0) / FEWEST_STUDENTS - 1)  # Of the cuts, in log odds.
    crossings = span * z.clip(1) * np.exp(-np.square(z.clip(1)) / 2) / np.sqrt(8 * np.pi)
    return np.asarray(np.minimum(cuts * ndtr(-z), ndtr(-z) + crossings))


def _smoothed(shares: Floats, sizes: Ints) -> Floats:
    """Return the share right before and after each date taken together, kept off 0 and 1."""
    return np.asarray(((shares * sizes).sum(axis=0) + 0.5) / (sizes.sum(axis=0) + 1))
