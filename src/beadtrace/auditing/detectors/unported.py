"""Runs the checks that do not yet have the form of a detector."""

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.casebook import Casebook
from beadtrace.auditing.detectors.finding import Finding, NotAssessed, Tested


def _baseline(context):
    return Baseline(context.sample, context.workspace.bkt)


def _results(book, kind=None):
    yield Tested(book.tests[kind] if kind else book.tests.total())
    for row in book._rows["not_assessed"]:
        if kind in (None, row["check"]):
            yield NotAssessed(row["reason"])
    for found in book.candidates:
        if kind in (None, found.kind):
            kept = {k: v for k, v in vars(found).items() if k not in ("kind", "severity", "gain")}
            yield Finding(**kept, benefit=found.gain)


def unported(check, on_baseline):
    def find(context, _):
        book = Casebook(context.workspace.name)
        check(context.shared(_baseline) if on_baseline else context.sample, book)
        return _results(book)

    return find
