"""The quiz reports of Moodle, Canvas, Gradescope and Google Forms.

Most are exported in the teacher's language, so their columns are known by their order and shape.
"""

import re
from collections.abc import Sequence

import polars as pl

from beadtrace.logs.formats.quiz_tables import Question, Quiz, quiz_format, shares_of
from beadtrace.logs.tabular import code_of, loose_key

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_DATE = r"\d[-/.]\d+[-/.]"
_WAITING = r"(?i)grading|un-?graded|not.*graded|pending|waiting|missing"  # In a status.
_ASKS_WHO = r"(?is)(?!.*(teacher|class|school|group)).*\b((sur)?name|e-?mail|id|nom(e|bre)?)\b"
_RENAMED = re.compile(r"(\.|_duplicated_)\d+$")  # What a frame adds to a repeated name.
_MOODLE_QUESTION = re.compile(rf"\D{{1,12}}(\d+\w?)\s*/\s*{_NUMBER}")
_GRADESCOPE_QUESTION = re.compile(rf"(?si)(.+?)(?::.*)? \({_NUMBER} pts?\)")


def _points(text: pl.Series) -> pl.Series:
    """Parse a column of points as numbers. Any word, such as "ungraded", becomes null."""
    return text.str.replace(",", ".").cast(pl.Float64, strict=False)


def _moodle_grade(header: Sequence[str]) -> int | None:
    """Return the position of a Moodle report's total, such as `Grade/10.00`, or None."""
    grades = (at for at, name in enumerate(header) if re.fullmatch(rf"\D+/\s*{_NUMBER}", name))
    return next((at for at in grades if at >= 6), None)


def _is_moodle(header: Sequence[str]) -> bool:
    questions = filter(_MOODLE_QUESTION.fullmatch, header)
    is_whole = _moodle_grade(header) is not None and re.search(r"\d", header[-1])
    return bool(is_whole) or any(re.match(r"(?i)Q[.:]?\s*\d", name) for name in questions)


def _find_moodle(quiz: Quiz) -> None:
    """Fill in a `Quiz` with the students, times and question marks of a Moodle grades report."""
    grade = _moodle_grade(quiz.sheet.header)
    if grade is not None:
        quiz.names, quiz.ids, quiz.time = [0, 1], list(range(2, grade - 4)), grade - 3
    elif not (quiz.ids or quiz.names):  # Its columns have been moved, and their names say nothing.
        return
    if quiz.time is not None:  # The rows of averages have no time.
        quiz.block = quiz.block.filter(quiz.cells(quiz.time).filled().is_not_null())
    is_finished = grade is not None and quiz.cells(grade - 2).filled().is_not_null()
    for at, question in enumerate(map(_MOODLE_QUESTION.fullmatch, quiz.sheet.header)):
        if question and (full := float(code_of(question[2]))):
            # Moodle counts a question that was skipped in a finished sitting as wrong.
            points = _points(quiz.text(at)).set(quiz.text(at).eq_missing("-") & is_finished, 0)
            quiz.questions.append(Question(f"Q. {question[1]}", at, shares_of(points, full)))


def _moodle_name(name: str) -> str:
    """Normalise a Moodle question's name: `Q1`, `Frage 1` and `Q. 1 /2.00` all become `Q. 1`."""
    found = re.fullmatch(r"(.*: )?\D{0,12}(\d+\w?)\s*(/[\d\s.,]+)?", name)
    return f"{found[1] or ''}Q. {found[2]}" if found else name


def _canvas_pairs(header: Sequence[str]) -> list[tuple[int, str, float]]:
    """List the questions in a Canvas header, each as (position, id, full marks)."""
    # A frame makes repeated names such as 1.0 distinct by adding to them.
    ids, points = re.compile(r"(\d+):"), re.compile(rf"{_NUMBER}(?![\d:])")
    found = ((at, ids.match(n), points.match(header[at + 1])) for at, n in enumerate(header[:-4]))
    return [(at, name[1], float(code_of(full[1]))) for at, name, full in found if name and full]


def _find_canvas(quiz: Quiz) -> None:
    """Fill in a `Quiz` with the students, times and marks of a Canvas Classic quiz report."""
    pairs = _canvas_pairs(quiz.sheet.header)
    if not pairs:
        return
    dated = (at for at in range(pairs[0][0]) if quiz.text(at).str.contains(_DATE).any())
    quiz.time = max(dated, default=quiz.time)
    if not quiz.ids and (quiz.time or 0) >= 4:  # An anonymous report starts with its sections.
        quiz.names, quiz.ids = [0], [1]
    # Ungraded work exports 0 points, but is not counted in `n incorrect`. A row's zeros beyond that
    # count are taken to be those of its longest answers, as only essays and uploads wait.
    pairs = [pair for pair in pairs if pair[2]] or pairs
    points = {at: _points(quiz.text(at + 1)) for at, _, _ in pairs}
    lengths = (pl.when(p == 0).then(quiz.text(at).str.len_chars()) for at, p in points.items())
    rank = pl.element().rank("ordinal", descending=True)
    ranks = pl.select(pl.concat_list(lengths).list.eval(rank)).to_series()
    zeros = pl.select(pl.sum_horizontal(p == 0 for p in points.values())).to_series()
    waiting = zeros - _points(quiz.text(len(quiz.sheet.header) - 2))
    for number, (at, name, full) in enumerate(pairs):
        is_waiting = (ranks.list.get(number) <= waiting).fill_null(False)
        shares = shares_of(points[at].set(is_waiting, None), full)
        quiz.questions.append(Question(name, at + 1, shares, at))


def _new_quiz_items(header: Sequence[str]) -> list[int]:
    """Return the position of each question's first column in a Canvas New Quizzes header."""
    starts = range(9, len(header) - 9, 5) if len(header) % 5 == 4 else ()
    stems = {_RENAMED.sub("", header[at + 3]) for at in starts}
    is_repeated = len(starts) > 1 and len(stems) == 1 and not re.search(r"\d", min(stems))
    named = [at for at, name in enumerate(header[:-4]) if loose_key(name).startswith("itemid")]
    named = [at for at in named if loose_key(header[at + 3]).startswith("earnedpoints")]
    return named or (list(starts) if is_repeated else [])


def _find_new_quiz(quiz: Quiz) -> None:
    """Fill in a `Quiz` with the students, times and marks of a Canvas New Quizzes report."""
    starts = _new_quiz_items(quiz.sheet.header)
    if starts[:1] == [9]:
        quiz.names, quiz.ids, quiz.time = [0], [1, 2], 6
    points = {at: _points(quiz.text(at + 3)) for at in starts}
    earned = (pl.DataFrame({"item": quiz.text(at), "points": points[at]}) for at in starts)
    best = dict(pl.concat(earned).group_by("item").max().iter_rows()) if starts else {}
    for at in starts:
        full = quiz.text(at).replace_strict(best, default=1.0).cast(pl.Float64).replace(0, 1)
        is_waiting = quiz.text(at + 4).str.contains(_WAITING).fill_null(False)
        shares = shares_of(points[at].set(is_waiting, None), full)
        quiz.questions.append(Question(quiz.text(at), at + 3, shares, at + 2))
    quiz.sheet.notes.add("The report has no full marks, so each item's best score stands for them.")


def _find_gradescope(quiz: Quiz) -> None:
    """Fill in a `Quiz` with the marks of a Gradescope export, without its ungraded submissions."""
    emails = quiz.sheet.find("Email")  # Everyone has one, so it is the same in every assignment.
    quiz.ids.sort(key=lambda at: at != emails)
    for status in quiz.sheet.positions(["Status"]).values():
        is_waiting = quiz.text(status).str.contains(_WAITING).fill_null(False)
        quiz.sheet.notes.add(f"Submissions that are missing or ungraded: {is_waiting.sum():,}.")
        quiz.block = quiz.block.filter(~is_waiting)
    for at, question in enumerate(map(_GRADESCOPE_QUESTION.fullmatch, quiz.sheet.header)):
        if question and (full := float(code_of(question[2]))):
            shares = shares_of(_points(quiz.text(at)), full)
            quiz.questions.append(Question(question[1], at, shares))


def _form_questions(header: Sequence[str]) -> list[int]:
    """Return the positions of the answer columns in a Google Forms quiz header.

    Each is followed by `TEXT [Score]` and `TEXT [Feedback]`.
    """
    stems = [_RENAMED.sub("", name) for name in header]
    triples = enumerate(zip(stems, stems[1:], stems[2:], strict=False))
    return [at for at, (a, *more) in triples if a and all(n.startswith(f"{a} [") for n in more)]


def _find_form(quiz: Quiz) -> None:
    """Fill in a `Quiz` with the students, times and marks of a Google Forms quiz."""
    header, starts = quiz.sheet.header, _form_questions(quiz.sheet.header)
    # The time comes first, then any account, then the total. A form may also ask for a name.
    quiz.time, quiz.ids, quiz.names = 0, list(range(1, min(starts, default=0) - 1)), []
    for at in starts:
        marks = quiz.text(at + 1).str.split_exact("/", 1).struct.unnest()
        points, full = (_points(column.str.strip_chars()) for column in marks)
        if (full > 0).any():
            name = header[at] + f" ({len(quiz.questions) + 1})" * (header[at] in header[:at])
            quiz.questions.append(Question(name, at + 1, shares_of(points, full), at))
        elif re.match(_ASKS_WHO, header[at]):
            quiz.names.append(at)


FORMATS = (
    quiz_format("moodle", _find_moodle, fits_header=_is_moodle, question_name=_moodle_name),
    quiz_format(
        "canvas",
        _find_canvas,
        fits_header=lambda row: (pairs := _canvas_pairs(row)) and pairs[-1][0] == len(row) - 5,
        question_name=lambda name: re.sub(r"(?s)^(\d+):.*", r"\1", name),
    ),
    quiz_format("canvas-new-quizzes", _find_new_quiz, fits_header=_new_quiz_items),
    quiz_format(
        "gradescope",
        _find_gradescope,
        fits_header=lambda row: any(map(_GRADESCOPE_QUESTION.fullmatch, row)),
        question_name=lambda name: re.sub(r"(?s)(:.*| \(.* pts?\))$", "", name),
    ),
    quiz_format("google-forms", _find_form, fits_header=_form_questions),
)
