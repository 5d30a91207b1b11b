import importlib
import subprocess
import sys

import numba
import pytest

import beadtrace
from beadtrace.compiled import kernel

pytestmark = pytest.mark.slow

HELPER = "from beadtrace.compiled import helper\n@helper\ndef value():\n    return {}\n"
KERNEL = (
    "from beadtrace.compiled import kernel\nfrom beadtrace.made_up_helper import value\n"
    "@kernel\ndef answer():\n    return value()\n"
)


def test_machine_code_is_reused_until_an_imported_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(beadtrace, "__path__", [*beadtrace.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "made_up_kernel.py").write_text(KERNEL)

    def run(value):
        (tmp_path / "made_up_helper.py").write_text(HELPER.format(value))
        beadtrace.compiled._file_digest.cache_clear()
        importlib.invalidate_caches()
        answer = importlib.import_module("beadtrace.made_up_kernel").answer
        try:
            return answer(), bool(answer.stats.cache_hits)
        finally:
            del sys.modules["beadtrace.made_up_kernel"], sys.modules["beadtrace.made_up_helper"]

    assert [run(1), run(1), run(2)] == [(1, False), (1, True), (2, False)]


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(1) == 2


def test_two_processes_that_need_one_kernel_compile_it_once(tmp_path):
    (tmp_path / "script.py").write_text(
        "import pathlib, sys, time\nfrom beadtrace.compiled import *\n"
        "@allocating_kernel\ndef total(n):\n    return sum(sorted([n, 2, 1]))\n"
        "assert is_uncached(total)\npathlib.Path(sys.argv[1]).touch()\n"
        "while not all(pathlib.Path(name).exists() for name in 'ab'):\n    time.sleep(0.01)\n"
        "print(total(3), len(total.stats.cache_hits), is_uncached(total))\n"
    )
    both = [
        subprocess.Popen([sys.executable, "script.py", name], cwd=tmp_path, stdout=subprocess.PIPE)
        for name in "ab"
    ]
    printed = sorted(each.communicate(timeout=300)[0].split() for each in both)
    assert printed == [[b"6", b"0", b"False"], [b"6", b"1", b"False"]]
