"""The public functions are even: the same reading options, and errors in Python's words."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import beadtrace as bt
from beadtrace.errors import InputError, Option, worded
from tests.models.made_up import made_up_log

LOG = made_up_log(students=5)
FUNCTIONS = {
    name: inspect.signature(getattr(bt, name)).parameters
    for name in bt.__all__
    if not isinstance(getattr(bt, name), type)
}
REQUIRED = {"reduction": 0.25, "baseline": 0.2, "target": 0.1, "out": "never.csv", "edit": []}
LOGS = ("log", "source", "sources")


def call(name, **given):
    needed = [p.name for p in FUNCTIONS[name].values() if p.default is p.empty and p.kind < 2]
    usual = REQUIRED | {"model": bt.PFA().fit(LOG)}
    return getattr(bt, name)(**{each: usual.get(each, LOG) for each in needed} | given)


@pytest.mark.parametrize(
    "name", [name for name, own in FUNCTIONS.items() if own.keys() & LOGS or name == "compare"]
)
def test_every_function_that_takes_a_log_takes_the_reading_options(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="nowhere") as refused:
        call(name, columns={"student": "nowhere"})
    assert "--" not in str(refused.value)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_wrong_type_is_an_input_error(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for parameter in FUNCTIONS[name].values():
        if parameter.kind != parameter.VAR_KEYWORD:
            with pytest.raises(InputError):
                call(name, **{parameter.name: object()})


def test_an_error_names_an_argument_or_a_flag_and_survives_a_worker():
    parts = (
        Option("max_problems"),
        Option("columns", {"kc": "a b"}),
        Option("share_kcs", True),
    )
    error = InputError("f.csv: ", InputError(*((part, ";") for part in parts)))
    error = pickle.loads(pickle.dumps(error))
    assert str(error) == "f.csv: `max_problems`;columns={'kc': 'a b'};share_kcs=True;"
    assert worded(error, flags=True) == "f.csv: --max-problems;--column 'kc=a b';--share-kcs;"


def test_the_library_writes_no_flag_into_a_message():
    package = Path(bt.__file__).parent
    found = [
        f"{path.relative_to(package)}: {line.strip()}"
        for room in ("api.py", "auditing", "evaluation", "logs", "models", "study")
        for path in [*package.glob(room), *package.glob(f"{room}/**/*.py")]
        if path.is_file()
        for line in path.read_text(encoding="utf-8").splitlines()
        if re.search(r"""["'](?!--)[^"'`]* --[a-z][^`]*$""", line) and '"""' not in line
    ]
    assert found == []


@pytest.mark.slow
@pytest.mark.parametrize("first", ["bt.study", "import beadtrace.study.analysis"])
def test_study_is_callable_whatever_is_imported_first_and_nothing_heavy_loads_early(first):
    script = f"""
import sys, beadtrace as bt
bt.audit, bt.evaluate
assert not {{"polars", "numba", "scipy", "numpy"}} & set(sys.modules)
{first}
from beadtrace.study.analysis import study
try:
    bt.study("absent.csv")
except bt.InputError as error:
    print(error)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "absent.csv" in ran.stdout, ran.stderr
