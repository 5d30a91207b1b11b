"""`beadtrace compare` and `beadtrace power`."""

from typing import Annotated, Any

import typer

from beadtrace.auditing.trials import sample_size
from beadtrace.cli.notes import print_workspace_notes
from beadtrace.cli.output import AsJson, Seed, print_json, print_table, progress_bars
from beadtrace.cli.reading import ReadOptions, read_log, reads_logs
from beadtrace.cli.stopping import InARow, MaxProblems, Threshold
from beadtrace.errors import InputError

app = typer.Typer()


@app.command()
@reads_logs
def compare(
    reading: ReadOptions,
    before: Annotated[str, typer.Argument(help="The log before the change, or of both arms.")],
    after: Annotated[str | None, typer.Argument(help="The log after the change.")] = None,
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="With one log: the column of arms.")
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="ARM", help="The arm that counts as before.")
    ] = None,
    classes: Annotated[
        str | None,
        typer.Option(
            "--class", metavar="NAME", help="The column of classes. Usual names are found."
        ),
    ] = None,
    threshold: Threshold = None,
    max_problems: MaxProblems = None,
    in_a_row: InARow = None,
    gap: Annotated[bool, typer.Option(help="Train DKT and BKT to compare their gap.")] = True,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say whether a redesign changed failing, quitting, practice, errors or the DKT-BKT gap.

    Example: beadtrace compare autumn.csv spring.csv --class classroom
    """
    import beadtrace
    from beadtrace.evaluation.arms import columns_wanted

    reading |= columns_wanted(after is not None, arm, classes)
    logs = [read_log([log], **reading) for log in (before, after) if log]
    with progress_bars() as progress:
        table = beadtrace.compare(
            *logs,
            arm=arm,
            control=control,
            classes=classes,
            threshold=threshold,
            max_problems=max_problems,
            in_a_row=in_a_row,
            gap=gap,
            seed=seed,
            progress=progress,
        )
    if as_json:
        print_json({"comparisons": table.to_dicts()})
        return
    title = f"Before: {table['before_arm'][0]}. After: {table['after_arm'][0]}. 95% intervals."
    print_table(table.drop_nulls("measure").drop("^.*_(arm|students)$", "note"), title)
    print_workspace_notes(table)


@app.command()
@reads_logs
def power(
    reading: ReadOptions,
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LOG...]", help="Today's log, to take the baselines from."),
    ] = None,
    reduction: Annotated[
        float | None,
        typer.Option(help="With a log: the share by which the redesign should cut each measure."),
    ] = None,
    baseline: Annotated[
        float | None, typer.Option(help="With no log: the present rate, such as 0.2, or mean.")
    ] = None,
    target: Annotated[
        float | None, typer.Option(help="The rate or mean that the redesign should reach.")
    ] = None,
    sd: Annotated[
        float | None, typer.Option(help="For means: the standard deviation among students.")
    ] = None,
    alpha: Annotated[
        float, typer.Option(help="The two-sided level of the test.")
    ] = sample_size.ALPHA,
    power: Annotated[
        float, typer.Option(help="The chance of detecting the change.")
    ] = sample_size.POWER,
    class_size: Annotated[
        int, typer.Option(help="Students a class, where whole classes are assigned.")
    ] = 1,
    icc: Annotated[float | None, typer.Option(help="The correlation between classmates.")] = None,
    completion: Annotated[
        float, typer.Option(help="The share of students who will give a result.")
    ] = 1.0,
    threshold: Threshold = None,
    max_problems: MaxProblems = None,
    in_a_row: InARow = None,
    as_json: AsJson = False,
) -> None:
    """Give the number of students that a two-arm trial needs.

    Example: beadtrace power --baseline 0.2 --target 0.1

    Or from a log: beadtrace power export.txt --reduction 0.25
    """
    trial: dict[str, Any] = {"alpha": alpha, "power": power, "class_size": class_size, "icc": icc}
    if logs and reduction is not None and (baseline, target, sd, completion) == (*[None] * 3, 1):
        import beadtrace

        plan = beadtrace.plan_trial(
            read_log(logs, **reading),
            reduction,
            threshold=threshold,
            max_problems=max_problems,
            in_a_row=in_a_row,
            **trial,
        )
        if as_json:
            print_json({"plans": plan.to_dicts()})
            return
        title = f"Students to enrol, for {power:.0%} power at the {100 * alpha:g}% level"
        print_table(plan.drop("note", *["classes_per_arm"] * (icc is None)), title)
        print_workspace_notes(plan)
        return
    if logs or reduction is not None or baseline is None or target is None:
        raise InputError(
            "Give a log and --reduction; or else --baseline and --target, "
            "with --sd and --completion where they apply."
        )

    size = sample_size.power(baseline, target, sd=sd, completion=completion, **trial)
    if as_json:
        print_json(size._asdict())
        return
    classes = f" ({size.classes_per_arm:,} classes)" if size.classes_per_arm else ""
    print(
        f"{size.per_arm:,} students an arm{classes}, {size.total:,} in all, give {power:.0%} power "
        f"to tell {target:g} from {baseline:g} at the {100 * alpha:g}% level."
    )
