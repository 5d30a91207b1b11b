"""`beadtrace compare` and `beadtrace power`."""

from typing import Annotated, Any

import typer

from beadtrace.cli.notes import print_workspace_notes
from beadtrace.cli.output import AsJson, Seed, print_json, print_table, progress_bars
from beadtrace.cli.reading import Columns, Format, KcModel, read_logs
from beadtrace.errors import InputError

app = typer.Typer()

_Threshold = Annotated[
    float, typer.Option(help="P(known) for mastery, where the log has no status.")
]
_MaxProblems = Annotated[int | None, typer.Option(min=1, help="The problem cap.")]


@app.command()
def compare(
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
        typer.Option("--class", metavar="NAME", help="The column of classes. [default: class]"),
    ] = None,
    threshold: _Threshold = 0.95,
    max_problems: _MaxProblems = None,
    gap: Annotated[bool, typer.Option(help="Train DKT and BKT to compare their gap.")] = True,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say whether a redesign changed failures, attempts to mastery, errors or the DKT-BKT gap.

    Example: beadtrace compare autumn.csv spring.csv --class classroom
    """
    from beadtrace.auditing.trials import comparison
    from beadtrace.evaluation import arms

    wanted = arms.columns_wanted(after is not None, arm, classes)
    logs = [read_logs([log], format, kc_model, column, **wanted) for log in (before, after) if log]
    with progress_bars() as progress:
        table = comparison.compare(
            *logs,
            arm=arm,
            control=control,
            classes=classes,
            threshold=threshold,
            max_problems=max_problems,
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
def power(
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
    alpha: Annotated[float, typer.Option(help="The two-sided level of the test.")] = 0.05,
    power: Annotated[float, typer.Option(help="The chance of detecting the change.")] = 0.8,
    class_size: Annotated[
        int, typer.Option(help="Students a class, where whole classes are assigned.")
    ] = 1,
    icc: Annotated[float | None, typer.Option(help="The correlation between classmates.")] = None,
    completion: Annotated[
        float, typer.Option(help="The share of students who will give a result.")
    ] = 1.0,
    threshold: _Threshold = 0.95,
    max_problems: _MaxProblems = None,
    format: Format = None,
    kc_model: KcModel = None,
    column: Columns = None,
    as_json: AsJson = False,
) -> None:
    """Give the number of students that a two-arm trial needs.

    Example: beadtrace power --baseline 0.2 --target 0.1

    Or from a log: beadtrace power export.txt --reduction 0.25
    """
    trial: dict[str, Any] = {"alpha": alpha, "power": power, "class_size": class_size, "icc": icc}
    if logs and reduction is not None and (baseline, target, sd, completion) == (*[None] * 3, 1):
        from beadtrace.auditing.trials.plan import plan_trial

        attempts = read_logs(logs, format, kc_model, column)
        plan = plan_trial(
            attempts, reduction, threshold=threshold, max_problems=max_problems, **trial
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

    from beadtrace.auditing.trials import sample_size

    size = sample_size.power(baseline, target, sd=sd, completion=completion, **trial)
    if as_json:
        print_json(size._asdict())
        return
    classes = f" ({size.classes_per_arm:,} classes)" if size.classes_per_arm else ""
    print(
        f"{size.per_arm:,} students an arm{classes}, {size.total:,} in all, give {power:.0%} power "
        f"to tell {target:g} from {baseline:g} at the {100 * alpha:g}% level."
    )
