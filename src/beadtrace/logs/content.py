"""Reading the content file, which gives steps and KCs names, text, links, roles and answer keys."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from beadtrace.errors import InputError
from beadtrace.files import StrPath, is_local, local_path
from beadtrace.logs.kc_mapping import KEY_ALIASES, as_spelled_in, matching_rules
from beadtrace.logs.schema import KC_SEPARATOR, ROLES
from beadtrace.logs.tabular import MISSING, Cells, code_of, listed, loose_key
from beadtrace.logs.tabular.table import Table, read_table

SUBJECTS = ("workspace", "problem", "step", "kc")
FACTS = ("name", "text", "url", "role", "key")
ROLE_ADVICE = f"Write {', '.join(ROLES)} or nothing"

_ALIASES = {"kc": ["kcs", "skill"], "url": ["link"], "key": ["answer_key", "correct_answer"]}


def read_content(source: StrPath | pl.DataFrame | Any) -> pl.DataFrame:
    """Read a description of a log's content as one tidy table.

    source: a table (a file or a frame), or the folder that holds OATutor's `content-pool`.

    Returns the text columns `workspace`, `problem`, `step`, `kc`, `name`, `text`, `url`, `role` and
    `key`, null where the source says nothing. The source's other columns follow as text, under
    names in snake case; `embedding` is a list of floats. A row with a problem or a step describes
    that item, and its `kc` has the author's tags, joined by `~~`. Any other row describes its KC,
    or else its workspace. Where several answers are right, `key` joins them by `~~`.
    """
    name = None
    if is_local(source):
        folder = local_path(source)
        pool = folder if folder.name == "content-pool" else folder / "content-pool"
        if pool.is_dir():
            source, name = _oatutor_steps(pool), str(folder)
    table = read_table(source, aliases=KEY_ALIASES | _ALIASES, name=name)
    rows = table.rows
    if not set(SUBJECTS) & set(rows.columns):
        cause = f"no column says what each row describes, among {listed(rows.columns)}"
        raise InputError(f"{table.name}: {cause}. Give some of {listed(SUBJECTS)}.")
    if "role" in rows:
        rows = rows.with_columns(table.cells("role").coded(role_of, pl.String, f"{ROLE_ADVICE}."))
    if "embedding" in rows:
        rows = rows.with_columns(_embeddings(table))
    own = (pl.col(n) if n in rows else pl.lit(None, pl.String).alias(n) for n in SUBJECTS + FACTS)
    rows = rows.with_columns(own).select(*SUBJECTS, *FACTS, pl.exclude(*SUBJECTS, *FACTS))
    return rows.filter(pl.any_horizontal(pl.col(SUBJECTS).is_not_null()))


def content_for(rows: pl.DataFrame, content: pl.DataFrame, column: str) -> pl.Series:
    """Look up one of the content's columns for each row of a table.

    rows: any table with some of `workspace`, `problem`, `step` and `kc`, such as the attempts.
    content: a table from `read_content`.
    column: the content's column to look up, such as "text".

    Returns a series with a value for each row, or null. A blank key in the content matches
    anything, and the content row with the most keys wins. Content about a KC matches only a column
    named `kc`.
    """
    rules = content.filter(pl.col(column).is_not_null())
    return rules[column].gather(matching_rules(*_keys(rows, rules), list(SUBJECTS))[0])


def unmatched_content(steps: pl.DataFrame, content: pl.DataFrame) -> pl.DataFrame:
    """Return a table of the content's rows that describe nothing in a log.

    steps: the log's steps with their lists of `kcs`, or its attempts.

    The table has only `workspace`, `problem`, `step` and `kc`. A row that a more specific one
    overrules is no mistake, so it is not returned.
    """
    steps = steps.select(pl.selectors.by_name(*SUBJECTS[:3], require_all=False), kc="kcs").unique()
    asked, keys = _keys(steps.explode("kc", empty_as_null=True), content)
    used = keys[list(matching_rules(asked, keys, list(SUBJECTS))[1])]
    return keys.join(used, SUBJECTS, "anti", nulls_equal=True).sort("_rule").drop("_rule")


def _keys(rows: pl.DataFrame, content: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return two tables of the `SUBJECTS` columns, for `rows` and `content`, ready to be joined.

    The first has its workspaces spelled as in the content. The second numbers its rows in `_rule`.
    """
    about_item = pl.any_horizontal(pl.col("problem", "step").is_not_null())
    keys = content.select(*SUBJECTS[:3], pl.when(~about_item).then("kc")).with_row_index("_rule")
    asked = pl.concat([keys.select(SUBJECTS).clear(), rows], how="diagonal").select(SUBJECTS)
    return as_spelled_in(asked, keys["workspace"]), keys


def content_roles(attempts: pl.DataFrame, content: pl.DataFrame) -> pl.Series:
    """Look up each attempt's role in the content, by its step or else by its first KC.

    Returns a series of roles such as "pretest", with null where the content gives none.
    """
    return content_for(attempts.with_columns(kc=pl.col("kcs").list.first()), content, "role")


def role_of(word: str, among: Sequence[str] = ()) -> str | None:
    """Return the role that a word such as "Post-test" stands for.

    among: the only roles to look for, anywhere in the text, which gives None if it has none of
        them. Without it, any text but a role's name raises KeyError.
    """
    key, known = loose_key(word).removesuffix("ing"), {role: role for role in ROLES}
    return next((role for role in among if role in key), None) if among else known[key]


def marked(answers: Cells, keys: pl.Series) -> pl.Series:
    """Grade answers by their keys, ignoring case: 1 if right, 0 if not, null if either is blank."""
    right = {k: list(map(code_of, k.split(KC_SEPARATOR))) for k in keys.unique().drop_nulls()}
    blanks = {"", *MISSING}.difference(*right.values())
    given = answers.coded(lambda code: None if code in blanks else code, pl.String, "")
    accepted = keys.replace_strict(right, default=None, return_dtype=pl.List(pl.String))
    return pl.select(pl.lit(given).is_in(pl.lit(accepted)).cast(pl.Float64)).to_series()


def _embeddings(table: Table) -> pl.Series:
    """Parse a table's `embedding` column from text, such as "[0.1, -0.3]", into lists of floats."""
    parts = table.rows["embedding"].str.extract_all(r"[^\s,;\[\]{}()]+")
    vectors = parts.cast(pl.List(pl.Float64), strict=False)
    lengths = vectors.list.eval(pl.element().is_finite()).list.sum()
    advice = "Write each embedding as the same count of numbers, such as [0.1, -0.3]."
    table.refuse(lengths != parts.list.len().max(), "embedding", advice)
    return vectors


def _oatutor_steps(pool: Path) -> pl.DataFrame:
    """Read OATutor's content folder as a frame with each step's text, answer key and KCs."""

    def loaded(path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes())) if path.is_file() else {}
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path}: not OATutor's JSON ({error}). Mend or remove it.") from error

    def joined(parts: Any, separator: str = KC_SEPARATOR) -> str:
        parts = parts if isinstance(parts, list) else [parts]
        return separator.join(str(part) for part in parts if part not in (None, ""))

    skills, rows = loaded(pool.parent / "skillModel.json"), []
    for folder in sorted(pool.iterdir()):
        problem = loaded(folder / f"{folder.name}.json")
        for place in sorted(filter(Path.is_dir, folder.glob("steps/*"))):
            step = loaded(place / f"{place.name}.json")
            text = [problem.get("body"), step.get("stepTitle"), step.get("stepBody")]
            cells = [folder.name, place.name, skills.get(place.name), problem.get("title")]
            cells += [step.get("stepAnswer"), problem.get("courseName"), problem.get("lesson")]
            rows.append([*map(joined, cells), joined(text, " ")])
    header = ["problem", "step", "kc", "name", "key", "course", "lesson", "text"]
    return pl.DataFrame(rows, header, orient="row")
