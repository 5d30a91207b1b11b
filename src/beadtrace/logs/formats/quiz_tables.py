"""Wide tables, with a row for each student and a column for each question.

This module reshapes any such table to a row per answer, and recognises the plain ones.
`quiz_reports` recognises those that a platform exports.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import translate
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from beadtrace.errors import InputError, Option
from beadtrace.logs import tabular
from beadtrace.logs.content import content_for, marked
from beadtrace.logs.formats import base
from beadtrace.logs.formats.base import NATIVE_ROLES, NOT_A_MARK, OUTCOMES, Format, Found
from beadtrace.logs.options import Options
from beadtrace.logs.tabular import ROW, Cells, File, Sheet, as_text, code_of, header_key, listed

IDS = ["student", "student id", "user id", "id", "SID", "ID number", "Username", "user"]
IDS += ["Email address", "email"]
NAMES = ("Last name", "Surname", "First name", "name", "student name", "pupil", "learner")
TIMES = ("time", "Started on", "Started", "submitted", "Submission Time", "date", "timestamp")

_NUMBERED = re.compile(r"\D{0,20}\d+[a-z]?(\W.*|_.*)?")
_MARK_WORD = re.compile(r"(?i)[\W_]*(scores?|marks?|points?|pts|correct|grade)[\W_]*")
_ANSWER_WORD = re.compile(r"(?i)[\W_]*(response|answer|choice)[\W_]*")
_ABOUT_A_STUDENT = re.compile(r"(^|_)(score|grade|class|year|age|gender|sex|group|school)($|_)")
_FULL_MARKS = r"(?i)^(max(imum)?\.? (points|marks?|score)|points possible|out of):?$"
_TOTAL = r"totals?|sum(me)?|average|avg|mean|median|maximum|mittelwert|moyenne|promedio|percent|%"
_NO_STUDENT = rf"{_FULL_MARKS}|^((class|overall|grand|answer) )?({_TOTAL}|key)( score| correct)?:?$"
_NOT_MARKED = ("requires grading", "not yet graded", "ungraded", "absent", "abs", "ex")
_SCORE = r"(?:[01](?:\.0+)?|NA|\.)"
_MATRIX_LINE = re.compile(rf"{_SCORE}?(?:[,;\t ]{_SCORE}?)+")


class Question(NamedTuple):
    """One question of a `Quiz`: its name, its marks, and the positions of its columns."""

    name: str | pl.Series  # A series where each row has its own question at this place.
    column: int  # The position of its marks in the header.
    marks: pl.Series  # Shares of full marks where those are known, and null where ungraded.
    answer: int | None = None


@dataclass
class Quiz:
    """A table of students by questions, and the positions of its id, time and question columns."""

    sheet: Sheet
    block: pl.DataFrame
    options: Options
    ids: list[int]  # Columns that may identify a student alone, the best first.
    names: list[int]
    time: int | None
    questions: list[Question] = field(default_factory=list)

    def cells(self, position: int) -> Cells:
        return self.sheet.cells(self.block, position)

    def text(self, position: int) -> pl.Series:
        return self.block[str(position)]

    def students(self) -> list[int]:
        """Return the positions of the columns that together identify a student.

        That is one id column, if it has no blanks and tells students apart best. Otherwise it is
        all the name and id columns.
        """
        own = self.block.select(str(at) for at in {*self.ids, *self.names})
        own = own.remove(pl.all_horizontal(pl.all().is_null())) if own.width else own
        every = own.n_unique(list(map(str, self.names))) if self.names else 0
        whole = {at: own[str(at)].n_unique() for at in self.ids if not own[str(at)].has_nulls()}
        best = [at for at, count in whole.items() if count >= max([every, *whole.values()])]
        return best[:1] or [*self.names, *self.ids]


Finder = Callable[[Quiz], None]


def quiz_format(name: str, find: Finder, **more: Any) -> Format:
    """Declare the `Format` of a table of students by questions. `find` locates its columns."""
    roles = {role: role for role in ("student", "correct", "kc", "workspace", "problem", "time")}
    roles |= {"answer": "answer"} | ({} if find is _find_plain else {"view": "time"})
    reshape = partial(_melt_each, find)
    more |= {"prepared": True, "in_sittings": True, "ungraded_work": True}
    return Format(name, roles, reshape=reshape, **more)


def _melt_each(find: Finder, found: list[Found], others: list[Found], options: Options) -> None:
    """Reshape each table in `found`, in place, from students by questions to a row per answer.

    A table with no questions is moved to `others` if it is one of several from a folder. Otherwise
    it raises `NotATableError`.
    """
    several = len(found) > 1
    for number, one in enumerate(list(found), 1):
        sheet = one.table
        ids, names = ([*dict.fromkeys(sheet.positions(some).values())] for some in (IDS, NAMES))
        block = tabular.text_cells(sheet, most_cells=2**63)
        quiz = Quiz(replace(sheet, typed=False), block, options, ids, names, sheet.find(*TIMES))
        find(quiz)
        if quiz.questions:
            # A report does not name its quiz, and each quiz has a question 1.
            title = one.file.stem if one.file and find is not _find_plain else None
            one.sheet = _melted(quiz, title, f"{number}-" * several)
        elif one.file and one.file.in_folder and len(found) > 1:
            found.remove(one)
            others.append(Found(one.file, sheet, None))
        else:
            cause = f"{sheet.name}: no column holds a question's marks. Found"
            advice = "Export the report that has marks, such as Moodle's Grades; or name them with "
            keys = "; or mark the answers with ", Option("content", "KEYS")
            shown = f"{cause} {listed(sheet.header)}. "
            raise tabular.NotATableError(shown, advice, Option("questions", "PATTERN"), keys)


def _melted(quiz: Quiz, title: str | None, label: str) -> Sheet:
    """Reshape a table of students by questions into a sheet with one row per answer.

    title: the quiz's name, which becomes the workspace and stands in for a KC, or None.
    label: a prefix for the row numbers that name students where no column does.
    """
    sheet, options, questions, who = quiz.sheet, quiz.options, quiz.questions, quiz.students()
    is_pooled = title and label and options.columns.get("workspace") == ""
    answers = pl.concat(
        pl.select(
            at=pl.int_range(quiz.block.height),
            problem=pl.lit(f"{title}: " if is_pooled else "") + pl.lit(question.name),
            correct=question.marks.cast(pl.Float64),
            answer=pl.lit("") if question.answer is None else quiz.text(question.answer),
        )
        for question in questions
    ).sort("at", maintain_order=True)
    names = [quiz.text(at) for at in who] or [label + as_text(quiz.block[ROW])]
    student = pl.concat_str(names, separator=", ", ignore_nulls=True)
    own = quiz.block.with_columns(student=student, kc=pl.lit(title or "all"))
    made = ["student", "correct", "problem", *["workspace"] * bool(title)]
    made += ["answer"] * (questions[0].answer is not None) + ["kc"] * (not options.kc_model)
    # Canvas's `attempt` counts sittings, each of which is an opportunity.
    taken, marks = (*made, "attempt", "status", "time"), {question.column for question in questions}
    rest = {name: at for at, name in enumerate(sheet.header) if header_key(name) not in taken}
    columns = {name: "kc" if name == "workspace" else name for name in made}
    columns |= {name: str(at) for name, at in rest.items() if at not in marks}
    columns |= {} if (sitting := sheet.find("attempt")) is None else {"sitting": str(sitting)}
    columns |= {} if quiz.time is None else {"time": str(quiz.time)}

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        sources = {ROW: ROW} | {str(at): list(columns.values())[at] for at in wanted}
        for some in answers.iter_slices(tabular.BLOCK_ROWS):
            cells = {n: some[c] if c in some else own[c][some["at"]] for n, c in sources.items()}
            yield pl.DataFrame(cells)

    if "kc" in made:
        note = "The quiz stands in for one KC. To give each question's, add "
        sheet.notes.add((note, Option("kc_model", "FILE")))
    used: dict[str, Any] = {"student": who, "correct": sorted(marks), "time": {quiz.time} - {None}}
    used["answer"] = [question.answer for question in questions if question.answer is not None]
    origins = {n: listed((sheet.header[at] for at in some), 40) for n, some in used.items()}
    origins |= {"student": origins["student"] or "the row's number", "problem": "the header"}
    origins |= dict.fromkeys(("workspace", "kc"), "the quiz")
    return replace(sheet, header=list(columns), blocks=blocks, origins=origins)


def _find_plain(quiz: Quiz) -> None:
    """Fill in a `Quiz` from a plain table, whose question columns hold marks or answers."""
    sheet, options, header = quiz.sheet, quiz.options, quiz.sheet.header
    kept = [*options.columns.values(), *options.factors, *(one.column for one in options.where)]
    about = sheet.positions((*IDS, *NAMES, *TIMES, *NATIVE_ROLES, "index", *kept)).values()
    free = {at: name for at, name in enumerate(header) if at not in about and name}
    keys = _keys(quiz, free)
    chosen = list(keys) or _mark_columns(quiz, free)
    if keys and (unmarked := [name for at, name in free.items() if at not in keys]):
        sheet.notes.add(f"Columns left out for having no key in the content: {listed(unmarked)}.")
    if not (quiz.ids or quiz.names) and 0 not in (*chosen, quiz.time):
        quiz.ids = [0]
    labels = pl.exclude(ROW, *map(str, chosen))
    full = quiz.block.filter(pl.any_horizontal(False, labels.str.contains(_FULL_MARKS)))
    for at in (*quiz.ids, *quiz.names):
        # Beside a first name, "Key" or "Mean" is a surname.
        pattern = _FULL_MARKS if at in quiz.names and len(quiz.names) > 1 else _NO_STUDENT
        if (is_summary := quiz.text(at).str.contains(pattern).fill_null(False)).any():
            sheet.notes.add(f"Rows left out: {listed(quiz.text(at).filter(is_summary))}.")
            quiz.block = quiz.block.filter(~is_summary)
    answers = {_ANSWER_WORD.sub("", n): at for at, n in free.items() if _ANSWER_WORD.search(n)}
    for at in chosen:
        if keys:
            marks = marked(quiz.cells(at).without(options.missing), pl.Series([keys[at]]))
            quiz.questions.append(Question(header[at], at, marks, at))
        else:
            name = stem if (stem := _MARK_WORD.sub("", header[at])) in answers else header[at]
            answer = answers.get(name) if name != header[at] else None
            marks = _marks(quiz.cells(at), options, sheet.cells(full, at).numbers().max())
            quiz.questions.append(Question(name, at, marks, answer))


def _keys(quiz: Quiz, free: dict[int, str]) -> dict[int, str]:
    """Map the position of each column in `free` to its answer key, if the content has one.

    The result is {} if there is no content, or if those columns already hold marks of 0 and 1.
    """
    if quiz.options.content is None:
        return {}
    plain = pl.col("problem").cast(pl.String).str.replace_all(" ", "").str.to_lowercase()
    names = pl.DataFrame({"problem": list(free.values())}).select(plain)
    found = content_for(names, quiz.options.content.with_columns(plain), "key")
    keys = {at: key for at, key in zip(free, found, strict=True) if key}
    cells = {code_of(text) for at in keys for text in quiz.cells(at).filled().drop_nulls().unique()}
    return {} if cells <= {"0", "1"} and not set(keys.values()) <= {"0", "1"} else keys


def _mark_columns(quiz: Quiz, free: dict[int, str]) -> list[int]:
    """Return the positions of the columns with questions' marks, leaving out totals and ids."""
    if patterns := quiz.options.questions:
        fitting = questions_among(free.values(), patterns)
        free = {at: name for at, name in free.items() if name in fitting}
    elif any(re.search(r"/\s*\d+[.,]\d+$", name) for name in free.values()):
        return []  # Moodle's Responses report has a grade out of so many, and no marks.
    others = {n for n in free.values() if NOT_A_MARK.search(header_key(n))} - set(patterns)
    free = {at: name for at, name in free.items() if name not in others}
    numbered = [at for at, name in free.items() if _NUMBERED.fullmatch(name)]
    if scores := [at for at in numbered if _MARK_WORD.search(free[at])]:
        return scores
    if patterns or 2 * len(numbered) > len(free):
        return list(free) if patterns else numbered
    marks = {}
    for at in (at for at, name in free.items() if not _ABOUT_A_STUDENT.search(header_key(name))):
        with suppress(InputError):  # A column of text is not a question's.
            marks[at] = _marks(quiz.cells(at), replace(quiz.options, pass_score=0, missing=[""]))
    whole = pl.select(pl.sum_horizontal(0, *marks.values())).to_series()
    # A total in any language is half of the sum of every column, itself included.
    totals = [at for at, own in marks.items() if len(marks) > 2 and (2 * own == whole).all()]
    return [at for at, own in marks.items() if at not in totals[-1:] and own.count()]


def questions_among(names: Iterable[str], patterns: Sequence[str]) -> set[str]:
    """Return the set of names that match any pattern, ignoring case.

    A pattern is tried as a wildcard and, if that matches nothing, as a regular expression.
    """
    names, found = list(names), set[str]()
    for pattern in patterns:
        wild = {n for n in names if n == pattern or re.match(translate(pattern), n, re.I)}
        with suppress(re.error):
            found |= wild or set(filter(re.compile(pattern, re.I).search, names))
    return found


def _marks(cells: Cells, options: Options, full: Any = None) -> pl.Series:
    """Parse a question's column as numbers, which are shares of `full` marks if those are known.

    A likely code for no answer, such as 99, is refused.
    """
    words = {word: None if mark is None else str(mark % 2) for word, mark in OUTCOMES.items()}
    words |= dict.fromkeys((*_NOT_MARKED, *map(code_of, options.missing)))
    plain = {t: words.get(code_of(t), t) for t in cells.values.unique().drop_nulls()}
    text = cells.values.replace(plain)
    keys = "If these are the options chosen, give their keys with ", Option("content", "FILE"), "."
    cells.refuse(text.str.contains("^[A-Za-z]$"), keys)
    marks = cells.holding(text).numbers()
    if options.pass_score is None:
        cells.refuse(~marks.is_between(0, full or 1), base.OUTCOME_ADVICE)
    elif not options.missing:
        nines = marks.is_in([9.0, 99.0, 999.0, 9999.0, 99999.0])
        advice = "If this stands for no answer, name it with ", Option("missing", "CODE"), "."
        far_above = marks > 3 * marks.filter(~nines).to_frame().max().fill_null(33).item()
        cells.refuse((marks <= -1) | (nines & far_above), (advice, " If not, give an empty code."))
    return shares_of(marks, full) if full else marks


def shares_of(points: pl.Series, full_marks: float | pl.Series) -> pl.Series:
    """Divide points by full marks to get scores from 0 to 1. A question worth nothing gets null."""
    share = pl.when(pl.lit(full_marks) > 0).then(pl.lit(points) / full_marks)
    return pl.select(share.round(9).clip(0, 1)).to_series()


def _is_plain(header: Sequence[str]) -> bool:
    """Return whether a header looks like a plain table of numbered questions: Q1, Q2 and so on."""
    numbered = [name for name in header if re.fullmatch(r"\D{0,20}\d+[a-z]?", name)]
    alike = len({re.sub(r"\d+[a-z]?$", "", name) for name in numbered}) == 1
    known = set(map(header_key, (*IDS, *NAMES, "", "index")))
    counts = [[str(start + n) for n in range(len(header))] for start in (0, 1)]
    is_bare = numbered == list(header) and (not header[0].isdigit() or numbered in counts)
    is_named = is_bare or any(header_key(name) in known for name in header)
    return alike and is_named and len(set(numbered)) == len(numbered) >= max(2, len(header) / 2)


def _is_matrix(text: str) -> bool:
    lines = [line for line in text.splitlines()[:50] if line.strip()]
    return len(lines) > 1 and all(map(_MATRIX_LINE.fullmatch, lines[:-1]))


def _matrix_sheet(file: File) -> Sheet:
    """Open a headerless matrix of marks as a sheet, with its questions numbered from 1."""
    first = "".join(file.text_head().lstrip("\r\n").splitlines()[:1])
    separator = next((mark for mark in ",;\t" if mark in first), " ")
    width = len(first.rstrip(" ").split(separator))
    return tabular.text_sheet(file, [str(n + 1) for n in range(width)], separator)


WIDE = quiz_format("wide", _find_plain, fits_header=_is_plain, last_resort=True)
MATRIX = quiz_format("matrix", _find_plain, fits_text=_is_matrix, open=_matrix_sheet)
