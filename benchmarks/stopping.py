"""How often a tutor's stopping rule is named, and how true the rates and their intervals are.

python -m benchmarks.stopping rules [WORKSPACES_A_KIND]
python -m benchmarks.stopping coverage [LOGS_A_SIZE [SIZE...]]
python -m benchmarks.stopping mixtures [LOGS_A_CASE [FIRST_SEED]]
python -m benchmarks.stopping real FOLDER_OF_REAL_LOGS
python -m benchmarks.stopping prompts FOLDER_OF_REAL_LOGS
python -m benchmarks.stopping seconds LOG...
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import beadtrace as bt
from beadtrace.auditing.evidence.fitted import fit_log, fit_workspace, usual_rule
from beadtrace.auditing.evidence.rates import stopping_figures
from beadtrace.auditing.settings import Settings
from beadtrace.auditing.stopping.inference import infer_rule
from beadtrace.auditing.stopping.roles import recognised_prompts, with_roles
from beadtrace.auditing.stopping.rule import RuleKind
from beadtrace.models.histories import Histories
from benchmarks.simulated_tutors import TutorDesign, simulate_tutor

KINDS = ("in a row", "in a row, tail", "in a row, cap", "BKT", "BKT, cap", "worksheet")


def draw_design(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    rule = {"i": RuleKind.IN_A_ROW, "B": RuleKind.BKT, "w": RuleKind.FIXED_LENGTH}[kind[0]]
    kcs = int(rng.choice([1, 1, 3] if rule is RuleKind.IN_A_ROW else [1, 2, 4, 6]))
    steps = int(rng.integers(1, kcs + 1))
    capped = kind.endswith("cap") or rule is RuleKind.FIXED_LENGTH
    return TutorDesign(
        kind=rule,
        students=int(rng.integers(200, 600)),
        kcs=kcs,
        steps=steps,
        in_a_row=int(rng.integers(2, 6)),
        threshold=float(rng.choice([0.85, 0.9, 0.95, 0.95, 0.98])),
        keeps_mastery=bool(rng.random() < 0.3),
        max_problems=int(rng.uniform(8, 16) * (kcs / steps) ** 0.8 + kcs) if capped else None,
        tail=int(rng.integers(2, 7)) if kind.endswith("tail") else 0,
        quitting=float(rng.choice([0, 0.003, 0.01, 0.02])),
        stragglers=float(rng.choice([0, 0.02, 0.05])),
        seed=int(rng.integers(2**31)),
    )


def judged(log):
    return stopping_figures(fit_workspace(Histories(log)))


def trial(kind, seed):
    design = draw_design(kind, seed)
    run = simulate_tutor(design)
    hidden = ["status", *(["problem", "step"] if seed % 2 else [])]
    log = bt.read(run.log.drop(hidden))
    found = judged(log)
    row = {
        "kind": kind,
        "seed": seed,
        "named": found["rule"] == design.kind
        and found["in_a_row"] == (design.in_a_row if design.kind is RuleKind.IN_A_ROW else None),
        "cap_right": found["max_problems"] == design.max_problems,
        "has_rate": "failure_rate" in found,
    }
    # One student's last row is removed, and another's repeated.
    last = log.filter(pl.col("order") == pl.max("order").over("student")).sample(2, seed=seed)
    fewer = log.join(last.head(1), on=["student", "order"], how="anti")
    more = pl.concat([log, last.tail(1).with_columns(pl.col("order") + 1)])
    others = [judged(fewer), judged(more)]
    for name, truth, among in (
        ("failure", run.failure_rate, found.get("completions")),
        ("quit", run.quit_rate, design.students),
    ):
        if (rate := found.get(f"{name}_rate")) is not None:
            moved = max(abs(each.get(f"{name}_rate", np.inf) - rate) for each in others)
            row[f"{name}_error"] = abs(rate - truth)
            row[f"{name}_moved"] = round(moved * (among - 1), 6)  # In students' shares.
    return row


def rules(count=20):
    rows = pl.DataFrame([trial(kind, seed) for kind in KINDS for seed in range(int(count))])
    errors, moved = pl.col("^.*_error$"), pl.max_horizontal("^.*_moved$")
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_width_chars=160):
        print(
            rows.group_by("kind", maintain_order=True).agg(
                pl.col("named", "cap_right", "has_rate").mean(),
                errors.mean(),
                errors.max().name.prefix("worst_"),
                steady=(moved <= 1).mean(),
                most_moved=moved.max(),
            )
        )
    return rows


def coverage(count=150, *sizes):
    """The truth is the tutor's rate over 20,000 students."""
    rows = []
    for seed in range(10):
        design = draw_design(("in a row, cap", "BKT, cap", "BKT, cap", "BKT")[seed % 4], seed)
        run = simulate_tutor(replace(design, students=20_000))
        truth = {"failure": run.failure_rate, "quit": run.quit_rate}
        for students in map(int, sizes or (25, 50, 100, 400)):
            for draw in range(int(count) // 10):
                log = simulate_tutor(replace(design, students=students), draw + 1).log
                found = judged(bt.read(log.drop("status")))
                ranked = {
                    "failure": found["failure_status"] in ("measured", "no_cap"),
                    "quit": "quit_rate" in found,
                }
                for name in filter(ranked.get, ranked):
                    low, high = found[f"{name}_low"], found[f"{name}_high"]
                    rows.append((name, students, low <= truth[name] <= high))
    table = pl.DataFrame(rows, ["rate", "students", "covered"], orient="row")
    print(
        table.group_by("rate", "students")
        .agg(pl.mean("covered"), pl.len())
        .sort("rate", "students")
    )


def mixed_run(designs, students, draw):
    """Simulate one workspace whose students are shared among some tutors, as (design, share)."""
    runs = [
        simulate_tutor(replace(design, students=round(students * share)), draw + 1000 * arm)
        for arm, (design, share) in enumerate(designs)
    ]
    logs = [run.log.with_columns(pl.col("student") + f"-{arm}") for arm, run in enumerate(runs)]
    return replace(runs[0], log=pl.concat(logs))


def mixtures(count=120, first_seed=0):
    """Two rules in one workspace, and no quitting. Intervals aim at the rate of 20,000 students."""
    rows = []
    for case in (
        "two streaks",
        "two streaks, no quitting",
        "no quitting",
        "streak and BKT",
        "two thresholds",
    ):
        for seed in range(int(first_seed), int(first_seed) + int(count) // 4):
            rng = np.random.default_rng([seed, len(case)])
            kinds = (
                KINDS[3:5]
                if case == "two thresholds"
                else KINDS[:5]
                if case == "no quitting"
                else KINDS[:3]
            )
            first = draw_design(kinds[seed % len(kinds)], seed)
            first = replace(
                first, quitting=0 if "no quitting" in case else rng.choice([0.005, 0.01, 0.02])
            )
            other = {
                "no quitting": {},
                "streak and BKT": {"kind": RuleKind.BKT},
                "two thresholds": {"threshold": 0.8 if first.threshold > 0.9 else 0.98},
            }.get(case, {"in_a_row": rng.choice([n for n in range(2, 6) if n != first.in_a_row])})
            share = rng.uniform(0.25, 0.75)
            designs = [(first, share), (replace(first, **other), 1 - share)]
            everyone = mixed_run(designs, 20_000, 0)
            for draw, students in enumerate((100, 200, 400, 1000), 1):
                run = mixed_run(designs, students, draw)
                found = judged(bt.read(run.log.drop("status")))
                for name in ("failure", "quit"):
                    row = {"case": case, "seed": seed, "students": students, "rate": name}
                    if (rate := found.get(f"{name}_rate")) is not None:
                        truth = getattr(everyone, f"{name}_rate")
                        row["bias"] = rate - getattr(run, f"{name}_rate")
                        row["width"] = found[f"{name}_high"] - found[f"{name}_low"]
                        row["covered"] = found[f"{name}_low"] <= truth <= found[f"{name}_high"]
                    rows.append(row)
    table, error = pl.DataFrame(rows, infer_schema_length=None), pl.col("bias").abs()
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_width_chars=160):
        print(
            table.group_by("case", "rate", maintain_order=True).agg(
                has_rate=error.is_not_null().mean(),
                bias=pl.mean("bias"),
                mean_error=error.mean(),
                worst_error=error.max(),
                within_3_points=(error <= 0.03).mean(),
                covered=pl.mean("covered"),
                width=pl.mean("width"),
            )
        )
    return table


def figures(log):
    workspaces = fit_log(log.drop("status", strict=False), Settings())
    rows = [{"workspace": each.name} | stopping_figures(each) for each in workspaces]
    return pl.DataFrame(rows, infer_schema_length=None)


def real(folder):
    pl.Config(tbl_rows=-1, float_precision=3)
    log = bt.read(Path(folder, "skill_builders.csv.gz"))
    students = log.unique(["workspace", "student"])
    logged = students.group_by("workspace").agg(logged=(pl.col("status") != "mastered").mean())
    lost = 1 - (1 - pl.col("failure_rate")) * (1 - pl.col("quit_rate"))
    table = figures(log).join(logged, "workspace").with_columns(fail_or_quit=lost)
    print(table.select("workspace", "in_a_row", "max_problems", "logged", "fail_or_quit"))
    table = figures(bt.read(Path(folder, "assist15_test.csv.gz")))
    print(
        table.group_by(large=pl.col("students") >= 100).agg(
            pl.len(), three=pl.col("in_a_row").eq(3).sum()
        )
    )
    table = figures(bt.read(Path(folder, "cta1.csv.gz")))
    print(
        table.select(
            "workspace",
            "rule",
            "max_problems",
            "^failure_(rate|low|high)$",
            "quit_rate",
            "quit_low",
        )
    )


# Each prompt's answers, with the mark that the tutor gives them.
BUTTONS = {"I am ready": True}, {"Continue": False}
RATINGS = (
    {"Not at all": False, "A little": False, "Fairly sure": True, "Very sure": True},
    {"Easier": False, "Harder": True},
    {"1": False, "2": False, "3": False, "4": True, "5": True},
)


def with_prompts(log, seed=0):
    """Plant up to three prompts before each set's problems, and some between and after them.

    The real problems get names at random. Ratings correlate about 0.15 with a student's accuracy.
    """
    rng, parts = np.random.default_rng(seed), []
    for _, own in sorted(log.partition_by("workspace", as_dict=True).items()):
        names = pl.Series(rng.integers(60, size=len(own))).cast(pl.String)
        own = own.with_columns(problem=names, order=pl.col("order").rank().over("student"))
        students = (
            own.group_by("workspace", "student")
            .agg(pl.first("kcs"), done=pl.len(), accuracy=pl.mean("correct"))
            .sort("student")
        )
        places = [
            *-np.arange(rng.integers(1, 4)),
            *rng.choice([1.5, 2.5], 1),
            *range(999, 999 + rng.integers(1, 3)),
        ]
        for number, place in enumerate(places):
            marks = (*BUTTONS, *RATINGS)[rng.integers(5)]
            met = students.filter(pl.col("done") > (place if place < 999 else 0))
            accuracy = (met["accuracy"] - met["accuracy"].mean()) / met["accuracy"].std()
            leaning = (0.15 * accuracy + rng.standard_normal(len(met))).rank("ordinal") - 1
            answers = pl.Series(list(marks)).gather(leaning * len(marks) // len(met))
            parts.append(
                met.drop("done", "accuracy").with_columns(
                    problem=pl.lit(f"prompt {number}"),
                    order=float(place),
                    answer=answers,
                    correct=answers.replace_strict(marks),
                )
            )
        parts.append(own)
    planted = pl.concat(parts, how="diagonal_relaxed").sort("workspace", "student", "order")
    return planted.with_columns(order=pl.int_range(pl.len())).select(
        *log.columns, "problem", "answer"
    )


def steps_set_aside(log):
    marked = (with_roles(Histories(each)) for each in log.partition_by("workspace"))
    return {
        (each.attempts["workspace"][0], problem)
        for each in marked
        for problem in each.column("problem").filter(recognised_prompts(each))
    }


def prompts(folder):
    """The prompts of four ASSISTments experiments, and prompts planted in ASSISTments 2015."""
    pl.Config(tbl_rows=-1, float_precision=3)
    log = bt.read(Path(folder, "experiments.csv.gz"))
    print(sorted(steps_set_aside(log)), "of", log.n_unique(["workspace", "problem"]), "steps")
    roster = pl.read_csv(Path(folder, "experiments_roster.csv.gz"), infer_schema_length=None)
    unfinished = 1 - pl.col("finished")
    shares = roster.group_by("workspace").agg(
        everyone=unfinished.mean(),
        assigned=unfinished.filter(pl.col("arm") != "Not Assigned").mean(),
    )
    lost = 1 - (1 - pl.col("failure_rate")) * (1 - pl.col("quit_rate"))
    print(figures(log).select("workspace", fail_or_quit=lost).join(shares, "workspace"))

    log = bt.read(Path(folder, "assist15_test.csv.gz"))
    log = log.filter(pl.col("student").n_unique().over("workspace") >= 100)
    planted, before = with_prompts(log), figures(log)
    steps = set(planted.select("workspace", "problem").unique().rows())
    truth = {step for step in steps if step[1].startswith("prompt")}
    for logged, hidden in (
        ("names and answers", []),
        ("names", ["answer"]),
        ("neither", ["answer", "problem"]),
    ):
        found = figures(planted.drop(hidden))
        aside = set() if "problem" in hidden else steps_set_aside(planted.drop(hidden))
        print(
            f"With {logged}: three in a row in {found['in_a_row'].eq(3).sum()} of {len(found)}; "
            f"{len(aside & truth)} of {len(truth)} prompts and {len(aside - truth)} of "
            f"{len(steps - truth)} problems set aside; {found['quit_rate'].count()} quit rates, "
            f"off by {(found['quit_rate'] - before['quit_rate']).abs().mean():.3f} on average"
        )


def seconds(*paths):
    """The CPU time that roles and inference take a workspace, as the least of three runs."""
    for path in paths:
        parts = {part["workspace"][0]: part for part in bt.read(path).partition_by("workspace")}
        usual, runs = usual_rule({name: len(part) for name, part in parts.items()}, parts.get), []
        fitted = [(each := Histories(part), bt.BKT().fit(each)) for part in parts.values()]
        for _ in range(3):
            start = time.process_time()
            for histories, bkt in fitted:
                with_roles(histories)
                infer_rule(histories, Settings().helped_by(usual, len(histories)), None, bkt)
            runs.append(time.process_time() - start)
        print(f"{Path(path).name}: {1000 * min(runs) / len(parts):.1f} ms a workspace")


if __name__ == "__main__":
    parts = rules, coverage, mixtures, real, prompts, seconds
    {part.__name__: part for part in parts}[sys.argv[1]](*sys.argv[2:])
