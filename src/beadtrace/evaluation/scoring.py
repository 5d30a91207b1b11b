"""Fit models on some students and score them on others."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from beadtrace.errors import InputError
from beadtrace.evaluation.splits import fold_numbers, held_out
from beadtrace.evaluation.tables import Evaluation
from beadtrace.models.base import Model, as_histories, class_columns
from beadtrace.models.catalog import create
from beadtrace.models.histories import Bools, Floats, Histories, Ints
from beadtrace.progress import Progress, silent

Choice = str | Model
DEFAULT_TEST_SHARE = 0.2


class _Round(NamedTuple):
    """One fit, and the tested attempts that it predicts."""

    train: Histories
    test: Histories
    places: Bools | slice


def evaluate(
    log: Any,
    models: Choice | Iterable[Choice] | Mapping[str, Choice] = "bkt",
    *,
    test: Any = None,
    folds: int | None = None,
    test_share: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Evaluation:
    """Score each model on the same attempts, of students that it was not trained on.

    models: names, as on the command line, or models, whose options are used and which are left
    as they are; a mapping gives each its label. Choose one of `test` (another log), `folds` and
    `test_share`; the default holds out a fifth of the students.
    """
    if sum(choice is not None for choice in (test, folds, test_share)) > 1:
        raise InputError("Choose only one of a test log, folds and a test share.")
    chosen = _labelled(models, seed)
    extras = class_columns(chosen.values())
    histories = as_histories(log, extras)
    students, warnings = histories.students, []
    input_rows: Ints
    if test is not None:
        tested = as_histories(test, extras)
        if not len(tested):
            raise InputError("The test log has no attempts. Check its filters.")
        input_rows, split = tested.rows, "the given test log"
        rounds: Iterable[_Round] = [_Round(histories, tested, slice(None))]
        if shared := students.names.join(tested.students.names, on="student").height:
            warnings.append(
                f"{shared:,} of the test log's student ids are in both logs. If they are the same "
                "people, the scores may be better than new students would give."
            )
    elif folds is not None:
        fold = fold_numbers(students.names.height, folds, seed)
        tested, input_rows = histories, histories.rows
        split = f"{folds} folds of students, seed {seed}"
        rounds = (
            _Round(tested.of_students(~held), tested.of_students(held), held[students.ids])
            for held in (fold == number for number in range(folds))
        )
    else:
        share = DEFAULT_TEST_SHARE if test_share is None else test_share
        held = held_out(students.names.height, share, seed)
        tested, input_rows = histories.of_students(held), histories.rows[held[students.ids]]
        split = f"{held.sum():,} of {len(held):,} students held out, seed {seed}"
        rounds = [_Round(histories.of_students(~held), tested, slice(None))]

    p_correct: dict[str, Floats] = {label: np.empty(len(tested)) for label in chosen}
    fallbacks = dict.fromkeys(chosen, 0)
    fits, done = len(chosen) * (folds or 1), 0
    for train, scored, places in rounds:
        for label, template in chosen.items():
            progress("Fitting", done, fits)
            model = type(template)(**template.options).fit(train)
            p_correct[label][places] = model.p_correct(scored)
            fallbacks[label] += int(model._fallback(scored).sum())
            warnings += [f"{label}: {warning}" for warning in model.warnings]
            done += 1
    progress("Fitting", done, fits)
    warnings += [
        f"{label}: {count:,} of {len(tested):,} attempts have a KC or item that it did not learn "
        "in training, and were predicted by its fallback."
        for label, count in fallbacks.items()
        if count
    ]
    return Evaluation(tested, p_correct, input_rows, split, list(dict.fromkeys(warnings)), seed)


def _labelled(
    models: Choice | Iterable[Choice] | Mapping[str, Choice], seed: int
) -> dict[str, Model]:
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, str | Model) else list(models)
        models = {each if isinstance(each, str) else each.name: each for each in listed}
        if len(models) < len(listed):
            raise InputError(
                "Two models have the same name. Name each once, or in Python label them, "
                'as in {"plain": BKT(), "capped": BKT(max_guess=0.3)}.'
            )
    if not models:
        raise InputError("Name at least one model to evaluate.")
    return {
        label: create(each, seed=seed) if isinstance(each, str) else each
        for label, each in models.items()
    }
