"""`refine` on real logs and content, and on simulated workspaces whose true KCs are known.

python -m benchmarks.refine [PART ...], of geometry, nested, later, text, planted, healthy, ordered,
many, search and verdicts
"""

import json
import os
import sys
import tempfile
import time
import warnings
from collections import Counter
from itertools import cycle, product

import numpy as np
import polars as pl
from scipy.special import expit, logit
from sklearn.metrics import root_mean_squared_error as rmse

import beadtrace as bt
from beadtrace.auditing.edits.held_out import Scorer
from beadtrace.auditing.edits.parts import StepFacts
from beadtrace.auditing.edits.search import Search
from beadtrace.auditing.evidence.answers import Answers
from beadtrace.auditing.simulation import Design, simulate_workspace
from beadtrace.evaluation.intervals import mean_interval
from beadtrace.evaluation.metrics import auc
from beadtrace.evaluation.splits import fold_numbers
from beadtrace.logs import apply_kc_mapping
from beadtrace.models.base import log_probabilities
from beadtrace.models.histories import Histories
from benchmarks import real_findings_logs
from benchmarks.measure import REAL_LOGS, best_of, run_command, show

GEOMETRY = REAL_LOGS / "ds76_step.txt.gz"
FACTORS = ["Textbook", "Decompose", "DecompArithDiam"]
BEST_IN_FILE = "hLFASearchModel1-renamed"


def geometry():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        command = [sys.executable, "-m", "beadtrace", "refine", GEOMETRY, "--kc-model", "Original"]
        command += [f"--factor={name}" for name in FACTORS]
        for state in ("cold", "warm"):
            seconds, memory, output = run_command(*command, "--out", folder, "--json")
            print(f"{state}: {seconds:.1f} s, {memory:.2f} GiB")
        del os.environ["NUMBA_CACHE_DIR"]
    figures = json.loads(output)
    print("before", figures["before"], "\nafter ", figures["after"])
    print("on unseen students:", figures["workspaces"][0])
    for change in figures["changes"]:
        print(f"  {change['held_out_gain']:6.1f}  {change['change']} ({change['basis']})")


def nested():
    """The whole search is repeated without each fold of students, then scored on that fold."""
    log = bt.read(GEOMETRY, kc_model="Original", factors=FACTORS)
    best = bt.read(GEOMETRY, kc_model=BEST_IN_FILE)
    print("BIC with no factors:", round(bt.refine(log, validate=False).after["bic"], 1))
    models = {
        "Original": lambda train: log,
        BEST_IN_FILE: lambda train: best,
        "refine": lambda train: remapped(log, train),
    }
    student, correct = log["student"].rank("dense").to_numpy() - 1, log["correct"].to_numpy()
    folds, seeds = 10, (3, 4)
    losses = {}
    for name, labelled in models.items():
        shuffles = [fold_numbers(student.max() + 1, folds, seed)[student] for seed in seeds]
        runs = [predictions(log, labelled, fold) for fold in shuffles]
        losses[name] = np.mean([-log_probabilities(correct, run) for run in runs], axis=0)
        scores = (np.mean([score(correct, run) for run in runs]) for score in (rmse, auc))
        show(f"{folds} folds", name, *(f"{x:.4f}" for x in (losses[name].mean(), *scores)))
    for name in ("Original", BEST_IN_FILE):
        lead = mean_interval(losses[name] - losses["refine"], student)
        print(f"log loss saved on {name}: {lead.value:.4f} ({lead.low:.4f} to {lead.high:.4f})")


def predictions(log, labelled, fold):
    p_correct = np.empty(log.height)
    for test in (fold == number for number in np.unique(fold)):
        attempts = labelled(log.filter(~test))
        afm = bt.AFM().fit(attempts.filter(~test))
        p_correct[test] = afm.predict(attempts.filter(test))["p_correct"]
    return p_correct


def remapped(log, train):
    return apply_kc_mapping(log, bt.refine(train, FACTORS, validate=False).mapping)


def later(seeds=range(3)):
    """Algebra 2005: refine on half the students, and patch the others' log, which has new steps."""
    warnings.simplefilter("ignore", bt.FitWarning)  # Many of its KCs are rare.
    log = real_findings_logs.read("algebra05")
    student, correct = log["student"].rank("dense").to_numpy() - 1, log["correct"].to_numpy()
    losses = np.empty((2, 2, len(seeds), log.height))  # By model, then before and after.
    for seed, fold in product(seeds, (0, 1)):
        test = fold_numbers(student.max() + 1, 2, seed)[student] == fold
        patched = apply_kc_mapping(log, bt.refine(log.filter(~test), validate=False).patch)
        for own, model in zip(losses, (bt.AFM, bt.BKT), strict=True):
            for loss, kcs in zip(own, (log, patched), strict=True):
                p_correct = model().fit(kcs.filter(~test)).predict(kcs.filter(test))["p_correct"]
                loss[seed, test] = -log_probabilities(correct[test], p_correct.to_numpy())
    show("Model", "Before", "After", "Saved", "From", "To", header=True)
    for name, (before, after) in zip(("AFM", "BKT"), losses.mean(axis=2), strict=True):
        saved = mean_interval(before - after, student)[:3]
        show(name, *(f"{x:.4f}" for x in (before.mean(), after.mean(), *saved)))


def planted(repeats=12):
    """Simulated: is the fault repaired, and is everything else left alone?"""
    for fault, spread in ("merged_kc", 0.1), ("duplicate_kc", 0.1), (None, 0.1), (None, 0.4):
        tally = Counter()
        for seed, strength in enumerate(np.linspace(0, 1, repeats)):
            students, named = (300, 1500)[seed % 2], seed % 4 < 2
            design = Design(
                students=students,
                fault=fault,
                strength=strength,
                step_spread=spread,
                shared_step_names=named,
                seed=seed,
            )
            simulated = simulate_workspace(design)
            truth = simulated.truth.row(0, named=True)
            changes = bt.refine(simulated.log, validate=False).changes
            wanted = {truth["kc"], truth["other_kc"]} - {None, ""}
            right = [set(old.split("~~")) == wanted for old in changes["old_kcs"]]
            tally["repaired"] += any(right)
            tally["with another change"] += not all(right)
        print(f"{fault or 'healthy'}, step spread {spread}: of {repeats}, {dict(tally)}")


def text():
    """KCs from one KC and text alone; and the authors' tags, with each fifth hidden in turn."""
    log, content = bt.read(REAL_LOGS / "cloze.csv.gz"), pl.read_csv(REAL_LOGS / "cloze_content.csv")
    sentences = content.select("problem", kcs=pl.concat_list("sentence"))
    found = bt.refine(log, content=content.drop("sentence"), validate=False)
    print("A KC for each sentence:", bt.try_edit(log, sentences).verdict)
    print(f"refine, {found.after['kcs']} KCs:", bt.try_edit(log, found.patch).verdict)
    steps = pl.read_csv(REAL_LOGS / "oatutor_content.csv.gz")
    for within in "workspace", "course":
        for hiding in "step", "problem":
            share = authors_tags_found(steps.with_columns(workspace=within), hiding)
            print(f"Within a {within}, hiding whole {hiding}s: the author's tag for {share:.1%}")


def authors_tags_found(steps, hiding):
    """The share of steps whose suggested KC is one of its author's. No suggestion is a miss."""
    fifth = np.random.default_rng(0).integers(5, size=steps.height)[steps[hiding].rank("dense") - 1]
    hidden = (steps.with_columns(kc=pl.when(pl.lit(fifth != n)).then("kc")) for n in range(5))
    suggested = pl.concat(map(bt.suggest_tags, hidden)).join(
        steps, ["workspace", "problem", "step"]
    )
    right = suggested.filter(pl.col("kc").is_in(pl.col("kc_right").str.split("~~")))
    return right.height / steps.height


WORLDS = ("all needed", "each can fail", "additive", "coin flips")


def several_kcs(world, each, students, spread=0.5, seed=0, kcs=8, steps=40, length=60):
    """A simulated log whose KCs are right, with `each` KCs a step; for even seeds, up to that many.

    world: how a step's KCs combine. Students learn as in BKT, or if "additive" as in AFM.
    spread: the standard deviation of the steps' difficulty, in logits.
    """
    rng, needs = np.random.default_rng(seed), np.zeros((steps, kcs), bool)
    for row in needs:
        row[rng.choice(kcs, each if seed % 2 else rng.integers(1, each + 1), replace=False)] = True
    ability, difficulty = rng.normal(0, 0.6, students), rng.normal(0, spread, steps)
    prior = expit(logit(rng.uniform(0.25, 0.6, kcs)) + ability[:, None])
    knows, learn = rng.random(prior.shape) < prior, rng.uniform(0.08, 0.2, kcs)
    skill = np.tile(rng.normal(0, 0.5, kcs), (students, 1))
    order, outcomes = rng.integers(steps, size=(length, students)), []
    for step in order:
        used = needs[step]
        logits = {
            "all needed": logit(np.where((knows | ~used).all(axis=1), 0.9, 0.2)),
            "each can fail": logit(np.where(used, np.where(knows, 0.95, 0.4), 1).prod(axis=1)),
            "additive": (used * skill).sum(axis=1),
        }
        chance = expit(logits[world] + ability - difficulty[step]) if world in logits else 0.6
        outcomes.append(rng.random(students) < chance)
        knows |= used & (rng.random(used.shape) < learn)
        skill += used * learn / 2
    step = order.ravel()
    return pl.DataFrame(
        {
            "student": np.tile(np.arange(students), length).astype(str),
            "correct": np.ravel(outcomes),
            "kcs": pl.Series([[f"k{kc}" for kc in np.flatnonzero(row)] for row in needs])[step],
            "workspace": "simulated",
            "order": np.arange(len(step)),
            "problem": np.char.add("p", (step // 4).astype(str)),
            "step": np.char.add("s", (step % 4).astype(str)),
        }
    )


def healthy(seeds=range(1000, 1036)):
    """Simulated: how many workspaces with the right KCs are edited?"""
    show("How KCs combine", *(f"{n} a step" for n in (1, 2, 3)), header=True)
    sizes = [((60, 300, 1500)[seed % 3], (0, 0.5, 1)[seed // 3 % 3], seed) for seed in seeds]
    for world in WORLDS:
        logs = [(several_kcs(world, each, *size) for size in sizes) for each in (1, 2, 3)]
        edited = [sum(bt.refine(x, validate=False).changes.height > 0 for x in own) for own in logs]
        show(world, *(f"{count} of {len(sizes)}" for count in edited))


def in_one_order(world, students, spread, named="early", seed=0, kcs=4, steps=12):
    """A simulated log whose KCs are right, and whose steps come in nearly one order.

    world: "additive" learning never levels off; otherwise students learn as in BKT.
    spread: the standard deviation of the steps' difficulty, in logits.
    named: whether each KC's "early" or "late" third of steps share a word that means nothing.
    """
    rng, tables = np.random.default_rng(seed), []
    ability = rng.normal(0, 0.6, students)
    has_word = np.arange(steps) < steps / 3 if named == "early" else np.arange(steps) >= steps / 1.5
    for kc in range(kcs):
        difficulty, knows = rng.normal(0, spread, steps), rng.random(students) < 0.3
        learn = rng.uniform(0.1, 0.3)
        order = np.argsort(np.arange(steps) + rng.normal(0, 2, (students, steps)))
        for count, step in enumerate(order.T):
            skill = (
                learn * count - 0.5 if world == "additive" else logit(np.where(knows, 0.9, 0.25))
            )
            columns = {
                "student": np.arange(students).astype(str),
                "correct": rng.random(students) < expit(skill + ability - difficulty[step]),
                "kcs": [[f"k{kc}"]] * students,
                "workspace": "simulated",
                "order": (count * kcs + kc) * students + np.arange(students),
                "problem": np.char.add(f"p{kc}_", step.astype(str)),
                "step": np.char.add(
                    np.where(has_word[step], "inverse ", "plain "), step.astype(str)
                ),
            }
            tables.append(pl.DataFrame(columns))
            knows |= rng.random(students) < learn
    return pl.concat(tables)


def ordered(seeds=range(2000, 2120)):
    """Simulated: how many workspaces with the right KCs, met in nearly one order, are edited?"""
    for world in "additive", "BKT":
        designs = cycle(product((60, 300, 1000), (0.1, 0.4), ("early", "late")))
        logs = (in_one_order(world, *next(designs), seed) for seed in seeds)
        reasons = [set(bt.refine(log, validate=False).changes["reason"]) for log in logs]
        why = dict(Counter(reason for own in reasons for reason in own))
        print(f"{world}: {sum(map(bool, reasons))} of {len(seeds)}, {why}")


def many():
    """Simulated: CPU seconds with 3 and with 30 KCs a step, which is ten times the tags."""
    for world in "additive", "coin flips":
        logs = [several_kcs(world, n, 300, seed=1, kcs=100, steps=500, length=100) for n in (3, 30)]
        few, lots = (_cpu(lambda log=log: bt.refine(log, validate=False)) for log in logs)
        print(f"{world}: {few:.2f} s and {lots:.2f} s, {lots / few:.1f} times")


def search():
    """CPU seconds for the searches that an audit runs in each workspace."""
    logs = {name: real_findings_logs.read(name) for name in ("statics", "algebra05", "dataset 76")}
    logs["cta1, 8 workspaces"] = real_findings_logs.read("cta1")
    for students in 40, 800:
        designs = (Design(str(n), students, shared_step_names=n % 2, seed=n) for n in range(8))
        simulated = pl.concat(simulate_workspace(design).log for design in designs)
        logs[f"simulated, 8 of {students} students"] = simulated
    for name, log in logs.items():
        own = log.sort("workspace", maintain_order=True).partition_by("workspace")[:8]
        show(name, f"{_cpu(lambda own=own: list(map(_searched, own)), 7):.3f}")


def _searched(log):
    answers = Answers(Histories(log))
    found = Search(Scorer(answers, answers.kcs), StepFacts(answers, ()))
    return found.splits, found.merges, found.removals, found.additions


def _cpu(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def verdicts():
    """Seconds from an edit to its verdict and curves, with the workspace prepared."""
    statics = [REAL_LOGS / f"statics_{part}.tsv.gz" for part in ("train", "test")]
    show("Log", "Attempts", "Prepare", "Split the largest KC", "The same, CPU", header=True)
    for name, log in {
        "dataset 76": bt.read(GEOMETRY, kc_model="Original"),
        "statics": bt.read(statics),
        "simulated": simulate_workspace(Design(students=17_000, kcs=4)).log,
    }.items():
        kc = log["kcs"].explode().mode()[0]
        edit = bt.Edit.split(kc, bt.Editor(log).steps(kc).gather_every(2), "new")
        first, editor = best_of(2, lambda log=log, edit=edit: _prepared(log, edit))
        start = time.process_time()
        seconds, _ = best_of(3, lambda editor=editor, edit=edit: editor.try_edit(edit))
        cpu = (time.process_time() - start) / 3
        show(name, f"{log.height:,}", *(f"{each:.3f}" for each in (first, seconds, cpu)))


def _prepared(log, edit):
    editor = bt.Editor(log)
    editor.try_edit(edit)
    return editor


if __name__ == "__main__":
    every = geometry, nested, later, text, planted, healthy, ordered, many, search, verdicts
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        parts[name]()
