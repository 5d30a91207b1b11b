"""Compare policies on simulated children. Every policy meets the same children."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from beadtrace.errors import check_names
from beadtrace.evaluation.intervals import FEWEST_STUDENTS, bootstrap
from beadtrace.progress import Progress, silent
from beadtrace.soroban.skills import SKILLS, SUM_SKILLS, five_id, ten_id
from beadtrace.tutor import POLICIES, History, Targeting
from beadtrace.tutor.history import Floats
from beadtrace.tutor.sessions import SESSION_LENGTH
from beadtrace.tutor.simulation import journeys, learners
from beadtrace.tutor.simulation.journeys import ORACLE, Scenario, Setting, practise, run_journey
from beadtrace.tutor.simulation.learners import MODELS, POPULATIONS, PROFILES, SUPPORT_EFFECTS

STUDIES = ("published", "policies", "learners", "support", "blame", "sweep", "estimates")
# abaci.one's sessions to 80%, adaptive then classic, one run each. None: not within 12 sessions.
PUBLISHED = {
    five_id(3): (3, 4),
    five_id(-3): (4, 8),
    ten_id(9): (3, 5),
    ten_id(5): (4, 10),
    ten_id(-9): (6, 12),
    ten_id(-5): (6, None),
}
TWELVE_SKILLS = (
    *("basic.directAddition", "basic.heavenBead", "basic.directSubtraction"),
    *map(five_id, (4, 3, 2, -4, -3)),
    *map(ten_id, (9, 5, -9, -5)),
)
_REFERENCE = "adaptive-bkt"
_ESTIMATE_AFTER = 200

Cases = list[tuple[tuple[str, ...], Scenario]]  # Each scenario, and the groups it counts in.


def run_studies(
    studies: Sequence[str] = STUDIES,
    seeds: int = 6,
    seed: int = 0,
    live: bool = False,
    typed: bool = False,
    progress: Progress = silent,
) -> dict[str, pl.DataFrame]:
    """Run the named comparisons of policies on simulated children.

    Returns a dict from each study's name to its table, whose intervals are 95%.
    seeds: how many children there are in each group. See `Setting` for `live` and `typed`.
    """
    check_names("study", studies, STUDIES)
    numbers = range(seed * 10_000, seed * 10_000 + seeds)
    tables = {}
    for study in (study for study in STUDIES if study in studies):
        usual = _settings(study)
        settings = {name: replace(usual[name], live=live, typed=typed) for name in usual}
        if study == "estimates":
            tables[study] = estimate_accuracy(settings, numbers, progress)
        else:
            tables[study] = compare(study, list(_cases(study, numbers)), settings, progress)
    return tables


def _settings(study: str) -> dict[str, Setting]:
    """Give the tutor settings that a study compares, by name. The first is the baseline."""
    exact = {"exact blame": Setting(_REFERENCE, blame="exact")}
    if study == "blame":
        return {"heuristic blame": Setting(_REFERENCE), **exact}
    if study == "estimates":
        return {"heuristic blame": Setting(_REFERENCE), **exact, "planner": Setting("planner")}
    if study == "sweep":
        changes = {
            "weak_below": (0.3, 0.7, 0.9),
            "confidence": (0.1, 0.5, 0.7),
            "strength": (0.0, 0.33, 0.67),
        }
        return {"as published": Setting(_REFERENCE)} | {
            f"{name} = {value}": Setting(_REFERENCE, targeting=Targeting(**{name: value}))
            for name, values in changes.items()
            for value in values
        }
    if study == "published":
        return {policy: Setting(policy) for policy in POLICIES}
    settings = {policy: Setting(policy) for policy in (_REFERENCE, "planner", ORACLE)}
    if study == "policies":
        settings["planner, no support"] = Setting("planner", max_support=0)
        settings["planner, flat out"] = Setting("planner", min_success=0, max_support=0)
        settings |= {policy: Setting(policy) for policy in POLICIES}
    return settings


def _cases(study: str, numbers: Iterable[int]) -> Iterator[tuple[tuple[str, ...], Scenario]]:
    for number in numbers:
        if study == "policies":
            for index, profile in enumerate(PROFILES):
                layout, scenario = gap_anywhere(4 * number + index, profile)
                yield (profile, layout), scenario
        elif study == "learners":
            profile = list(PROFILES)[number % len(PROFILES)]
            for model in list(MODELS)[1:]:
                yield (model,), replace(gap_anywhere(number, profile)[1], model=model)
        elif study == "support":
            scenario = gap_anywhere(number, list(PROFILES)[number % len(PROFILES)])[1]
            for name, effect in SUPPORT_EFFECTS.items():
                yield (name,), replace(scenario, effect=effect)
        else:
            for index, skill in enumerate(PUBLISHED):
                scenario = Scenario(TWELVE_SKILLS, skill, seed=6 * number + index)
                if study == "published":
                    yield (SKILLS[skill].label,), scenario
                elif study == "blame" or index == number % 6:
                    yield (), scenario


def gap_anywhere(seed: int, profile: str) -> tuple[str, Scenario]:
    """Describe a simulated child who knows all their skills but one, and say where that one lies.

    Returns a label for its place, such as "newest skill", and the `Scenario`. By `seed`, it is the
    newest skill, one of a fixed twelve or any that is open, so that no policy can count on its
    place.
    """
    rng = np.random.default_rng(seed)
    layout = ("newest skill", "any of the twelve", "any earlier skill")[seed % 3]
    skills = TWELVE_SKILLS if seed % 3 == 1 else SUM_SKILLS[: rng.integers(7, len(SUM_SKILLS) + 1)]
    deficient = skills[-1] if seed % 3 == 0 else skills[rng.integers(len(skills))]
    return layout, Scenario(skills, deficient, profile, seed=seed)


def compare(
    study: str, cases: Cases, settings: Mapping[str, Setting], progress: Progress = silent
) -> pl.DataFrame:
    """Simulate each child in `cases` under each tutor setting, and summarise how they fared.

    The table has a row for each group of children and setting, with a group "all" for everyone. Its
    main figure is the mean number of problems until the weak skills reach 80%, which is also given
    as a ratio to that of the first setting.
    """
    at_least = journeys.HORIZON if study == "policies" else 0
    runs: dict[str, list[Any]] = {name: [] for name in settings}
    for done, (_, scenario) in enumerate(cases, 1):
        for name, setting in settings.items():
            runs[name].append(run_journey(scenario, setting, at_least))
        progress(study, done, len(cases))
    child = pl.Series("child", [scenario.seed for _, scenario in cases])
    frames = {name: pl.DataFrame(runs[name], orient="row").with_columns(child) for name in runs}
    named = [labels[place] for place in (0, 1) for labels, _ in cases if place < len(labels)]
    rows = []
    for group in dict.fromkeys(["all", *named]):
        members = pl.Series([group in ("all", *labels) for labels, _ in cases])
        chosen = {name: frame.filter(members) for name, frame in frames.items()}
        baseline = next(iter(chosen.values()))
        for name, frame in chosen.items():
            figures = _summarise(frame, baseline, chosen.get(ORACLE))
            rows.append({"group": group, "setting": name, **figures})
    table = pl.DataFrame(rows, infer_schema_length=None)
    return _beside_published(table) if study == "published" else table


def _summarise(
    runs: pl.DataFrame, baseline: pl.DataFrame, oracle: pl.DataFrame | None
) -> dict[str, Any]:
    problems, children = runs["to_80"].to_numpy(), runs["child"].to_numpy()
    figures = {
        "children": runs["child"].n_unique(),
        "reached": runs["reached"].mean(),
        "to_50": runs["to_50"].mean(),
        **_ratio("to_80", problems, np.ones(len(runs)), children),
        "sessions_to_80": float(np.ceil(problems / SESSION_LENGTH).mean()),
        **_ratio("vs_baseline", problems, baseline["to_80"].to_numpy(), children),
        "fatigue": runs["fatigue"].mean(),
        "fatigue_per_problem": float(runs["fatigue"].sum()) / float(problems.sum()),
        "accuracy": float(np.average(runs["accuracy"].to_numpy(), weights=problems)),
        "longest_misses": runs["longest_misses"].mean(),
        "supported": float(np.average(runs["supported"].to_numpy(), weights=problems)),
        "assessed": runs["assessed"].mean(),
        "each_to_80": sorted(runs.filter("reached")["to_80"]),
        "journeys": len(runs),
        "curve": np.mean(runs["curve"].to_list(), axis=0).tolist(),
    }
    if oracle is not None:
        figures |= _ratio("vs_oracle", problems, oracle["to_80"].to_numpy(), children)
    return figures


def _ratio(name: str, values: Floats, paired: Floats, children: Floats) -> dict[str, float | None]:
    """Give the ratio of the means of `values` and `paired`, with a 95% bootstrap interval.

    The keys are `name`, `name_low` and `name_high`. The interval resamples children, with all their
    simulations together. Its ends are None if the children are too few or do not differ.
    """
    child = np.unique(children, return_inverse=True)[1]
    tops, bottoms = np.bincount(child, values), np.bincount(child, paired)
    ratio, low, high, _ = bootstrap(lambda drawn: (drawn @ tops) / (drawn @ bottoms), len(tops))
    is_sound = len(tops) >= FEWEST_STUDENTS and low < high
    ends = (low, high) if is_sound else (None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), (ratio, *ends), strict=True))


def _beside_published(table: pl.DataFrame) -> pl.DataFrame:
    sessions = [
        (SKILLS[skill].label, policy, count)
        for skill, counts in PUBLISHED.items()
        for policy, count in zip(("adaptive-fluency", "classic"), counts, strict=True)
    ]
    published = pl.DataFrame(sessions, ["group", "setting", "published_sessions"], orient="row")
    return table.join(published, ["group", "setting"], "left", maintain_order="left")


def estimate_accuracy(
    settings: Mapping[str, Setting], numbers: Sequence[int], progress: Progress = silent
) -> pl.DataFrame:
    """Measure how close each learner model's estimates come to simulated children's true skill.

    Returns a table with a row for each population and setting: the correlation with the truth, the
    RMSE and the intervals' coverage. Each model is judged after 200 problems set by its own policy.
    Each of `numbers` seeds two children.
    """
    rows: list[dict[str, Any]] = []
    for population in POPULATIONS:
        for name, setting in settings.items():
            seeds = [2 * number + half for number in numbers for half in (0, 1)]
            found = np.array([_estimate(population, setting, seed) for seed in seeds])
            truth, estimate, low, high = found.transpose(2, 0, 1)
            each = [np.corrcoef(*pair)[0, 1] for pair in zip(truth, estimate, strict=True)]
            figures = {
                "children": len(seeds),
                "correlation": np.corrcoef(truth.ravel(), estimate.ravel())[0, 1],
                "correlation_per_child": np.mean(each),
                "rmse": np.sqrt(np.mean((truth - estimate) ** 2)),
                "coverage": np.mean((low <= truth) & (truth <= high)),
            }
            rows.append({"group": population, "setting": name, **figures})
            progress("estimates", len(rows), len(POPULATIONS) * len(settings))
    return pl.DataFrame(rows)


def _estimate(population: str, setting: Setting, seed: int) -> list[tuple[float, ...]]:
    profile = list(PROFILES)[seed % len(PROFILES)]
    learner = learners.make_uneven_learner(TWELVE_SKILLS, population, profile, seed)
    history = History()
    list(islice(practise(learner, TWELVE_SKILLS, setting, seed, history), _ESTIMATE_AFTER))
    mastery = setting.tutor(TWELVE_SKILLS, seed).mastery(history)
    return [(learner.p(m.skill), m.p_correct, m.low, m.high) for m in mastery.values()]
