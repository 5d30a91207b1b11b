"""Damaged files for each reader, and what must still hold when one is accepted.

Every sample log ends with one answer by a student of its own. Damage to the rows above may be
refused, but must never lose or change that answer: that would be a silent misread.
"""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from contextlib import suppress
from functools import cache
from unittest.mock import patch

import polars as pl
import xlsxwriter

from beadtrace import InputError
from beadtrace.logs import read, read_cells, read_kc_mapping, read_table, read_with_summary
from beadtrace.logs.schema import ALWAYS, OPTIONAL
from beadtrace.logs.tabular import sources
from beadtrace.logs.tabular.table import MAX_TABLE_CELLS
from tests.logs.samples import PYKT_LINES, QUESTIONS, STATEMENTS, TEXTS

PIECES = [
    *(bytes([byte]) for byte in b"\"',;|\t\n\r\0 .-+_~%\\[]{}:019e\xff\xc3"),
    *(b'""', b"\r\n", b"~~", b"-1", b"NA", b"nan", b"inf", b"1e999", b"9" * 25, b"null", b"true"),
    *(b"\xef\xbb\xbf", b"\\ud800", b"__position", b"1/2/03", b"2024-02-30", b"+25:00", b"[]"),
    *(text.encode() for text in ("\N{LINE SEPARATOR}", "\N{ARABIC-INDIC DIGIT THREE}", "分", "²")),
]
VALUES = [None, True, 0, -1.5, 1e308, "", " ", "x", "\ud800", [], [[]], [1, None], {}, {"id": []}]
LISTS = {name: TEXTS[name] for name in ("pykt", "three-line", "four-line")} | {
    "six-line": PYKT_LINES
}
QUIZZES = ("moodle", "canvas", "canvas-new-quizzes", "gradescope", "google-forms", "wide", "matrix")
TABLES = [
    "Workspace,KC,Prior,Learn\nw,x,0.25,10%\nw,y,0.5,\nTotal,,,\n",
    'old_kc;new_kc;prior\nx;"y~~z";0,5\nz;;1\n',
    "Problem Hierarchy\tProblem Name\tStep Name\tKC (A)\tKC (A)\n(Unit) u\tp\ts\tx\t \n",
]


def damaged(content, random):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 1, 2, 3, 8])):
        at, other = (random.randrange(len(content) + 1) for _ in range(2))
        length = random.choice([0, 1, 1, 2, 5, 30])
        content[at : at + length] = random.choice(
            [
                b"",
                random.choice(PIECES),
                random.choice(PIECES),
                random.choice(PIECES) * random.choice([2, 3, 500]),
                random.randbytes(length),
                content[other : other + random.randrange(60)],
            ]
        )
    return bytes(content)


def checked(path):
    """The log, or None if it is refused."""
    try:
        log, summary = read_with_summary(path)
    except InputError as refusal:
        assert path.name in str(refusal) or "questions.csv" in str(refusal), "no file is named"
        return None
    assert ALWAYS.items() <= log.schema.items() <= {**ALWAYS, **OPTIONAL}.items(), "wrong types"
    assert not any(log[name].has_nulls() for name in ALWAYS), "a required cell is null"
    assert summary.attempts == log.height == summary.rows - sum(summary.dropped.values())
    return log


@cache
def last_answer(text, folder):
    (folder / "questions.csv").write_text(QUESTIONS, encoding="utf-8")
    (folder / "clean").write_text(text, encoding="utf-8")
    return read(folder / "clean").row(-1, named=True)


def check_last_answer(log, expected, names=("student", "correct", "kcs", "workspace")):
    if log is not None:
        kept = any(all(row[n] == expected[n] for n in names) for row in log.iter_rows(named=True))
        assert kept, "an undamaged answer was lost or changed"


def text_case(text, random, path, head=1, tail=1, **compared):
    expected, lines = last_answer(text, path.parent), text.encode().splitlines(keepends=True)
    if random.random() < 0.3:
        content = damaged(text.encode(), random)
        path.write_bytes(content[: random.choice([None, random.randrange(len(content) + 1)])])
        checked(path)
        return
    middle = damaged(b"".join(lines[head:-tail])[:-1], random)
    path.write_bytes(b"".join([*lines[:head], middle, b"\n", *lines[-tail:]]))
    with patch.object(sources, "BLOCK_BYTES", random.choice([2**20, 2**20, 100])):
        check_last_answer(checked(path), expected, **compared)


def delimited(random, path):
    name = random.choice(sorted(TEXTS.keys() - {*LISTS, *QUIZZES, "xapi", "assistments-2009"}))
    text_case(TEXTS[name], random, path)


def sequences(random, path):
    name = random.choice(list(LISTS))
    tail = {"pykt": 1, "three-line": 3, "four-line": 4, "six-line": 6}[name]
    text_case(LISTS[name], random, path, tail=tail, names=("correct", "kcs"))


def quizzes(random, path):
    path.write_bytes(damaged(TEXTS[random.choice(QUIZZES)].encode(), random))
    checked(path)


def xapi(random, path):
    if random.random() < 0.4:
        text_case(TEXTS["xapi"], random, path)
        return
    statements = json.loads(json.dumps(STATEMENTS))
    for _ in range(random.randint(1, 3)):
        holder, key = statements, random.randrange(len(statements) - 1)
        while holder[key] and isinstance(holder[key], dict | list) and random.random() < 0.85:
            holder = holder[key]
            key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        holder[key] = json.loads(json.dumps(random.choice(VALUES)))
    document = random.choice([statements, {"statements": statements}])
    path.write_text(json.dumps(document, indent=random.choice([None, 1])), encoding="utf-8")
    check_last_answer(checked(path), last_answer(TEXTS["xapi"], path.parent))


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


@cache
def containers():
    text, sheet = TEXTS["native"].encode(), io.BytesIO()
    table = pl.read_csv(text, try_parse_dates=True)
    with xlsxwriter.Workbook(sheet, {"in_memory": True}) as book:
        table.write_excel(book)
    packed = {"gzip": gzip.compress(text), "bzip2": bz2.compress(text), "xz": lzma.compress(text)}
    return packed | {"zip": zipped({"log.csv": text}), "excel": sheet.getvalue()}


def archives(random, path):
    kind, content = random.choice(list(containers().items()))
    if kind == "excel" and random.random() < 0.8:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            members = {name: book.read(name) for name in book.namelist()}
        name = random.choice(["xl/worksheets/sheet1.xml", random.choice(list(members))])
        path.write_bytes(zipped(members | {name: damaged(members[name], random)}))
        checked(path)
        return
    flipped = bytearray(content)
    flipped[random.randrange(len(content))] = random.randrange(256)
    path.write_bytes(random.choice([flipped, damaged(content, random)]))
    check_last_answer(checked(path), last_answer(TEXTS["native"], path.parent))


def tables(random, path):
    path.write_bytes(damaged(random.choice(TABLES).encode(), random))
    with suppress(InputError):
        mapping = read_kc_mapping(path)
        assert mapping.schema["kcs"] == ALWAYS["kcs"], "wrong types"
    with suppress(InputError):
        read_cells(path.read_bytes(), "the file", MAX_TABLE_CELLS)
    with suppress(InputError):
        prior = read_table(path, required=["prior"]).numbers("prior", 0, 1)
        assert prior.is_between(0, 1).all(), "a number is out of its bounds"


READERS = {case.__name__: case for case in (delimited, sequences, quizzes, xapi, archives, tables)}
