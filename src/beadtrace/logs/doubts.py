"""Refusing a log that could be read in two ways, with the option that settles which."""

from beadtrace.errors import InputError, Option
from beadtrace.logs.attempts import Evidence, Rule
from beadtrace.logs.copies import (
    BARE,
    FIRM,
)
from beadtrace.logs.options import column_option
from beadtrace.logs.order import (
    OrderSource,
)


def refuse_doubts(evidence: Evidence, rule: Rule, name: str) -> None:
    """Raise where the log cannot say which of two readings is right, and they differ."""
    verdict, in_file = evidence.verdict(rule), evidence.restarts.in_file
    merge, keep = Option("copies", "merge"), Option("copies", "keep")
    if rule.attempt_is_guess and evidence.retries.are_doubtful:
        raise InputError(
            f"{name}: the column 'attempt' does not start from 1 at each step, so it may count "
            "something other than tries. If every row is a first attempt, add ",
            (column_option(attempt=""), "; to keep only rows numbered 1, "),
            (column_option(attempt="attempt"), "."),
        )
    if rule.copies == "keep":
        return
    overlaps = evidence.overlaps
    if overlaps.renumbered or (overlaps.crossed and not verdict.by_kc):
        raise InputError(
            f"{name}: the files give different answers the same order, as when each counts from "
            "its own start, and there are no times to go by. If they follow one another, name ",
            ("them oldest first and add ", keep, "."),
        )
    if overlaps.unplaced and rule.copies is None:
        raise InputError(
            f"{name}: several files hold work of one student, with no order or time to show "
            "whether they overlap. If they follow one another, name them oldest first and add ",
            (keep, "; if they repeat each other, add ", merge, "."),
        )
    is_restart = in_file.falls and not in_file.stays and in_file.rises >= 2 * in_file.falls
    if is_restart and not verdict.by_kc:
        raise InputError(
            f"{name}: a student's order starts again partway, and there are no times to go by. ",
            ("If the rows are in the order made, add ", column_option(order=""), "."),
        )
    are_merged = rule.source is OrderSource.TIME and verdict.copies & set(FIRM)
    if evidence.stretches.are_doubled and not are_merged:
        raise InputError(
            f"{name}: {evidence.stretches.repeated:,} runs of a student's rows come twice, as when "
            "a file is added to itself, and copies would predict themselves. Remove the second of ",
            ("each, or add ", keep, " if they are separate answers."),
        )
    if evidence.scattered.are_copies:
        raise InputError(
            f"{name}: students have the same problem under several KCs with the same outcome, as "
            "when each answer was exported once for each KC and the file was then sorted by KC. ",
            (
                "Export it with times, or in the order answered; or add ",
                keep,
                " to count each row.",
            ),
        )
    doubts = evidence.copies.doubtful()
    if rule.copies == "merge":
        doubts = {kind: count for kind, count in doubts.items() if kind in BARE}
    if doubts:
        raise InputError(
            f"{name}: about {sum(doubts.values()) / evidence.copies.rows:.0%} of the rows seem to "
            "be copies of the row before, which would predict themselves, but the log cannot tell "
            "copies from real repeats. ",
            "Export it with times or problems, which tell them apart"
            if doubts.keys() & set(BARE)
            else ("Add ", merge, " to count rows that are alike as one answer"),
            (", or add ", keep, " if every row is an answer of its own."),
        )
