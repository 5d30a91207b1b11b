"""An audit or study as one page. This runs in a process of its own, which knows no database."""

import polars as pl

import beadtrace
from beadtrace.errors import InputError
from beadtrace.files import scratch_folder


def practice_in(attempts: pl.DataFrame) -> pl.DataFrame:
    """Return an attempts table without the rows of trials' assessments, ready to be audited.

    They ask untaught skills, which an audit would take for parts of the curriculum given up. If no
    other rows are left, it raises an `InputError`.
    """
    if attempts["probe"].all():
        raise InputError("There is nothing to audit yet: the children have only done check-ins.")
    return attempts.filter(~pl.col("probe"))


def audit_page(attempts: pl.DataFrame, ratings: pl.DataFrame) -> str:
    """Audit the practice in `attempts`, and give the report's HTML. `ratings` is not used."""
    with scratch_folder() as folder:
        beadtrace.audit(practice_in(attempts), out=folder, jobs=1)
        return (folder / "report.html").read_text(encoding="utf-8")


def study_page(attempts: pl.DataFrame, ratings: pl.DataFrame) -> str:
    from beadtrace.study.analysis import study
    from beadtrace.study.page import render

    return render(study(attempts, ratings if len(ratings) else None))


KINDS = {"audit": audit_page, "study": study_page}
