"""Writing the attempts table as files that `read` takes back without options."""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath, quote_formulas, replacing, write_text
from beadtrace.logs.formats.datashop import STUDENT_STEP
from beadtrace.logs.formats.xapi import ADL_VERBS, EXTENDED, HOME_PAGE, OURS, STATUS_VERBS
from beadtrace.logs.schema import ALWAYS, FLAGS, JOINED_KCS, KC_SEPARATOR, MATHIA_STATUSES, OPTIONAL

_TIME_LAYOUT = "%Y-%m-%d %H:%M:%S%.f"
_OPPORTUNITY = "Opportunity (Default)"
_STATEMENTS_AT_ONCE = 20_000
_ITEM = ("workspace", "problem", "step")


def check_native_name(path: StrPath) -> None:
    """Raise `InputError` if a path ends in a file type that `write_native` cannot write."""
    if Path(path).suffix.lower() not in (".parquet", ".csv", ".tsv", ".txt", ".gz", ""):
        raise InputError(f"{path}: cannot write this kind of file. End it in .parquet or .csv.")


def write_native(attempts: pl.DataFrame | pl.LazyFrame, path: StrPath) -> None:
    """Write the attempts table as Parquet, CSV, TSV or gzipped text, as the file's name says."""
    check_native_name(path)
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]]
    with replacing(path) as scratch:
        if suffixes[-1:] == [".parquet"]:
            attempts.lazy().sink_parquet(scratch)
            return
        _as_csv(attempts.lazy()).sink_csv(
            scratch,
            separator="\t" if ".tsv" in suffixes else ",",
            datetime_format=_TIME_LAYOUT,
            compression="gzip" if suffixes[-1:] == [".gz"] else "uncompressed",
            check_extension=False,
        )


def native_csv(attempts: pl.DataFrame) -> str:
    """Return the attempts table as CSV text, in beadtrace's own format."""
    return _as_csv(attempts.lazy()).collect().write_csv(datetime_format=_TIME_LAYOUT)


def _as_csv(attempts: pl.LazyFrame) -> pl.LazyFrame:
    flat = attempts.with_columns(JOINED_KCS, pl.col("correct").cast(int)).drop("kc", strict=False)
    return flat.rename({"kcs": "kc"}).map_batches(quote_formulas, streamable=True)


def student_step_text(attempts: pl.DataFrame) -> str:
    """Return the attempts as the text of a DataShop student-step export.

    Columns that DataShop lacks become custom fields.
    """
    rows = attempts.with_row_index("Row", 1).sort("order", maintain_order=True)
    tags = rows.select("Row", "student", "kcs").explode("kcs", empty_as_null=False)
    tags = tags.with_columns(_count_within("student", "kcs").cast(pl.String).alias(_OPPORTUNITY))
    opportunities = tags.group_by("Row").agg(pl.col(_OPPORTUNITY).str.join(KC_SEPARATOR))
    step = [name for name in _ITEM if name in attempts]
    outcome = pl.col("correct").replace_strict({True: "correct", False: "incorrect"})
    cells = {"correct": outcome, "status": pl.col("status").replace(MATHIA_STATUSES)}

    def columns(*roles: str) -> list[pl.Expr]:
        headers = {role: STUDENT_STEP.columns_for(role)[0] for role in roles if role in attempts}
        return [cells.get(role, pl.col(role)).alias(name) for role, name in headers.items()]

    others = [name for name in attempts.columns if name not in ALWAYS and name not in OPTIONAL]
    table = rows.join(opportunities, on="Row", how="left", maintain_order="left").select(
        "Row",
        *columns("student", "workspace", "problem"),
        _count_within("student", *step).alias("Problem View"),
        *columns("step", "time", "seconds", "correct", "errors", "hints"),
        JOINED_KCS.alias("KC (Default)"),
        _OPPORTUNITY,
        *columns("status", "answer", "role", "score", "order", *FLAGS),
        *(pl.col(name).alias(f"CF ({name})") for name in others),
    )
    return quote_formulas(table.sort("Row")).write_csv(separator="\t", datetime_format=_TIME_LAYOUT)


def _count_within(*keys: str) -> pl.Expr:
    return pl.int_range(1, pl.len() + 1).over(keys)


def write_student_step(attempts: pl.DataFrame, path: StrPath) -> None:
    """Write the attempts in DataShop's student-step layout."""
    write_text(student_step_text(attempts), path)


def xapi_text(attempts: pl.DataFrame) -> Iterator[str]:
    """Yield, piece by piece, the text of a JSON array with an xAPI statement for each attempt."""
    yield "["
    for number, lines in enumerate(_statements(attempts)):
        yield (",\n" if number else "\n") + lines.str.join(",\n").item()
    yield "\n]\n"


def write_xapi(attempts: pl.DataFrame, path: StrPath) -> None:
    """Write the attempts as xAPI statements: one a line for .jsonl or .ndjson, or else an array."""
    pieces = xapi_text(attempts)
    if Path(path).suffix.lower() in (".jsonl", ".ndjson"):
        pieces = (lines.str.join("\n").item() + "\n" for lines in _statements(attempts))
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(pieces)


def _statements(attempts: pl.DataFrame) -> Iterator[pl.Series]:
    """Yield xAPI statements as series of JSON text: one for each attempt, then each status.

    A record store rejects a second statement with the same id and other content. So each id is a
    digest of its statement, and a student's status, which changes, has statements of its own.
    """
    seen = Counter[bytes]()
    for rows in attempts.iter_slices(_STATEMENTS_AT_ONCE):
        yield _with_ids(_answers(rows), seen)
    if "status" in attempts:
        statuses = attempts.select("student", "workspace", "status").drop_nulls()
        for rows in statuses.unique(maintain_order=True).iter_slices(_STATEMENTS_AT_ONCE):
            yield _with_ids(_statuses(rows), seen)


def _answers(rows: pl.DataFrame) -> pl.Series:
    """Encode each attempt as an xAPI "answered" statement, in JSON that `_with_ids` finishes."""

    def own(name: str) -> pl.Expr:
        return pl.col(name) if name in rows else pl.lit(None, pl.String)

    duration = pl.format("PT{}S", own("seconds").cast(pl.Decimal(38, 6), strict=False))
    score = pl.when(own("score").is_not_null()).then(pl.struct(scaled=own("score")))
    duration = duration.str.replace(r"\.?0*S$", "S")
    result = pl.struct(success="correct", score=score, response=own("answer"), duration=duration)
    time = own("time").cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    named = [name for name in ("workspace", "step", *EXTENDED) if name != "status"]
    extensions = pl.struct(own(name).alias(OURS + name) for name in named)
    parents = pl.struct(parent=pl.concat_list(_activity(rows, "workspace")))
    context = pl.struct(contextActivities=parents, extensions=extensions)
    item = _activity(rows, *(name for name in _ITEM if name in rows))
    rest = {"result": result, "timestamp": time, "context": context}
    return _json(rows, pl.lit("answered"), object=item, **rest)


def _statuses(rows: pl.DataFrame) -> pl.Series:
    """Encode each student's status in a workspace as xAPI JSON that `_with_ids` finishes."""
    extensions = pl.struct(pl.col("workspace", "status").name.prefix(OURS))
    verb, context = pl.col("status").replace(STATUS_VERBS), pl.struct(extensions=extensions)
    return _json(rows, verb, object=_activity(rows, "workspace"), context=context)


def _json(rows: pl.DataFrame, word: pl.Expr, **members: Any) -> pl.Series:
    """Encode each row as the JSON of an xAPI statement with the verb `word` and these members.

    Nulls are left out. So are the opening brace and the last two, so that `_with_ids` can add ids.
    """
    account = pl.struct(homePage=pl.lit(HOME_PAGE), name="student")
    actor = pl.struct(objectType=pl.lit("Agent"), account=account)
    verb = pl.struct(id=ADL_VERBS + word, display=pl.struct(word.alias("en-US")))
    text = pl.struct(actor=actor, verb=verb, **members).struct.json_encode()
    text = text.str.replace_all(r',"[\w:]+":null|"[\w:]+":null,', "")
    return rows.select(text.str.slice(1).str.head(-2)).to_series()


def _with_ids(members: pl.Series, seen: Counter[bytes]) -> pl.Series:
    """Finish each statement's JSON with an id and a registration, both hashed from its content.

    Its own registration makes each attempt a first one, also at a step met before.
    """

    def digest(text: bytes) -> str:
        found = blake2b(text, digest_size=32).digest()
        seen[found] += 1  # Rows that are alike in every way still get an id each.
        return (found if seen[found] == 1 else blake2b(found * seen[found]).digest()).hex()

    digits = pl.Series([digest(text) for text in members.cast(pl.Binary)])
    parts, uuid = "(.{8})(.{4})(.{3})(.{3})(.{12})..", "$1-$2-4$3-8$4-$5"
    first, second = (digits.str.slice(start, 32).str.replace(parts, uuid) for start in (0, 32))
    return '{"id":"' + first + '",' + members + ',"registration":"' + second + '"}}'


def _activity(rows: pl.DataFrame, *names: str) -> pl.Expr:
    """Build a Polars expression for the xAPI activity, such as a step, that these columns name."""
    escapes = {n: {v: quote(v, safe="") for v in rows[n].unique().drop_nulls()} for n in names}
    escaped = (pl.col(name).replace(escapes[name]) for name in names)
    path = f"{OURS}activity:" + pl.concat_str(escaped, separator="/", ignore_nulls=True)
    definition = pl.struct(name=pl.struct(und=pl.coalesce(names[::-1])))
    return pl.struct(objectType=pl.lit("Activity"), id=path, definition=definition)
