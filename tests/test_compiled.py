import importlib
import sys

import numba

import beadtrace
from beadtrace.compiled import kernel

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
