"""The commands that say whether a change worked: compare-audits, compare, power and study."""

from pathlib import Path
from typing import Annotated, Any

import typer

import beadtrace
from beadtrace.auditing.trials import sample_size
from beadtrace.cli import output
from beadtrace.cli.options import AsJson, InARow, MaxProblems, Seed, Threshold, flag
from beadtrace.cli.reading import Logs, ReadOptions, read_log
from beadtrace.errors import InputError

_MOST_ROWS = 20


def compare_audits(
    before: Annotated[Path, typer.Argument(help="The earlier audit's folder.")],
    after: Annotated[Path, typer.Argument(help="The later audit's folder.")],
    out: Annotated[Path | None, flag("A folder for a page and both tables.", "DIR")] = None,
    as_json: AsJson = False,
) -> None:
    """Say what changed between two audits.

    Each finding is fixed, new or persisting, and each workspace's metrics are compared. It prints
    the first rows of both tables, and --out writes them all.

    Example: beadtrace compare-audits autumn spring --out changes
    """
    changes = beadtrace.compare_audits(before, after)
    page = changes.write(out) if out else None
    output.print_note(*changes.caveats)

    if as_json:
        rows = {"metrics": changes.metrics, "findings": changes.findings}
        output.print_json({"counts": changes.counts, "caveats": changes.caveats, **rows})
        return
    metrics = changes.metrics.drop("students_before", "students_after").head(_MOST_ROWS)
    output.print_table(
        metrics, f"The {metrics.height} clearest of {changes.metrics.height:,} changes"
    )
    counts = ", ".join(f"{count:,} {status}" for status, count in changes.counts.items())
    findings = changes.findings.drop("evidence", "action", "key", "cause")
    first_of_each = findings.group_by("status", maintain_order=True).head(_MOST_ROWS // 2)
    output.print_table(first_of_each, f"Findings: {counts}")
    print(f"Page: {page.resolve()}" if page else "Give --out for a page with every row.")


def compare(
    reading: ReadOptions,
    before: Annotated[str, typer.Argument(help="The log before the change, or of both arms.")],
    after: Annotated[str | None, typer.Argument(help="The log after the change.")] = None,
    roster: Annotated[str | None, flag("Who was assigned to which arm.", "FILE")] = None,
    outcome: Annotated[str | None, flag("A roster column, posttest or a measure.", "NAME")] = None,
    covariate: Annotated[
        list[str] | None, flag("A roster column, or pretest, to adjust for. Repeatable.", "NAME")
    ] = None,
    arm: Annotated[str | None, flag("The column of arms, in the log or roster.", "NAME")] = None,
    control: Annotated[str | None, flag("The arm to compare the others with.", "ARM")] = None,
    classes: Annotated[
        str | None, flag("The column of classes. Usual names are found.", "NAME", "--class")
    ] = None,
    out: Annotated[str | None, flag("A folder for the table and a report.", "DIR")] = None,
    threshold: Threshold = None,
    max_problems: MaxProblems = None,
    in_a_row: InARow = None,
    gap: Annotated[bool, flag("Train DKT and BKT to compare their gap.")] = True,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Compare the arms of a trial, to see if a change worked.

    It prints a table for each measure, with the differences and their 95% intervals.

    Example: beadtrace compare log.csv --roster roster.csv --outcome posttest --out trial

    Or two logs: beadtrace compare autumn.csv spring.csv --class classroom
    """
    import polars as pl

    from beadtrace.evaluation.arms import with_trial_columns

    reading = with_trial_columns(reading, arm, classes, roster is not None)
    logs = [read_log([log], **reading) for log in (before, after) if log]
    trial: dict[str, Any] = {"arm": arm, "control": control, "classes": classes, "roster": roster}
    trial |= {"outcome": outcome, "covariate": covariate, "gap": gap, "seed": seed}
    trial |= {"threshold": threshold, "max_problems": max_problems, "in_a_row": in_a_row}
    with output.progress_bars() as progress:
        table = beadtrace.compare(*logs, **trial, out=out, progress=progress)
    if as_json:
        output.print_json({"comparisons": table})
        return
    # The primary outcome comes last, where it stays on the screen.
    shown = table.drop_nulls("difference").sort(pl.col("kind") == "primary", maintain_order=True)
    students = pl.format("{} / {}", "before_students", "after_students").alias("students")
    columns = "workspace", students, "before", "after", "difference", "low", "high", "verdict"
    for names, rows in shown.group_by("measure", "kind", "^.*_arm$", maintain_order=True):
        title = "{} ({}). Before: {}. After: {}. 95% intervals.".format(*names)
        output.print_table(rows.select(columns), title)
    notes = table.with_columns(pl.col("note").str.split("\n")).explode("note")
    on_every_row = pl.when(pl.len().over("note") == table.height).then(pl.lit("Note"))
    output.print_workspace_notes(notes.with_columns(workspace=on_every_row.otherwise("workspace")))
    print(f"Report: {Path(out, 'trial.html')}" if out else "Give --out for a report.")


def power(
    reading: ReadOptions,
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LOG...]", help="Today's log, to take the baselines from."),
    ] = None,
    reduction: Annotated[float | None, flag("With a log: the share to cut a measure by.")] = None,
    baseline: Annotated[float | None, flag("With no log: the present rate or mean.")] = None,
    target: Annotated[float | None, flag("The rate or mean that the change should reach.")] = None,
    sd: Annotated[float | None, flag("For means: the standard deviation among students.")] = None,
    alpha: Annotated[float, flag("The two-sided level of the test.")] = sample_size.ALPHA,
    power: Annotated[float, flag("The chance of detecting the change.")] = sample_size.POWER,
    class_size: Annotated[int, flag("Students a class, if whole classes are assigned.")] = 1,
    icc: Annotated[float | None, flag("The correlation between classmates.")] = None,
    completion: Annotated[float, flag("The share of students who will give a result.")] = 1.0,
    threshold: Threshold = None,
    max_problems: MaxProblems = None,
    in_a_row: InARow = None,
    as_json: AsJson = False,
) -> None:
    """Give the number of students that a two-arm trial needs.

    Given a log, it takes the baselines from there and prints a table by workspace.

    Example: beadtrace power --baseline 0.2 --target 0.1

    Or from a log: beadtrace power export.txt --reduction 0.25
    """
    trial: dict[str, Any] = {"alpha": alpha, "power": power, "class_size": class_size, "icc": icc}
    if logs and reduction is not None and (baseline, target, sd, completion) == (*[None] * 3, 1):
        trial |= {"threshold": threshold, "max_problems": max_problems, "in_a_row": in_a_row}
        plan = beadtrace.plan_trial(read_log(logs, **reading), reduction, **trial)
        if as_json:
            output.print_json({"plans": plan})
            return
        title = f"Students to enrol, for {power:.0%} power at the {100 * alpha:g}% level"
        output.print_table(plan.drop("note", *["classes_per_arm"] * (icc is None)), title)
        output.print_workspace_notes(plan)
        return
    if logs or reduction is not None or baseline is None or target is None:
        raise InputError("Give a log and --reduction, or else --baseline and --target; not both.")

    size = sample_size.power(baseline, target, sd=sd, completion=completion, **trial)
    if as_json:
        output.print_json(size._asdict())
        return
    classes = f" ({size.classes_per_arm:,} classes)" if size.classes_per_arm else ""
    print(
        f"{size.per_arm:,} students an arm{classes}, {size.total:,} in all, give {power:.0%} power "
        f"to tell {target:g} from {baseline:g} at the {100 * alpha:g}% level."
    )


def study(
    logs: Logs,
    reading: ReadOptions,
    out: Annotated[Path, flag("Folder for study.html and study.json.", "DIR")],
    ratings: Annotated[
        Path | None,
        flag(
            metavar="FILE",
            help="Teachers' ratings: student, kc, rating, estimate. "
            "By default NAME-ratings.csv, where it lies beside the log NAME.",
        ),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Analyse a classroom study.

    It finds the shape of learning, a trial's result, and where the model fails. It prints a
    short answer to each question, and writes the report to --out.

    Example: beadtrace study class.parquet --out study
    """
    from beadtrace.study import analysis
    from beadtrace.study.answers import answers
    from beadtrace.study.page import output_folder, write
    from beadtrace.study.ratings import ratings_path

    beside = [path for path in map(ratings_path, logs) if path.is_file()]
    folder = output_folder(out, [logs, reading, ratings, beside])
    folder.check()
    attempts = read_log(logs, **(reading | {"extras": analysis.EXTRAS}))
    rated = [ratings] if ratings else beside
    with output.progress_bars() as progress:
        found = analysis.study(attempts, rated, seed=seed, progress=progress)
    page = write(found, folder)
    if as_json:
        output.print_json(found.figures())
    else:
        for answer in answers(found).values():
            print(f"{answer.question}\n  {answer.text}")
    output.print_note(f"Report{' on simulated students' if found.simulated else ''}: {page}")
