"""EdNet KT1, which has one file per student, and is graded against a table of questions."""

from collections.abc import Iterator, Sequence

import polars as pl

from beadtrace.errors import InputError
from beadtrace.logs.formats.base import Format, Found, roles
from beadtrace.logs.options import Options
from beadtrace.logs.tabular import BLOCK_ROWS, ROW, Cells, File, Sheet, by_position, tidy
from beadtrace.logs.tabular.table import open_table, text_table
from beadtrace.parallel import grouped

_QUESTIONS = ("question_id", "correct_answer", "part", "tags")
_LOGGED = ("timestamp", "question_id", "user_answer", "elapsed_time")
_IS_RIGHT = pl.col("user_answer") == pl.col("correct_answer")
_HEADER = ["user_id", *_LOGGED, "part", "tags", "solving_id"]


def _mark(found: list[Found], others: list[Found], options: Options) -> None:
    """Merge EdNet's student files into one table, and grade each answer by questions.csv.

    That table replaces the contents of `found`. The questions are taken out of `others`, or else
    looked for in nearby folders.
    """
    given = [one for one in others if None not in map(one.table.find, _QUESTIONS)][:1]
    others[:] = [one for one in others if one not in given]
    questions = given[0].table if given else _questions_near(found[0].file)
    key, students = text_table(questions, _columns(questions, _QUESTIONS)), list(found)
    key = key.unique("question_id", keep="first").with_columns(pl.col("tags").replace("-1", None))

    def logged() -> Iterator[pl.DataFrame]:
        for one in students:
            columns = _columns(one.table, _LOGGED) | one.table.positions(("user_id", "solving_id"))
            about = {"user_id": one.file.stem if one.file else "u", "file": one.table.name}
            for block in one.table.blocks(list(columns.values())):
                own = {name: block[str(at)].cast(pl.String) for name, at in columns.items()}
                yield pl.DataFrame({**about, **own, ROW: block[ROW]})

    def blocks(wanted: Sequence[int]) -> Iterator[pl.DataFrame]:
        for some in grouped(logged(), len, BLOCK_ROWS):
            table = pl.concat(some, how="diagonal", rechunk=True)
            table = table.with_columns(tidy(table[name]) for name in ("question_id", "user_answer"))
            table = table.filter(pl.any_horizontal(pl.col(_LOGGED).is_not_null()))
            table = table.join(key, on="question_id", how="left", maintain_order="left")
            for name in table["file"].filter(unknown := table["correct_answer"].is_null()).head(1):
                advice = f"{questions.name} gives no answer for it. Use the one from this release."
                Cells(table["question_id"], table[ROW], name, "question_id").refuse(unknown, advice)
            table = table.with_columns(pl.col("user_answer", "correct_answer").str.to_lowercase())
            yield by_position(table.with_columns(_IS_RIGHT), _HEADER, wanted)

    first, more = found[0].table, " or a file after it" * (len(found) > 1)
    sheet = Sheet(first.name + more, _HEADER, blocks, semicolons=first.semicolons)
    found[:] = [Found(found[0].file, sheet, FORMAT)]


def _columns(sheet: Sheet, names: Sequence[str]) -> dict[str, int]:
    found = sheet.positions(names)
    for name in (name for name in names if name not in found):
        raise InputError(f"{sheet.name}: no column {name!r}. Download it from EdNet again.")
    return found


def _questions_near(file: File | None) -> Sheet:
    """Find and open EdNet's questions.csv in the folders around one student's file.

    Returns it as a `Sheet`, or raises `InputError` if there is none.
    """
    folders = file.path.parents[:3] if file and file.path else ()
    for path in (f / name for f in folders for name in ("questions.csv", "contents/questions.csv")):
        if path.is_file():
            return open_table(path, lambda row: "question_id" in row)
    cause = f"{file.name if file else 'The frame'}: an EdNet log holds no outcomes."
    raise InputError(f"{cause} Give EdNet's questions.csv with it, or put that in the same folder.")


FORMAT = Format(
    "ednet-kt1",
    roles(student="user_id", kc="tags", workspace="part", problem="question_id", time="timestamp")
    | roles(correct="user_answer", seconds="elapsed_time"),
    fits_header=lambda row: {"solving_id", "question_id", "user_answer"} <= {*map(str.lower, row)},
    reshape=_mark,
    kc_separator=";",
    prepared=True,
    milliseconds=True,
    ungraded_work=True,
)
