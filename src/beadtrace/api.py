"""The public functions. Each reads its log, calls one part of the package and returns the result.

Imports are inside the functions, so that calling one does not load the libraries of another.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, Unpack

from beadtrace import logs
from beadtrace.arguments import checked
from beadtrace.auditing.trials.sample_size import ALPHA, POWER
from beadtrace.errors import InputError, Option
from beadtrace.files import OutputFolder, StrPath, output_files
from beadtrace.logs.options import ReadOptions
from beadtrace.models.mastery_rule import MASTERY
from beadtrace.progress import Progress, silent

if TYPE_CHECKING:
    import polars as pl

    from beadtrace.auditing.edits.edit import Edit
    from beadtrace.auditing.edits.result import Refinement
    from beadtrace.auditing.edits.trying import TriedEdit
    from beadtrace.auditing.running.changes import AuditChanges
    from beadtrace.auditing.storage.folder import Audit
    from beadtrace.evaluation.scoring import GivenModels
    from beadtrace.evaluation.tables import Evaluation
    from beadtrace.logs.schema import LogSource, TableSource
    from beadtrace.models.bkt.model import BKT, ParameterSource
    from beadtrace.models.reading import Log

TEST_SHARE = 0.2


@checked
def audit(
    log: LogSource,
    *,
    out: StrPath | None = None,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    bkt_params: TableSource | None = None,
    workspace_info: TableSource | None = None,
    models: Sequence[str] = (),
    remap: TableSource | None = None,
    decisions: TableSource | None = None,
    by: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    scratch: StrPath | None = None,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> Audit:
    """Find the faults in a tutor's log, and rank its workspaces for redesign.

    log: a file, folder, URL or frame, or a list of them. It is streamed, and not held in memory.
    out: a folder for the report and tables. Workspaces that are already finished there are reused.
    threshold, max_problems, in_a_row: the tutor's stopping rule, where it is known. Whatever is
        left out is inferred from where students stop.
    bkt_params: a table of the BKT parameters that the tutor runs.
    workspace_info: a table of each workspace's attributes, and perhaps its own stopping rule.
    models: the names of further models to score, such as "irt".
    remap: a table with another KC model, to fit beside the log's own.
    decisions: the team's table of findings that are planned, done or dismissed.
    by: a column, such as class, whose groups of students are compared in each workspace.
    seed: chooses the held-out students and the models' starting values.
    jobs, scheduler, scratch: the number of processes, the address of a Dask scheduler, and a folder
        for temporary files. They never change a result.
    progress: a function that is called with a stage's name, the work done and the total.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns an `Audit`, with the tables `workspaces`, `kcs`, `findings`, `to_fix` and `steps`.
    """
    from beadtrace import auditing
    from beadtrace.auditing.settings import Settings
    from beadtrace.models.dkt.first_run import compile_ahead

    compile_ahead()
    return auditing.audit(
        log,
        Settings.stating(
            threshold, models, max_problems=max_problems, in_a_row=in_a_row, by=by, seed=seed
        ),
        out=out,
        bkt_params=bkt_params,
        workspace_info=workspace_info,
        remap=remap,
        decisions=decisions,
        jobs=jobs,
        scheduler=scheduler,
        scratch=scratch,
        progress=progress,
        **reading,
    )


@checked
def compare_audits(before: Audit | StrPath, after: Audit | StrPath) -> AuditChanges:
    """Say what changed between two audits of the same tutor.

    before, after: the earlier audit and the later one, each as an `Audit` or as its folder.

    Returns an `AuditChanges`. Its table `metrics` has each metric's change with its interval, and
    `findings` says whether each finding is fixed, new or persisting.
    """
    from beadtrace.auditing.running import changes
    from beadtrace.auditing.storage.folder import Audit, open_audit

    audits = (audit if isinstance(audit, Audit) else open_audit(audit) for audit in (before, after))
    return changes.compare_audits(*audits)


@checked
def what_if(
    log: LogSource,
    *,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    bkt: BKT | ParameterSource | None = None,
    current_threshold: float | None = None,
    current_max_problems: int | None = None,
    current_in_a_row: int | None = None,
    current_bkt: BKT | ParameterSource | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Forecast each workspace's failures, quitting and practice under another stopping rule.

    log: a file, folder, URL or frame, or a list of them.
    threshold, max_problems, in_a_row: the rule to try. A setting that is left out stays as it is.
    bkt: BKT parameters to try, as a `BKT` or as anything that `BKT.from_params` takes.
    current_threshold, current_max_problems, current_in_a_row, current_bkt: the tutor's present
        rule, where it is known. Whatever is left out is inferred, as in `audit`.
    seed: for the simulated students.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns a table with two rows for each workspace, one for the present rule and one for the new
    rule. A workspace that cannot be forecast may have only one, with a `note` that says why.
    """
    from beadtrace.auditing.settings import Settings
    from beadtrace.auditing.what_if import scenarios
    from beadtrace.models.bkt import BKT

    current = Settings.stating(
        current_threshold, max_problems=current_max_problems, in_a_row=current_in_a_row, seed=seed
    )
    proposed = Settings.stating(threshold, max_problems=max_problems, in_a_row=in_a_row)

    def params_of(given: BKT | ParameterSource) -> pl.DataFrame:
        return (given if isinstance(given, BKT) else BKT.from_params(given)).params

    now, new = (None if given is None else params_of(given) for given in (current_bkt, bkt))
    return scenarios.what_if(logs.read(log, **reading), current, now, proposed, new)


@checked
def compare(
    before: LogSource,
    after: LogSource | None = None,
    *,
    arm: str | None = None,
    control: str | None = None,
    classes: str | None = None,
    roster: TableSource | None = None,
    outcome: str | None = None,
    covariate: str | Sequence[str] | None = None,
    out: StrPath | None = None,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    gap: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Say whether a change worked: compare each arm of a trial with its control.

    before, after: the logs from before and after the change; or `before` alone, with every arm.
    arm: the column of arms, in the log or the roster. By default it is `arm`.
    control: the arm that the others are compared with, if it has no usual name such as "control".
    classes: the column of classes, if its name is not a usual one. Intervals then count classes.
    roster: a file or frame with the `student` and `arm` of everyone who was assigned, and perhaps
        `workspace`, `class`, `finished`, outcomes and covariates.
    outcome: what the verdict rests on: a column of the roster, "posttest" for the log's post-test
        rows, or a measure such as "error_rate".
    covariate: what was known before, to adjust for: columns of the roster, or "pretest".
    out: a folder in which to write the table, as trial.csv, and a report, as trial.html.
    threshold, max_problems, in_a_row: the tutor's stopping rule, where it is known.
    gap: whether to train DKT and BKT in each arm and compare their gap in AUC.
    seed: for the gap's split and training.
    progress: called with a stage's name, the work done and the total.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns a table with a row for each workspace, measure and arm, and pooled rows under the
    workspace "(all)". `before` is the control's mean, `after` the arm's, and `difference` the
    adjusted effect.
    """
    from beadtrace.auditing.settings import Settings
    from beadtrace.auditing.trials import comparison, design
    from beadtrace.evaluation.arms import with_trial_columns

    settings = Settings.stating(threshold, max_problems=max_problems, in_a_row=in_a_row, seed=seed)
    if folder := out and OutputFolder(out, "compare", comparison.FILES, [before, after, roster]):
        folder.check()
    reading = with_trial_columns(reading, arm, classes, roster is not None)
    read = [logs.read(log, **reading) for log in (before, after) if log is not None]
    covariates = [covariate] if isinstance(covariate, str) else covariate or []
    question = design.Question(arm, control, classes, roster, outcome, covariates)
    trial = design.assemble_trial(read, question)
    table = comparison.compare(trial, settings, gap, progress)
    if folder:
        comparison.write(folder, table, trial)
    return table


@checked
def plan_trial(
    log: LogSource,
    reduction: float,
    *,
    alpha: float = ALPHA,
    power: float = POWER,
    class_size: int = 1,
    icc: float | None = None,
    threshold: float | None = None,
    max_problems: int | None = None,
    in_a_row: int | None = None,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Work out from today's log how many students a trial of a redesign needs.

    log: a log of the workspaces as they are now.
    reduction: the share by which the redesign should cut each measure, such as 0.25.
    alpha, power: the two-sided level of the test, and the chance that it detects the change.
    class_size, icc: where whole classes are assigned, their size and classmates' correlation.
    threshold, max_problems, in_a_row: the tutor's stopping rule, where it is known.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns a table with a row for each workspace and each measure that `compare` takes from
    practice, apart from the gap. `per_arm` is the number of students to enrol in each arm.
    """
    from beadtrace.auditing.settings import Settings
    from beadtrace.auditing.trials import plan

    settings = Settings.stating(threshold, max_problems=max_problems, in_a_row=in_a_row)
    trial = {"alpha": alpha, "power": power, "class_size": class_size, "icc": icc}
    return plan.plan_trial(logs.read(log, **reading), reduction, settings, **trial)


@checked
def evaluate(
    log: Log,
    models: GivenModels = "bkt",
    *,
    test: Log | None = None,
    folds: int | str | None = None,
    test_share: float | None = None,
    test_from: date | str | None = None,
    test_latest: float | None = None,
    protocol: str | None = None,
    keep_leaks: bool = False,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> Evaluation:
    """Fit models on part of a log, and score them all on the same held-out attempts.

    log: a file, folder, URL or frame, or a list of them.
    models: one or several, or a mapping that labels each. A model is a name as on the command line,
        an object such as BKT(), or your own object with `fit` and `predict`. Copies are fitted, but
        a model from `BKT.from_params` is scored as it is.
    test: another log to test on. Give at most one of this and the next four.
    folds: the number of folds of students, or the name of the column that holds the folds.
    test_share: the share of students to hold out. The default split holds out a fifth.
    test_from: a time. Attempts from then on are tested.
    test_latest: the share of attempts to test, taking the latest.
    protocol: "gervet", "akt" or "pykt", to prepare the log and limit each prediction's history as
        that benchmark does.
    keep_leaks: whether to score copied students and answers, students on both sides of the split,
        and a model that sees its own answers. By default they are set aside, with a warning.
    seed: chooses the split, the models' starting values and the bootstrap samples.
    progress: a function that is called with a stage's name, the work done and the total.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns an `Evaluation`, with the `predictions` and tables of scores such as `scores`.
    """
    from beadtrace.evaluation import protocols, scoring, splits
    from beadtrace.models.reading import Reader

    ways = {"test": test, "folds": folds, "test_share": test_share}
    ways |= {"test_from": test_from, "test_latest": test_latest}
    if len(given := [Option(name) for name, value in ways.items() if value is not None]) > 1:
        raise InputError("Choose only one of ", given[0], " and ", given[1], ".")
    chosen, rules = scoring.models_to_fit(models, seed), protocols.protocol_named(protocol)
    folds = folds if given else rules.folds
    extras = [*scoring.columns_read(chosen), *([folds] if isinstance(folds, str) else [])]
    histories = scoring.read_for_scoring(log, Reader(reading, extras), rules)
    if test is not None:
        tested = scoring.read_for_scoring(test, Reader(reading, extras), rules)
        split = splits.other_log(histories, tested)
    elif isinstance(folds, str):
        split = splits.folds_from_column(histories, folds)
    elif folds is not None:
        split = splits.folds_of_students(histories, folds, seed)
    elif test_from is not None or test_latest is not None:
        split = splits.by_time(histories, test_from, test_latest)
    else:
        share = TEST_SHARE if test_share is None else test_share
        split = splits.share_of_students(histories, share, seed)
    return scoring.run(
        chosen, split, rules, refit=True, keep_leaks=keep_leaks, seed=seed, progress=progress
    )


@checked
def score(
    model: GivenModels,
    log: Log,
    *,
    keep_leaks: bool = False,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> Evaluation:
    """Score a fitted model on a whole log, without fitting it again.

    model: a fitted model, your own object with `predict`, or the path of a saved model or of BKT
        parameters. A list or a mapping compares several.
    log: a file, folder, URL or frame, or a list of them.
    keep_leaks: whether to score the model's own training students and their copies, copied answers,
        a split by rows, and a model that sees its own answers. By default they are set aside or
        refused.
    seed: chooses the bootstrap samples.
    progress: a function that is called with a stage's name, the work done and the total.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns an `Evaluation`, as `evaluate` does.
    """
    from beadtrace.evaluation import protocols, scoring, splits
    from beadtrace.models.reading import Reader

    chosen, rules = scoring.fitted_models(model), protocols.Protocol()
    reader = Reader(reading, scoring.columns_read(chosen), scoring.saved_reading(chosen))
    split = splits.other_log(None, scoring.read_for_scoring(log, reader, rules))
    return scoring.run(
        chosen, split, rules, refit=False, keep_leaks=keep_leaks, seed=seed, progress=progress
    )


@checked
def tutor_params(
    log: Log,
    *,
    bkt_params: ParameterSource | None = None,
    threshold: float = MASTERY,
    share_kcs: bool = False,
    out: StrPath | None = None,
    out_format: str | None = None,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Fit BKT parameters for a tutor to run, within bounds that keep mastery sensible.

    log: a file, folder, URL or frame, or a list of them.
    bkt_params: the tutor's present parameters, to compare with. KCs with little data keep them.
    threshold: the P(known) at which the tutor grants mastery.
    share_kcs: whether a KC's name means one skill in every workspace.
    out, out_format: a file to write, and one of the formats of `BKT.export_params`.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns a table of each KC's parameters, the right answers in a row that master it and, given
    `bkt_params`, the change in each parameter.
    """
    from beadtrace.models.bkt import BKT, for_tutor
    from beadtrace.models.reading import Reader

    present = None if bkt_params is None else BKT.from_params(bkt_params)
    with output_files(out, inputs=[log, reading, bkt_params]):
        histories = Reader(reading).histories(log)
        table = for_tutor.tutor_params(histories, present, threshold, share_kcs)
        if out is not None:
            for_tutor.write_tutor_params(table, out, out_format, bkt_params)
    return table


@checked
def refine(
    log: LogSource,
    factors: str | Sequence[str] = (),
    *,
    unnamed: bool = False,
    validate: bool = True,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Any,  # ReadOptions, whose `factors` is named above.
) -> Refinement:
    """Search for splits, merges and other edits to the KC model that predict students better.

    log: a file, folder, URL or frame, or a list of them.
    factors: columns or other KC models that describe steps, by which a KC may be split.
    unnamed: whether to make splits that only the answers suggest, and that nothing in the log
        names.
    validate: whether to repeat the search on some students and score it on the others.
    seed: chooses those students.
    progress: a function that is called with a stage's name, the work done and the total.
    reading: how to read the log; see `read`. With `content`, the steps' text suggests edits too,
        and names the new KCs.

    Returns a `Refinement`, with the `changes`, the relabelled `attempts` and a `write` method.
    """
    from dataclasses import replace

    from beadtrace.auditing.edits.editor import content_table
    from beadtrace.auditing.edits.refining import refine

    factors = [factors] if isinstance(factors, str) else list(dict.fromkeys(factors))
    attempts = logs.read(log, factors=factors, **reading)
    options = {"unnamed": unnamed, "validate": validate}
    content = content_table(reading.get("content"))
    found = refine(attempts, factors, content, **options, seed=seed, progress=progress)
    return replace(found, inputs=[log, reading])


@checked
def suggest_tags(content: StrPath | pl.DataFrame) -> pl.DataFrame:
    """Suggest a KC for each step that has none, from text alone. It needs no answers.

    content: a table of steps with `text` (or `embedding`) and `kc`, or OATutor's content folder.

    Returns a table of `workspace`, `problem`, `step`, the `kc` of that workspace whose steps read
    most like the step, and their cosine `similarity`. A step that resembles no KC has no row.
    """
    from beadtrace.auditing.edits.editor import content_table
    from beadtrace.auditing.edits.text import suggest_tags

    return suggest_tags(content_table(content), None)


@checked
def try_edit(
    log: LogSource,
    edit: Edit | Sequence[Edit] | TableSource,
    *,
    workspace: str | None = None,
    **reading: Unpack[ReadOptions],
) -> TriedEdit:
    """Test whether your own change to the KC model predicts held-out students better.

    log: a file, folder, URL or frame, or a list of them.
    edit: an `Edit`, a list of them, or a patch or KC model as a file or frame.
    workspace: the workspace to change, where the edit could apply to several.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns a `TriedEdit`, with the `verdict`, the learning curves `before` and `after`, and the
    `patch`.
    """
    from beadtrace.auditing.edits.trying import try_edit

    return try_edit(logs.read(log, **reading), edit, workspace)


@checked
def rank_kc_models(
    log: LogSource,
    models: Sequence[str] | None = None,
    *,
    progress: Progress = silent,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Rank a log's alternative KC models by how well they predict held-out students.

    log: a file, folder, URL or frame, or a list of them.
    models: names of the log's KC models or of its columns. By default, all its KC models.
    progress: a function that is called with a stage's name, the work done and the total.
    reading: how to read the log, such as `format`, `kc_model` and `columns`. See `read`.

    Returns a table of the KC models, best first, with each one's `log_loss`, and how far `behind`
    the best it is in nats, with a 95% interval.
    """
    from beadtrace.auditing.edits.trying import rank_kc_models

    names = logs.read_with_summary(log, **reading)[1].kc_models if models is None else models
    names = list(dict.fromkeys([names] if isinstance(names, str) else names))
    return rank_kc_models(logs.read(log, **reading | {"factors": names}), names, progress)
