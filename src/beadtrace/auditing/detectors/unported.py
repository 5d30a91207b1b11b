"""Runs the checks that do not yet have the form of a detector."""

from beadtrace.auditing.detectors.baseline import Baseline
from beadtrace.auditing.detectors.bystanders import find_bystanders
from beadtrace.auditing.detectors.casebook import Casebook
from beadtrace.auditing.detectors.curves import learning_curves
from beadtrace.auditing.detectors.degeneracy import check_degenerate_fits
from beadtrace.auditing.detectors.finding import Finding, NotAssessed, Tested
from beadtrace.auditing.detectors.gaming import check_gaming
from beadtrace.auditing.detectors.learning import check_curves
from beadtrace.auditing.detectors.over_practice import check_over_practice
from beadtrace.auditing.detectors.wheel_spinning import check_wheel_spinning


def _baseline(context):
    return Baseline(context.sample, context.workspace.bkt)


def curves(context):
    return {c.kc: c for c in learning_curves(context.workspace.histories, context.workspace.bkt)}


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


def _practice(context):
    book, sample = Casebook(context.workspace.name), context.sample
    gamers, bystanders = check_gaming(sample, book), find_bystanders(sample, book)
    check_curves(sample, context.shared(curves), bystanders, book)
    check_wheel_spinning(sample, gamers, bystanders, book)
    check_over_practice(context.workspace, context.shared(_baseline), book)
    check_degenerate_fits(context.workspace, context.shared(_baseline), book)
    return book


def practice(kind):
    return lambda context, _: _results(context.shared(_practice), kind)
