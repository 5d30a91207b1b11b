"""Each kind of finding in words that an author can act on, who has never heard of a KC."""

import json
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from types import SimpleNamespace
from typing import Any, NamedTuple

from beadtrace.auditing.detectors.effect import Kind, Lack
from beadtrace.auditing.detectors.learning import STREAK, USUAL_GUESS_OR_SLIP
from beadtrace.auditing.pages.names import Names, quoted
from beadtrace.auditing.stopping.rule import RuleKind
from beadtrace.auditing.tables import Row
from beadtrace.evaluation.intervals import wilson
from beadtrace.logs.schema import POSTTEST
from beadtrace.pages.words import count, listed, plural, roughly, upper_first

LACKS = {
    Lack.STEPS: "The log names no problems or steps.",
    Lack.ANSWERS: "The log does not hold what students answered.",
    Lack.FIRST_ANSWERS: (
        "Many steps refuse the very text that they accept. The log may keep a student's last "
        "answer and not the first, or count a hint as an error."
    ),
    Lack.TIMES: "The log has no times.",
    Lack.DURATIONS: (
        "The log has no real durations or times. Counts of hints and errors cannot tell rushing "
        "from struggling."
    ),
    Lack.ORDER: "The log has no order across KCs.",
    Lack.PRACTISED_KCS: "No step has a KC.",
    Lack.LONG_PRACTICE: "No KC has ten students and a student with ten opportunities.",
    Lack.RULE: "The log does not show the tutor's rule for stopping.",
    Lack.ABILITY: "The answers say too little of who is able.",
}
_BEST_CASE = "That is a best case, in which teaching makes the harder part as easy as the other."


class Bar(NamedTuple):
    """One bar of a finding's chart: a share from 0 to 1."""

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    flagged: bool = False  # True for the fault, false for what it is compared with.


class Told(NamedTuple):
    """A finding in words: what was seen, what to do and how to check it, with a chart's bars."""

    evidence: str
    action: str
    check: str  # How to tell that the action worked.
    measure: str = ""  # The title of the chart.
    bars: Sequence[Bar] = ()


class _Finding(SimpleNamespace):
    """A finding's facts as attributes, for use in sentences. `it` names its step or KC in words."""

    def __init__(self, row: Row, names: Names) -> None:
        workspace = row["workspace"]
        super().__init__(**json.loads(row["facts"]), row=row, names=names, workspace=workspace)
        self.it = names.subject(row) or "this workspace"
        self.kc, self.other = (
            row[name] and names.kc(workspace, row[name]) for name in ("kc", "related_kc")
        )
        is_step = row["problem"] is not None or row["step"] is not None
        more = row["steps"] - 1 if is_step else 0
        self.of_sample = " These counts are from a sample of the students." * self.is_sampled
        self.also = f" The same step does this in {plural(more, 'more problem')}." * bool(more)

    def listing(self, steps: list[Any], otherwise: str = "those steps") -> str:
        return self.names.steps(self.workspace, steps) or otherwise


def told(row: Row, names: Names) -> Told:
    """Put a finding into words, and return them as a `Told`.

    That holds what was seen, what to do, how to check it, and the bars of any chart.
    """
    finding = _Finding(row, names)
    words = _TELLERS[row["kind"]](finding)
    return words._replace(evidence=upper_first(words.evidence) + finding.also)


def _share(pair: Sequence[float]) -> float:
    """Divide a pair's first number by its second, as in (errors, attempts). No attempts give 0."""
    return pair[0] / max(pair[1], 1)


def _bar(label: str, pair: Sequence[float], flagged: bool = False) -> Bar:
    low, high = wilson(*pair)
    return Bar(label, _share(pair), float(low), float(high), flagged)


def _wrong(pair: Sequence[float]) -> list[float]:
    """Turn a pair of right answers and attempts into one of errors and attempts."""
    return [pair[1] - pair[0], pair[1]]


def _hard(f: _Finding, beside: str, action: str, more: str = "") -> Told:
    """Return a `Told` with the sentences and chart for a step or KC that has too many errors.

    beside: words for what its error rate is compared with, such as "the other steps".
    action, more: the advice to give, and any further sentences of evidence.
    """
    errors = f.errors, f.attempts
    return Told(
        f"{_share(errors):.0%} of first attempts at {f.it} are wrong, from "
        f"{plural(f.row['students'], 'student')}. On {beside}, the same students get {f.sound:.0%} "
        f"wrong.{more}",
        action,
        f"Errors should fall from {_share(errors):.0%} towards {f.sound:.0%}.",
        "Error rate",
        [_bar("Here", errors, True), Bar(f"On {beside}", f.sound)],
    )


def _commonest(f: _Finding) -> str:
    if not (answer := getattr(f, "common_error", None)):
        return ""
    share = f.common_error_share
    return f" The commonest wrong answer is {quoted(answer)} ({share:.0%} of errors)."


def _hard_step(f: _Finding) -> Told:
    remedy = "teach the extra skill that it needs; if it is meant to be hard, move it later"
    if f.role == POSTTEST:
        remedy = "add practice that prepares students for it, since it is in the post-test"
    action = f"Work {f.it} as a student would. Mend what is unclear, or {remedy}."
    beside = f"the other steps of {f.kc}" if f.kc else "the other steps"
    return _hard(f, beside, action, _commonest(f))


def _too_hard(f: _Finding) -> Told:
    action = (
        f"Teach {f.it} before testing it, with a worked example or easier first problems. If "
        "errors stay high, break the step into smaller ones."
    )
    more = f" {f.first_error:.0%} err on their first try."
    if f.blocks:
        more += f" {f.blocks:.0%} of the students who fail the workspace have not mastered it."
    return _hard(f, "typical content", action, more)


def _never_right(f: _Finding) -> Told:
    return Told(
        f"{count(f.attempts - f.errors)} of {f.attempts:,} first attempts at {f.it} are right, "
        f"where these students would get {1 - f.sound:.0%} right "
        f"elsewhere.{_commonest(f)}{f.of_sample}",
        f"Check the answer key of {f.it}, and that right answers to it are logged. Teaching will "
        "not mend a fault of grading.",
        f"About {1 - f.sound:.0%} of answers should be marked right.",
        "Share right",
        [_bar("Here", _wrong((f.errors, f.attempts)), True), Bar("Elsewhere", 1 - f.sound)],
    )


def _wrong_key(f: _Finding) -> Told:
    answer, key = quoted(f.answer), quoted(f.accepted) if f.accepted else "the key"
    (able, able_gave, able_right), (rest, rest_gave, rest_right) = f.ablest, f.others
    return Told(
        f"On {f.it}, the abler a student is, the likelier they are to answer {answer}, which is "
        f"marked wrong: {able_gave / able:.0%} of the ablest third do, and "
        f"{_share((rest_gave, rest)):.0%} of the rest. {able_right / able:.0%} of the ablest third "
        f"answer {key}, which is accepted.",
        f"Check whether {answer} is the right answer to {f.it}. If so, correct the key and mark "
        "the answers again; if not, reword what leads able students to it.",
        "The accepted answer should be the one that grows commoner with ability.",
        "Share who give the answer",
        [
            _bar(f"{answer}, ablest third", (able_gave, able), True),
            _bar(f"{answer}, the rest", (rest_gave, rest), True),
            _bar(f"{upper_first(key)}, ablest third", (able_right, able)),
            _bar(f"{upper_first(key)}, the rest", (rest_right, rest)),
        ],
    )


def _marked_wrong(f: _Finding) -> Told:
    action = f"Accept every form of the answer to {f.it}, or say in it which form is wanted."
    if f.answer == f.accepted:
        action = f"Find out why {f.it} marks one answer both ways: a changed key, or two versions."
    return Told(
        f"On {f.it}, {quoted(f.answer)} is marked wrong for {plural(f.students, 'student')}, and "
        f"{quoted(f.accepted)} right for {f.accepted_by:,}.",
        action,
        f"{quoted(f.answer)} should no longer be among the wrong answers.",
        "Share of the step's students",
        [
            _bar("Marked wrong", (f.students, f.step_students), True),
            _bar("Marked right", (f.accepted_by, f.step_students)),
        ],
    )


def _common_error(f: _Finding) -> Told:
    accepted = f" The tutor accepts {quoted(f.accepted)}." if f.accepted else ""
    return Told(
        f"On {f.it}, {f.students:,} of {f.step_students:,} students answer {quoted(f.answer)}, "
        f"which is {f.share:.0%} of the errors there.{accepted}",
        f"Work out how students reach {quoted(f.answer)}. If it is right, accept it; if not, reply "
        "to it with feedback on that very mistake.",
        f"Far fewer than {f.students / f.step_students:.0%} of students should give it.",
        "Share of the step's students",
        [_bar(f"Answer {quoted(f.answer)}", (f.students, f.step_students), True)],
    )


def _weak_step(f: _Finding) -> Told:
    return Told(
        f"On {f.it}, the abler half of students get {_share(f.able):.0%} right and the other half "
        f"{_share(f.others):.0%}. Its discrimination is {f.discrimination:.2f}, where a typical "
        f"step's is {f.usual:.2f}, so it says little of what a student knows.",
        f"Check the key and the wording of {f.it} for a second reading or a trick. Rewrite it, or "
        "stop counting it.",
        "Abler students should do clearly better on it than the others.",
        "Share right",
        [_bar("The abler half", f.able, True), _bar("The other half", f.others)],
    )


def _unfair_step(f: _Finding) -> Told:
    group = f"{f.column} {quoted(f.group)}"
    return Told(
        f"On {f.it}, students of {group} get {_share(f.theirs):.0%} right, where other students of "
        f"the same ability get {f.fair:.0%}.",
        f"Have someone who knows {group} read {f.it} for wording, context or knowledge that is "
        "beside the point, and check that they were taught it.",
        "At equal ability, the groups should do equally well.",
        "Share right",
        [_bar(upper_first(group), f.theirs, True), Bar("Others of the same ability", f.fair)],
    )


def _changed_step(f: _Finding) -> Told:
    day = date(1970, 1, 1) + timedelta(days=f.day)
    when = f"{day.day} {day:%B %Y}"
    return Told(
        f"{f.it} was right in {_share(f.before):.0%} of {plural(f.before[1], 'first attempt')} "
        f"before {when}, and in {count(f.after[0])} of {f.after[1]:,} ({_share(f.after):.0%}) "
        f"since. The students' other answers do not explain that.{f.of_sample}",
        f"Find what changed in {f.it} by {when}: an edit, its key, or a picture, video or link "
        "that stopped working. Undo or mend it.",
        f"About {_share(f.before):.0%} should be right again.",
        "Share right",
        [_bar("Before", f.before), _bar(f"From {when}", f.after, True)],
    )


def _no_learning(f: _Finding) -> Told:
    action = f"Rework the hints and feedback on {f.it}: more of the same practice does not help."
    if f.rises:
        action = (
            f"Errors rise with practice: look for later steps of {f.it} that are harder or need "
            "another skill, and teach those."
        )
    return Told(
        f"The trend of errors on {f.it} runs from {f.first_error:.0%} at the first try to "
        f"{f.last_error:.0%} at try {f.opportunity}, allowing for ability, for the steps' "
        "difficulty and for students who had left by then.",
        action,
        "Errors should fall from each try to the next.",
    )


def _wheel_spinning(f: _Finding) -> Told:
    streak, unsure = f"{f.streak} right in a row", f.students - f.spinners - f.masters
    return Told(
        f"{f.spinners / f.students:.0%} of students have not had {streak} on {f.it} after ten "
        f"tries. They go on for {f.further:.0f} more on average, and {f.escapes / f.spinners:.0%} "
        "of them get there.",
        f"When a student keeps erring on {f.it}, stop serving more of the same. Check the "
        "prerequisites, show a worked example or call the teacher.",
        f"Fewer students should reach ten tries without {streak}.",
        "Share of students",
        [
            _bar("Wheel-spinning", (f.spinners, f.students), True),
            _bar("Stopped too soon to tell", (unsure, f.students)),
            _bar(f"{streak} within ten", (f.masters, f.students)),
        ],
    )


def _degenerate_fit(f: _Finding) -> Told:
    rates = f"guess {f.guess:.2f} and slip {f.slip:.2f}"
    if f.guess + f.slip >= 1:
        flaw = "a right answer is no evidence of knowing, or evidence against it"
    elif f.guess > 0.5:
        flaw = "a student who lacks the skill is taken to be right more often than not"
    elif f.slip > 0.5:
        flaw = "a student who has the skill is taken to be wrong more often than not"
    else:
        flaw = "ten right answers in a row do not reach mastery"
    action = {
        None: "Refit these parameters; `beadtrace params` gives values that fit this log.",
        "guess": f"Check whether the steps of {f.it} can be guessed or copied. If so, give more "
        "choices or ask for a typed answer.",
        "slip": f"Look for a second skill or an unclear input behind the errors on {f.it}.",
    }[f.flagged]
    source = "The answers are fitted best by" if f.flagged else "The tutor uses"
    bars = [
        Bar(n.title(), getattr(f, n), flagged=f.flagged in (n, None)) for n in ("guess", "slip")
    ]
    check = f"Guess and slip should both be under {USUAL_GUESS_OR_SLIP}."
    return Told(f"{source} {rates} for {f.it}, so {flaw}.", action, check, "Chance", bars)


def _too_easy(f: _Finding) -> Told:
    action = f"Let one right answer settle {f.it}, let students test out, or make it demand more."
    if f.in_a_row:
        action = f"Ask for {max(f.in_a_row - 1, 1)} right in a row here, or let students test out."
    waits = " The tutor waits longer for other skills, so settling it sooner saves nothing."
    return Told(
        f"Errors on {f.it} are {f.first_error:.0%} at the first try and {f.error:.0%} overall, yet "
        f"students get {f.opportunities:.1f} tries each.{waits * f.waits_for_others}",
        action,
        "Students should spend fewer attempts on it, and err no more on what follows.",
    )


def _over_practice(f: _Finding) -> Told:
    mastery, keeps = f"{STREAK} right in a row on every skill", "the tutor keeps students who know"
    if f.min_problems:
        mastery = "mastery by its own rule"
        action = f"Drop or lower the minimum of {f.min_problems} problems."
    elif f.rule == RuleKind.IN_A_ROW:
        action = f"Ask for {STREAK} in a row, not {f.in_a_row}: {keeps} this."
    elif f.rule == RuleKind.BKT:
        action = f"Refit the BKT parameters: {keeps} the skills."
    else:
        action = "Stop at mastery, in place of a fixed number of problems."
    return Told(
        f"{f.share:.0%} of the practice is in problems that the tutor serves after {mastery}, and "
        f"{_share(f.after):.0%} of those answers are right.",
        action,
        "Students should finish in fewer attempts, and do as well on what follows.",
        "Error rate",
        [_bar("After mastery", _wrong(f.after), True), _bar("Before", _wrong(f.before))],
    )


def _gaming(f: _Finding) -> Told:
    return Told(
        f"{_share(f.rushed):.0%} of attempts at {f.it} are {'hints or ' * f.hinted}wrong answers "
        f"rushed at a median {f.pace:.1f} s an action. Ordinary speed would explain "
        f"{f.by_chance:.0%}.",
        ("Delay the last hint, and replace" if f.hinted else "Replace")
        + " inputs that yield to trying every answer. Judge the content by this, not a student.",
        f"Rushed attempts should fall towards {f.by_chance:.0%}.",
        "Share of attempts",
        [_bar("Rushed", f.rushed, True), Bar("Expected from ordinary speed", f.by_chance)],
    )


def _low_mastery(f: _Finding) -> Told:
    ways = {"reach the limit of problems without mastery": f.failed, "leave before mastery": f.quit}
    ends = listed([f"{number / f.students:.0%} {way}" for way, number in ways.items() if number])
    kcs = listed([f.names.kc(f.workspace, kc) for kc in f.kcs])
    where = ", above all on ".join(filter(None, [kcs, f.listing(f.examples, "")]))
    return Told(
        f"Of {plural(f.students, 'student')} who practised, {ends}."
        + f" Their errors are mostly on {where}." * bool(where),
        f"Add a worked example and easier first problems for {kcs or 'these steps'}, and offer "
        "help after repeated errors. The brief forecasts what other settings would do.",
        f"Fewer than {(f.failed + f.quit) / f.students:.0%} should leave without mastery.",
        "Share of students",
        [_bar(n, (k, f.students), True) for n, k in (("Fail", f.failed), ("Quit", f.quit)) if k],
    )


def _merged_kc(f: _Finding) -> Told:
    part, rest = _wrong(f.part), _wrong(f.rest)
    which = f.listing(f.examples, f.detail)
    why = "Practice on one part does little for the other."
    if f.harder is not None:
        why = f"At equal practice and ability it is much {'harder' if f.harder > 0 else 'easier'}."
    action = f"Find the step behind {which}, and track it as a skill of its own."
    if f.examples:
        more = f.row["steps"] - len(f.examples)
        which += f", with {plural(more, 'more step')} like them" * (more > 0)
        action = f"Track these as a skill of their own, with its own hints and practice: {which}."
    shared = f" ({quoted(f.detail)})" * bool(f.detail)
    return Told(
        f"{f.kc} seems to be two skills. One part{shared} has {part[1] / (part[1] + rest[1]):.0%} "
        f"of its attempts, and {_share(part):.0%} errors against {_share(rest):.0%}. {why} So "
        "success on one part passes for mastery of the other.",
        action,
        "Errors on each part should fall smoothly with practice.",
        "Error rate",
        [_bar("The part", part, True), _bar("The rest", rest)],
    )


def _after_each(f: _Finding, where: str) -> list[Bar]:
    return [
        _bar(f"After a right answer {where}", f.after_right),
        _bar(f"After a wrong answer {where}", f.after_wrong, True),
    ]


def _duplicate_kc(f: _Finding) -> Told:
    return Told(
        f"Practice and results on {f.kc} carry over to {f.other} as if they were one skill, beyond "
        "what difficulty and ability explain. So students must prove it twice.",
        f"Merge {f.kc} and {f.other} into one skill.",
        "Students should need fewer attempts, and do as well on both kinds of step.",
        "Share right",
        _after_each(f, "on the other skill"),
    )


def _predictable_step(f: _Finding) -> Told:
    which = f.listing(f.examples, f"steps of {f.it}")
    before = f.listing(f.earlier, "an earlier step")
    return Told(
        f"Students are right on {which} {_share(f.after_right):.0%} of the time after a right "
        f"answer on {before}, and {_share(f.after_wrong):.0%} after a wrong one. So the later "
        "answer adds almost nothing.",
        f"Fill in {which} for the student, or redesign so that a fresh decision is needed.",
        "The later step should no longer just repeat the earlier one's result.",
        "Share right on the later step",
        _after_each(f, "before it"),
    )


def _double_credit(f: _Finding) -> Told:
    evidence = f"{_share(f.shared):.0%} of the attempts at {f.other} also count toward {f.kc}."
    bars = [_bar("Counted twice", f.shared, True)]
    if hasattr(f, "same"):
        where = f"The answers on {f.other} that follow one on {f.kc} repeat it"
        if f.period == 1:
            where = f"A student's run of answers on {f.other} repeats that on {f.kc}"
        elif f.period:
            places = ", ".join(str(f.phase + 1 + turn * f.period) for turn in range(3))
            where = f"Opportunities {places} and so on of {f.other} are the step of {f.kc} again"
        evidence = (
            f"{where}: {_share(f.same):.0%} of {f.same[1]:,} pairs of answers agree, where chance "
            f"would give {f.by_chance:.0%}."
        )
        bars = [_bar("Pairs that agree", f.same, True), Bar("By chance", f.by_chance)]
    return Told(
        f"{evidence} An answer moves both, so the tutor cannot tell which a student lacks.",
        f"Take {f.other} off the steps of {f.kc}, or add steps that need each without the other.",
        "Each of the two skills should have steps of its own.",
        "Share",
        bars,
    )


def _unmapped_steps(f: _Finding) -> Told:
    tag = f.names.kc(f.workspace, f.tag) if f.tag else "a skill of their own"
    begin = f" Begin by giving {f.listing(f.examples)} {tag}." * bool(f.examples)
    return Told(
        f"{_share(f.attempts):.0%} of attempts count toward no skill, and they hold "
        f"{_share(f.errors):.0%} of all errors. The tutor ignores them when it chooses practice.",
        "Tag each step that students get wrong with a skill, and drop or automate the "
        f"rest.{begin}",
        "Few errors should be left on steps without a skill.",
        "Share on steps without a KC",
        [_bar("Attempts", f.attempts, True), _bar("Errors", f.errors, True)],
    )


_TELLERS: dict[str, Callable[[_Finding], Told]] = {kind: globals()[f"_{kind}"] for kind in Kind}


def gain_in_words(row: Row) -> str:
    """Say in sentences what fixing a finding would save, such as errors, attempts or hours.

    A saving whose interval reaches below 1 is left out, so the text may be empty.
    """

    def spread(name: str, unit: str) -> str | None:
        if (row[f"{name}_low"] or 0) < 1:
            return None
        value, low, high = (roughly(row[name + end]) for end in ("", "_low", "_high"))
        return f"{value} {unit} ({low} to {high})"

    hours = f", or {roughly(row['hours_saved'])} student hours" if spread("hours_saved", "") else ""
    errors, attempts = spread("avoidable_errors", "errors"), spread("attempts_saved", "attempts")
    students, nats = spread("students_saved", "students"), spread("held_out_gain", "nats")
    sentences = [
        errors and f"About {errors} could be avoided{'' if attempts else hours}.",
        students and f"About {students} would no longer fail or quit.",
        attempts and f"About {attempts} would be saved{hours}.",
        row["kind"] == Kind.MERGED_KC and (errors or students or attempts) and _BEST_CASE,
        nats and f"The edit predicts held-out students better, by {nats}.",
    ]
    return " ".join(filter(None, sentences))
