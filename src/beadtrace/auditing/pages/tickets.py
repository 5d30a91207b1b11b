"""Findings as tickets for an issue tracker: Markdown to paste, and a table to import."""

import re
from collections.abc import Sequence
from urllib.parse import quote

import polars as pl

from beadtrace.auditing.evidence.step_name import StepName
from beadtrace.auditing.tables import A_FEW, Row
from beadtrace.pages.words import percent, plural, web_address

_MOST_LISTED = 10 * A_FEW  # Steps in one ticket.
_MARKUP = re.compile(r"([\\`*_\[\]<>#|@~$&{}!])")


def heading(finding: Row) -> str:
    """Return one line with a finding's title, its step or KC, and its workspace.

    A finding that several workspaces share gives their number instead.
    """
    several = finding.get("workspaces", 1) > 1
    place = plural(finding["workspaces"], "workspace") if several else finding["workspace"]
    subject = ": ".join(filter(None, (finding["title"], finding["subject"])))
    return " ".join((subject if place == "all" else f"{subject} ({place})").split())


def ticket(finding: Row) -> str:
    """Return the Markdown text of an issue-tracker ticket for a finding from `Findings.described`.

    It has a heading, what is wrong, example steps, what to change and how to tell that it worked.
    """
    return f"## {_text(heading(finding))}\n\n{_body(finding)}"


def tickets_table(findings: Sequence[Row]) -> pl.DataFrame:
    """Return a table of tickets for an issue tracker to import, with a row for each finding.

    The columns are Title, Description, Priority, Labels, Assignee and Key.
    """
    rows = [
        (heading(f), _body(f), f["severity"].title(), f["kind"], f["owner"], f["key"])
        for f in findings
    ]
    names = "Title", "Description", "Priority", "Labels", "Assignee", "Key"
    return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")


def _body(finding: Row) -> str:
    students = finding["students"] and f"{plural(finding['students'], 'student')} met it."
    steps = finding["step_rows"] or []
    examples = "".join(f"\n- {_example(step)}" for step in steps[:A_FEW])
    edited = [_label(step) for step in steps if step["new_kcs"] is not None]
    if len(edited) > _MOST_LISTED:
        edited[_MOST_LISTED:] = ["and more, which the audit's finding\\_steps.csv lists"]
    parts = {
        "What is wrong": _text(finding["evidence"]),
        "For how many": _text(" ".join(filter(None, (students, finding["gain"])))),
        "Example steps": examples and f"\n{examples}",
        "What to change": _text(finding["action"]),
        "Steps that this changes": "; ".join(edited),
        "Tested on the log": _text(finding["tried"](finding)),
        "How to tell that it worked": _text(finding["check"] or ""),
        "Owner": _text(finding["owner"] or ""),
        "Note": _text(finding["note"] or ""),
    }
    lines = [f"**{name}.** {words}" for name, words in parts.items() if words]
    return "\n\n".join([*lines, f"Severity: {finding['severity']}. Key: `{finding['key']}`\n"])


def _label(step: Row) -> str:
    """Return a step's name as Markdown, linked to its `url` if the content file gives one."""
    name = _text(step["name"] or str(StepName(step["problem"], step["step"])))
    address = web_address(step["url"])
    return f"[{name}]({quote(address, safe=':/?#=&%+,;@')})" if address else name


def _example(step: Row) -> str:
    question = f" “{_text(step['text'])}”" if step["text"] else ""
    errors = f" {percent(step['error_rate'])} wrong" if step["error_rate"] is not None else ""
    answer = f", most often “{_text(step['common_error'])}”" if step["common_error"] else ""
    return f"Step {_label(step)}:{question}{errors}{answer}."


def _text(words: str) -> str:
    """Escape text from the log, so that it cannot become Markdown, a link or a mention."""
    return _MARKUP.sub(r"\\\1", " ".join(words.split()))
