"""Every feature through the API, the CLI and the web, at three sizes and on odd shapes.

python -m benchmarks.breadth [--only FEATURE] [--interface api|cli|web|shapes] [--usual 100000]

The logs are simulated. API times leave out loading and compiling; CLI times are of a new process.
"""

import argparse
import json
import shutil
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import beadtrace as bt
from benchmarks.breadth_logs import SHAPES, write_logs
from benchmarks.measure import best_of, run_command, show, with_peak

MODELS = ("bkt", "bkt-forgets", "bkt-ability", "dkt", "irt", "afm", "pfa", "best-lr", "boosted")
SIZES = {"small": 0.1, "usual": 1, "10x": 10}
USUAL_HISTORY, USUAL_SHEET = 2000, 100

# In a command, a word in capitals stands for a file or a number of the size at hand.
COMMANDS = {
    "inspect": "inspect CSV",
    "convert": "convert CSV --out OUT/log.parquet",
    **{f"fit {name}": f"fit LOG --model {name} --out OUT/model.bt" for name in MODELS},
    "fit das3h": "fit CLASSES --model das3h --out OUT/model.bt",
    "predict": "predict MODEL LOG --out OUT/predictions.csv",
    "evaluate": "evaluate LOG --model bkt --model best-lr",
    "score": "score MODEL LOG",
    "mastery": "mastery MODEL LOG --out OUT/mastery.csv",
    "params": "params LOG --out OUT/params.csv",
    "audit": "audit LOG --out OUT",
    "audit --by": "audit CLASSES --by class --out OUT",
    "compare-audits": "compare-audits AUDIT AUDIT",
    "try-edit": "try-edit LOG --workspace 0 --merge kc-0 --merge kc-1 --name merged",
    "rank-kc-models": "rank-kc-models CLASSES --model step --model problem",
    "what-if": "what-if TUTOR --threshold 0.9",
    "refine": "refine LOG --out OUT",
    "compare": "compare LOG OTHER",
    "study": "study LOG --out OUT",
    "simulate portfolio": "simulate portfolio --workspaces 4 --scale SCALE --out OUT",
    "simulate journeys": "simulate journeys --only policies --seeds SEEDS",
    "soroban worksheet": "soroban worksheet --problems PROBLEMS --out OUT/sheet.html",
    "soroban tag": "soroban tag 7 4 2",
    "power": "power --baseline 0.2 --target 0.1",
}


def calls():
    from beadtrace.models.catalog import create

    def merge(files):
        edit = bt.Edit.merge(["kc-0", "kc-1"], "merged")
        return bt.try_edit(files["LOG"], edit, workspace="0")

    def trace(files):
        return bt.load(files["MODEL"]).tracer(log=files["LOG"], student="simulated-1-0")

    def fit(name, files):
        return create(name).fit(files["LOG"])

    return {
        "read": lambda files: bt.read(files["CSV"]),
        "read --where": lambda files: bt.read(files["CLASSES"], where=["class=1"]),
        "read wide": lambda files: bt.read(files["WIDE"], format="wide"),
        **{f"fit {name}": partial(fit, name) for name in MODELS},
        "fit das3h": lambda files: bt.DAS3H().fit(files["CLASSES"]),
        "predict": lambda files: bt.load(files["MODEL"]).predict(files["LOG"]),
        "evaluate": lambda files: bt.evaluate(files["LOG"], ["bkt", "best-lr"]),
        "score": lambda files: bt.score(files["MODEL"], files["LOG"]).scores,
        "mastery": lambda files: bt.load(files["MODEL"]).mastery(files["LOG"]),
        "tracer": trace,
        "params": lambda files: bt.tutor_params(files["LOG"]),
        "audit": lambda files: bt.audit(files["LOG"]),
        "audit --by": lambda files: bt.audit(files["CLASSES"], by="class"),
        "try-edit": merge,
        "rank-kc-models": lambda files: bt.rank_kc_models(files["CLASSES"], ["step", "problem"]),
        "what-if": lambda files: bt.what_if(files["TUTOR"], threshold=0.9),
        "refine": lambda files: bt.refine(files["LOG"]),
        "compare": lambda files: bt.compare(files["LOG"], files["OTHER"]),
        "study": lambda files: bt.study(files["LOG"]),
    }


def _call_on_each(feature, inputs):
    warnings.simplefilter("ignore", bt.FitWarning)
    call, measured = calls()[feature], []
    for files in (inputs[0], *inputs):
        try:
            (seconds, _), gib = with_peak(partial(best_of, 1, partial(call, files)))
        except bt.InputError:  # Tiny workspaces cannot support every feature.
            measured.append(None)
        else:
            measured.append((seconds, gib))
    return measured[1:]


def through_api(feature, inputs):
    """In a new process, so that one feature's memory is not counted for the next."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_call_on_each, feature, inputs).result()


def through_cli(command, inputs, out):
    measured = []
    for files, factor in zip(inputs, SIZES.values(), strict=True):
        if "AUDIT" in command:
            bt.audit(files["LOG"], out=files["AUDIT"])
        numbers = {"SCALE": 0.08, "SEEDS": 2, "PROBLEMS": USUAL_SHEET}
        words = files | {name: type(n)(n * factor) or n for name, n in numbers.items()}
        arguments = [words.get(word, word.replace("OUT", str(out))) for word in command.split()]
        measured.append(run_command(sys.executable, "-m", "beadtrace", *arguments)[:2])
        shutil.rmtree(out, ignore_errors=True)
    return measured


def through_web():
    command = (sys.executable, "-m", "benchmarks.web", "--pages", "--history")
    runs = [json.loads(run_command(*command, round(USUAL_HISTORY * n))[2]) for n in SIZES.values()]
    for page in runs[0]["seconds"]:
        yield page, [(run["seconds"][page], run["gib"]) for run in runs]


def by_size(interface, rows):
    show(interface, *SIZES, "10x / usual", "GiB at 10x", header=True)
    for feature, (small, usual, large) in rows:
        seconds = (f"{run[0]:.2f} s" for run in (small, usual, large))
        show(feature, *seconds, f"{large[0] / usual[0]:.1f}", f"{large[1]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", help="a feature; repeatable")
    parser.add_argument("--interface", action="append", choices=["api", "cli", "web", "shapes"])
    parser.add_argument("--usual", type=int, default=100_000, help="attempts in the usual log")
    chosen = parser.parse_args()
    interfaces = chosen.interface or ["api", "shapes", "cli", "web"]

    def wanted(features):
        return [(name, how) for name, how in features.items() if name in (chosen.only or [name])]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sized = [write_logs(folder / name, chosen.usual * n) for name, n in SIZES.items()]
        if "api" in interfaces:
            by_size("API", ((name, through_api(name, sized)) for name, _ in wanted(calls())))
        if "shapes" in interfaces:
            shaped = [write_logs(folder / name, chosen.usual, name) for name in SHAPES]
            show("API, usual size", *SHAPES, header=True)
            for name, _ in wanted(calls()):
                runs = through_api(name, [sized[0], *shaped])[1:]
                show(name, *("{:.2f} s, {:.1f} GiB".format(*r) if r else "refused" for r in runs))
        if "cli" in interfaces:
            out = folder / "out"
            by_size("CLI", ((n, through_cli(words, sized, out)) for n, words in wanted(COMMANDS)))
    if "web" in interfaces:
        by_size("Web", through_web())


if __name__ == "__main__":
    main()
