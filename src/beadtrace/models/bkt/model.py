"""The BKT estimator."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from beadtrace.arguments import checked
from beadtrace.errors import InputError
from beadtrace.files import StrPath
from beadtrace.logs.options import ReadOptions
from beadtrace.models.base import Model, State, log_probabilities
from beadtrace.models.bkt import classes, options, parameter_files, report, step
from beadtrace.models.bkt.classes import ClassColumn, Slots, Variant, tags_using
from beadtrace.models.bkt.options import Bounds, Fixed
from beadtrace.models.bkt.parameters import KEY, UNMAPPED_SCHEMA, Parameters
from beadtrace.models.bkt.pooled import fit_pooled
from beadtrace.models.bkt.rates import FORGET, GUESS, MARGIN, RATES, SLIP, Limits, limits
from beadtrace.models.bkt.report import mastery_behaviour
from beadtrace.models.bkt.tracer import Beliefs, with_answer
from beadtrace.models.bkt.tracing import Trace, endings, trace
from beadtrace.models.bkt.trie import sequences_by_kc
from beadtrace.models.bkt.variants import VariantProblem
from beadtrace.models.histories import Bools, Coded, Floats, Histories, encode
from beadtrace.models.options import check_chance, check_whole, number
from beadtrace.models.reading import Log
from beadtrace.models.tracer import FitWarning as FitWarning

ParameterSource = StrPath | pl.DataFrame | Mapping[Any, Mapping[str, float]]
"""A file or frame of parameters, or each KC's rates by name."""

_MAX_FORGET = 0.5
_NAMES_STUDENTS = (
    "Each student is a class here, so the saved model and its parameters hold their ids. "
    "To share a model in which students differ, use ability=True instead."
)


@dataclass(kw_only=True, eq=False)
class BKT(Model):
    """Bayesian Knowledge Tracing, fitted to each KC by maximum likelihood.

    max_guess, max_slip, max_guess_plus_slip: caps. Only a sum of 1 or more allows degenerate fits.
    forgets: fit a chance of forgetting at each opportunity.
    multilearn, multigs: learn (and forget), or guess and slip, per class of this column.
    multipair: learn per pair of consecutive classes. For these three, True means the item.
    multiprior: a prior per class of this column. True means the student's first answer on the KC.
    ability: let students differ in how often they guess and slip.
    fixed: rates to hold, as {"slip": 0.1}, by KC as {"slip": {"area": 0.1}}, or by KC and class.
    bounds: the least and most that a fitted rate may be, as {"guess": (0.05, 0.3)}.
    share_kcs: treat a KC's name as one skill in every workspace.
    starts: starting points per KC, in batches of 8. Those after the first 8 follow `seed`.
    max_iterations: the most steps that the fit takes from each start.
    jobs: threads; all cores by default. It never changes a result.
    """

    name: ClassVar[str] = "bkt"
    _predicts_scores = _has_warm_start = _warns_on_fit = True

    max_guess: float = 1.0
    max_slip: float = 0.5
    max_guess_plus_slip: float = 0.95
    forgets: bool = False
    multilearn: ClassColumn = False
    multigs: ClassColumn = False
    multiprior: ClassColumn = False
    multipair: ClassColumn = False
    ability: bool = False
    fixed: Fixed | None = None
    bounds: Bounds | None = None
    share_kcs: bool = False
    starts: int = 8
    max_iterations: int = 200
    jobs: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for cap, most in (("max_guess", 1), ("max_slip", 1), ("max_guess_plus_slip", 2)):
            setattr(self, cap, number(cap, getattr(self, cap), 10 * MARGIN, most))
        check_whole(1, starts=self.starts, max_iterations=self.max_iterations)
        super().__post_init__()
        for option, column in self._variant._asdict().items():
            if not isinstance(column, str | bool):
                raise InputError(f"{option} is {column!r}. Give a column's name, or True.")
        if self.multilearn and self.multipair:
            raise InputError("multilearn and multipair both set the learn rate. Choose one.")
        if self.fixed is not None:
            self.fixed = options.checked_fixed(self.fixed)
        if self.bounds is not None:
            self.bounds = options.checked_bounds(self.bounds)
        low, high = self._bounds
        if (low > high).any() or low[GUESS] + low[SLIP] >= self.max_guess_plus_slip:
            raise InputError("A lower bound is above max_guess, max_slip or their sum's cap.")

    @classmethod
    def from_params(
        cls,
        source: "BKT | Parameters | ParameterSource",
        *,
        otherwise: "BKT | None" = None,
        **options: Any,
    ) -> Self:
        """Return a model that has the given parameters, and needs no fit.

        source: a table or file (ours, pyBKT's, hmm-scalable's or OATutor's), or a mapping such as
        {"area": {"prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}}. otherwise: a model whose
        rates serve for the KCs that the source lacks. options: those of `BKT`.
        """
        model = cls(**options)
        if isinstance(source, BKT):
            if source.class_params.height or source.ability_spread:
                raise InputError("This BKT has rates by class or ability. Give a plain BKT.")
            source = source.params
        if not isinstance(source, Parameters):
            source = parameter_files.read_parameters(source, model._variant)
        if otherwise is not None:
            rest = otherwise._parameters_if_fitted()
            lacking = rest.kcs.filter(source.rows_for(rest.kcs.select(KEY)) < 0)
            source = replace(source, kcs=pl.concat([source.kcs, lacking]), unmapped=rest.unmapped)
        given = parameter_files.shared(source) if model.share_kcs else source
        model.forgets = bool((given.kcs["forget"] > 0).any())
        model.ability = given.ability_spread > 0
        model._parameters, model._is_fitted = given, True
        return model

    @property
    def params(self) -> pl.DataFrame:
        """A table with a row for each KC: its rates, their standard errors and warning flags."""
        return self._parameters_if_fitted().kcs

    @property
    def class_params(self) -> pl.DataFrame:
        """For a variant such as `multigs`, a table of each rate of each class of each KC."""
        return self._parameters_if_fitted().classes

    @property
    def class_columns(self) -> list[str]:
        """The extra columns that a log must have, because options such as `multigs` name them."""
        return [column for column in self._variant if isinstance(column, str)]

    @property
    def ability_spread(self) -> float:
        """The standard deviation of ability, in logits."""
        return self._parameters_if_fitted().ability_spread

    @property
    def warnings(self) -> list[str]:
        doubts = self._prediction_warnings() + report.mastery_doubts(self.params)
        return [*doubts, _NAMES_STUDENTS] if self._parameters.names_students else doubts

    @property
    def has_given_parameters(self) -> bool:
        return self._is_fitted and self.params["attempts"].has_nulls()

    @property
    def parameter_count(self) -> int:
        parameters = self._parameters_if_fitted()
        replaced = set(parameters.classes["parameter"])
        replaced -= {"prior"} if self._variant.by_first_answer else set()
        counted = [rate not in replaced for rate in RATES]
        free = int(self._limits(self.params).free[:, counted].sum())
        by_kc = (each for each in (self.fixed or {}).values() if isinstance(each, Mapping))
        held = sum(len(each) for kcs in by_kc for each in kcs.values() if isinstance(each, Mapping))
        unmapped = parameters.unmapped["workspace"].count()
        return free + parameters.classes.height - held + unmapped + self.ability

    def mastery_behaviour(self, threshold: float = step.MASTERY) -> pl.DataFrame:
        """Return a table of how many right answers master each KC, and how many errors undo that.

        This is what a tutor that compares P(known) alone with `threshold` would do with the rates.
        The columns are `workspace`, `kc`, `answers_to_master`, `errors_to_unmaster` (each null if
        100 would not do) and `ignores_errors` (whether five errors in a row end in mastery).
        """
        check_chance(threshold=threshold)
        return self.params.select(KEY).hstack(mastery_behaviour(self.params, threshold))

    def params_for(self, histories: Histories) -> pl.DataFrame:
        """Return a table of the rates that this model uses for each KC of a log, seen or not.

        The column `fallback` marks the KCs that the model lacks. They get the mean rates of its KCs
        of the same name, or else of all its KCs.
        """
        parameters, names = self._parameters_if_fitted(), histories.tags.names
        rows = parameters.rows_for(names)
        rates = pl.DataFrame(parameters.kc_rates(names), schema=RATES, orient="row")
        return names.hstack(rates).with_columns(fallback=rows < 0)

    def trace(self, histories: Histories) -> Trace:
        """Run BKT over a log, and return a `Trace` of arrays with a value per KC of each attempt.

        Its fields are `before` and `after`, which are P(known) around the answer, and `p_correct`.
        """
        return self._trace(histories, states=True)[0]

    @checked
    def standard_errors(self, log: Log, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
        """Return a table of every fitted rate with its standard error, given the training log.

        It has a row for each rate of each KC or class. The error, `se`, is null for a rate that is
        on a bound or that the log cannot determine.
        """
        histories = self._reader(reading).histories(log)
        slots = self._slots(histories)
        rates, _ = self._parameters.slot_rates(slots)
        return self._variant_problem(histories, slots).standard_errors(rates)

    @checked
    def export_params(self, path: StrPath, format: str | None = None) -> None:
        """Write the parameters as "beadtrace" or "pybkt" CSV, or for "hmm-scalable" or "oatutor".

        The default is "beadtrace", or "oatutor" for a .json file. Fitted rates that a tutor should
        not run raise `InputError` for "oatutor", and give a `FitWarning` for the other formats.
        """
        parameters, format = self._parameters_if_fitted(), parameter_files.format_for(path, format)
        doubts = [] if self.has_given_parameters else report.mastery_doubts(self.params)
        if doubts and format == "oatutor":
            raise InputError(" ".join(["A tutor should not run these rates.", *doubts]))
        parameter_files.write_parameters(parameters, self._variant, path, format)
        for doubt in doubts:
            warnings.warn(doubt, FitWarning, stacklevel=3)

    def _prediction_warnings(self) -> list[str]:
        return report.doubts(self.params)

    def _arranged(self, histories: Histories) -> Histories:
        # EM's sums would round differently in each order of the file.
        is_quick = not (self.share_kcs or self._needs_em(histories))
        return histories.by_workspace(self.jobs) if is_quick else histories

    def _needs_em(self, histories: Histories) -> bool:
        """Return whether the fit needs EM: for ability, rates by class, or partial credit."""
        return self.ability or any(self._variant) or "score" in histories.columns

    def _memories(self, histories: Histories) -> Iterator[Beliefs]:
        slots = self._slots(histories)
        found = endings(histories, slots, self._parameters.slot_rates(slots)[0])
        scores, keys = histories.per_tag(histories.scores), slots.names.rows()
        for tags, (practised, beliefs, ability) in zip(
            starmap(slice, pairwise(slots.run_starts)), found, strict=True
        ):
            recent = dict.fromkeys(practised.tolist(), "")
            for kc, score in zip(slots.kcs[tags].tolist(), scores[tags].tolist(), strict=True):
                recent[kc] = with_answer(recent[kc], score)
            others = [None] * len(recent), list(recent.values())
            yield self._memory().holding([keys[kc] for kc in recent], beliefs, ability, *others)

    def _memory(self) -> Beliefs:
        return Beliefs(self._parameters, self._variant, self.share_kcs, self._rates_are_given)

    @cached_property
    def _rates_are_given(self) -> bool:
        """Whether the user gave every rate, through `from_params` or `fixed`."""
        return self.has_given_parameters or not self._limits(self.params).free.any()

    def _trained_on(self) -> pl.DataFrame:
        return self._parameters.kcs.select(KEY)

    def _overview(self) -> pl.DataFrame:
        return report.overview(self.params)

    @property
    def _variant(self) -> Variant:
        return Variant(self.multilearn, self.multigs, self.multiprior, self.multipair)

    def _parameters_if_fitted(self) -> Parameters:
        self._require_fitted()
        return self._parameters

    @property
    def _bounds(self) -> Floats:
        """The lower and upper bounds on each of the five rates, as an array of (2, 5)."""
        usual = dict.fromkeys(RATES, (0.0, 1.0)) | {"forget": (0.0, _MAX_FORGET)}
        bounds = np.array([(self.bounds or {}).get(rate, usual[rate]) for rate in RATES]).T
        bounds[1] = np.minimum(bounds[1], [1, 1, self.max_guess, self.max_slip, 1])
        return bounds

    def _limits(self, names: pl.DataFrame, slots: Slots | None = None) -> Limits:
        """Return the `Limits` on the rates of each KC and, if `slots` is given, each class.

        A rate in `fixed` has both bounds at its value. Without `forgets`, forget defaults to 0.
        """
        table = classes.own_slots(names.height) if slots is None else slots.table
        fixed = options.fixed_rates(self.fixed or {}, names, table)
        if not self.forgets:
            fixed[:, FORGET] = np.nan_to_num(fixed[:, FORGET])
        return limits(self._bounds, self.max_guess_plus_slip, fixed)

    def _slots(self, histories: Histories) -> Slots:
        """Return a log's `Slots`: which rows of the table of rates each KC of each attempt uses.

        With `share_kcs`, KCs of the same name in different workspaces count as one.
        """
        kcs = histories.tags
        if self.share_kcs:
            ids, names = encode(kcs.names.select("kc"))
            anywhere = pl.lit(None, pl.String).alias("workspace")
            kcs = Coded(ids.take(kcs.ids), names.select(anywhere, "kc"))
        return classes.assign_slots(histories, kcs, self._variant)

    def _variant_problem(self, histories: Histories, slots: Slots) -> VariantProblem:
        return VariantProblem(histories, slots, self._limits(slots.names, slots), self.jobs)

    def _as_start(self, start: Any) -> Self:
        if isinstance(start, Model):
            return super()._as_start(start)
        return self.from_params(start, share_kcs=self.share_kcs, **self._variant._asdict())

    def _fit(self, histories: Histories, start: Self | None) -> None:
        """Fit each KC by Fisher scoring, and store the parameters in this model.

        EM goes on from that fit only where there are classes, ability or partial credit.
        start: a fitted BKT whose rates replace the usual starting points, or None.
        """
        slots = self._slots(histories)
        options.check_fixed_names(self.fixed or {}, slots)
        begin_at = None
        if start is not None:
            begin_at, unseen = start._parameters_if_fitted().slot_rates(slots)
            begin_at.rates[unseen] = np.nan
        kc_limits, count = self._limits(slots.names), slots.names.height
        answers = classes.outcome_codes(histories)
        sequences = sequences_by_kc(answers, slots.kcs, count, slots.run_starts, self.jobs)
        search = self.starts, self.max_iterations, self.seed, self.jobs
        own_rates = None if begin_at is None else begin_at.rates[:count]
        pooled = fit_pooled(sequences, kc_limits, *search, own_rates)
        unmapped = _unmapped_chances(histories)
        # Partial scores are rounded for Fisher scoring, and EM goes on from there with them whole.
        if not self._needs_em(histories) or not count:
            table = report.tabulate(slots.names, pooled, kc_limits, errors=True)
            self._parameters = Parameters(table, unmapped=unmapped)
            return
        problem = self._variant_problem(histories, slots)
        found, converged = problem.fit(pooled, self.ability, self.max_iterations, begin_at)
        p_correct = trace(histories, slots, found, self.jobs, states=False).p_correct
        scores = histories.per_tag(histories.scores)
        logs = scores * log_probabilities(True, p_correct)
        logs += (1 - scores) * log_probabilities(False, p_correct)
        by_kc = np.bincount(slots.kcs, np.nan_to_num(logs)).astype(float)
        fit = pooled._replace(rates=found.rates[:count], converged=converged, log_likelihood=by_kc)
        table = report.tabulate(slots.names, fit, kc_limits, errors=False)
        by_class = problem.class_table(found.rates)
        by_student = any(
            histories.column(name).cast(pl.String).equals(histories.column("student"))
            for name in self.class_columns
        )
        self._parameters = Parameters(table, by_class, unmapped, found.spread, by_student)

    def _trace(self, histories: Histories, *, states: bool) -> tuple[Trace, Slots, Bools]:
        """Run the fitted BKT over a log, and return its `Trace`, the log's `Slots` and a mask.

        The mask marks the slots (rows of rates) whose KC or class training did not see.
        states: whether the trace has P(known) as well as P(correct).
        """
        parameters, slots = self._parameters_if_fitted(), self._slots(histories)
        rates, unseen = parameters.slot_rates(slots)
        return trace(histories, slots, rates, self.jobs, states=states), slots, unseen

    def _p_correct(self, histories: Histories) -> Floats:
        return self._mean_chance(histories, self._trace(histories, states=False)[0])

    def _fallback(self, histories: Histories) -> Bools:
        slots = self._slots(histories)
        _, unseen = self._parameters.slot_rates(slots)
        return _per_attempt(histories, np.logical_or, tags_using(slots, unseen), True)

    def _mean_chance(self, histories: Histories, traced: Trace) -> Floats:
        """Return each attempt's expected score, as the mean over its KCs.

        An attempt without a KC gets the model's score for such steps in its workspace.
        """
        if histories.one_kc_each:
            return traced.p_correct
        counts, (workspaces, names) = np.diff(histories.kcs.starts), histories.workspaces
        totals = np.bincount(histories.tag_rows, traced.p_correct, len(histories))
        unmapped = np.array(list(map(self._parameters.unmapped_chance, names["workspace"])))
        return np.where(counts > 0, totals / counts.clip(1), unmapped[workspaces])

    def _columns(self, histories: Histories) -> dict[str, NDArray[Any]]:
        """Return `predict`'s columns as a dict of arrays, with a value for each attempt.

        They are `p_correct`, `p_known_before`, `p_known_after` and `fallback`. With several KCs,
        P(known) is that of the least known, and with none it is NaN.
        """
        traced, slots, unseen = self._trace(histories, states=True)
        return {
            "p_correct": self._mean_chance(histories, traced),
            "p_known_before": _per_attempt(histories, np.minimum, traced.before, np.nan),
            "p_known_after": _per_attempt(histories, np.minimum, traced.after, np.nan),
            "fallback": _per_attempt(histories, np.logical_or, tags_using(slots, unseen), True),
        }

    def _state(self) -> State:
        return {part.name: getattr(self._parameters, part.name) for part in fields(Parameters)}

    def _restore(self, state: State) -> None:
        self._parameters = Parameters(**state)


def _per_attempt(
    histories: Histories, combine: np.ufunc, values: NDArray[Any], unmapped: float
) -> NDArray[Any]:
    """Reduce values for each KC of each attempt to one an attempt, with the ufunc `combine`.

    An attempt without a KC gets the value `unmapped`.
    """
    if histories.one_kc_each:
        return values
    starts = histories.kcs.starts
    mapped = starts[1:] > starts[:-1]
    combined = np.full(len(histories), unmapped, values.dtype)
    combined[mapped] = combine.reduceat(values, starts[:-1][mapped])
    return combined


def _unmapped_chances(histories: Histories) -> pl.DataFrame:
    """Return a table of each workspace's smoothed mean score on steps that have no KC.

    A last row, with a null workspace, has the mean score of the whole log.
    """
    scores = histories.correct if histories.is_binary else np.nan_to_num(histories.scores)
    total = np.count_nonzero(scores) if histories.is_binary else scores.sum()
    overall = (total + 1) / (np.count_nonzero(histories.answered) + 2)
    rows: list[tuple[str | None, float]] = []
    if not histories.one_kc_each:
        unmapped, (ids, names) = np.diff(histories.kcs.starts) == 0, histories.workspaces
        unmapped &= histories.answered
        tries = np.bincount(ids[unmapped], minlength=names.height)
        wins = np.bincount(ids[unmapped], scores[unmapped], names.height)
        chances = (wins + 2 * overall) / (tries + 2)
        rows += zip(names["workspace"].filter(tries > 0), chances[tries > 0], strict=True)
    return pl.DataFrame([*rows, (None, overall)], UNMAPPED_SCHEMA, orient="row")
