"""Reading a log for a model, in the way that its training log was read."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from beadtrace import logs
from beadtrace.arguments import is_pandas
from beadtrace.errors import InputError, Message, Option
from beadtrace.files import StrPath
from beadtrace.logs.options import Options
from beadtrace.logs.schema import ALWAYS, SURVEY
from beadtrace.logs.tabular import as_frame
from beadtrace.models.histories import Histories
from beadtrace.models.options import chosen

if TYPE_CHECKING:
    import pandas

Log = Union[StrPath, Sequence[StrPath], pl.DataFrame, "pandas.DataFrame", Histories]
"""A path, folder or URL, several of them, or a Polars or pandas frame."""

Reading = Mapping[str, Any]
"""Options of `beadtrace.read`, by name."""

_NONE: Reading = MappingProxyType({})
_LAYOUT = ("format", "kc_model", "columns")  # They describe one file, so they go together.
_OF_ONE_RUN = ("where", "factors", "extras", "lessons", "content")
_ELSEWHERE = "://"  # All that is kept of an address, which may hold a password.


class Reader(NamedTuple):
    """The options with which to read a log for a model."""

    given: Reading = _NONE  # The options given now.
    extras: Sequence[str] = ()  # Further columns to keep.
    saved: Reading = _NONE  # The training log's options, which hold unless they are replaced.

    def attempts(self, log: Log, read: Callable[..., pl.DataFrame] = logs.read) -> pl.DataFrame:
        """Read a log as an attempts table, with its lessons. `read` does the reading itself."""
        source = log.attempts if isinstance(log, Histories) else log
        given = chosen(**self.given)
        kept = {} if _is_read(source) else _reused(self.saved, given)
        extras = [*Options.of(given).extras, *self.extras]
        try:
            return read(source, **{"lessons": True} | kept | given | {"extras": extras})
        except InputError as error:
            if not kept:
                raise
            raise InputError(error, "\n", _described(kept)) from error

    def histories(self, log: Log, read: Callable[..., pl.DataFrame] = logs.read) -> Histories:
        """Read a log, drop its survey rows, and return it as `Histories`."""
        if isinstance(log, Histories) and not self.given:
            return log
        return Histories(without_surveys(self.attempts(log, read)))

    def labelled(self, log: Any, y: ArrayLike | None) -> pl.DataFrame:
        """Read scikit-learn's X as an attempts table with the same rows.

        y: the outcomes, which replace any in the log. With neither, no row has an answer.
        """
        outcomes = None if y is None else _as_outcomes(y)
        try:
            attempts = self.attempts(log)
        except InputError:
            frame = as_frame(log) if hasattr(log, "columns") else None
            if frame is None or "correct" in log.columns:
                raise
            # The reader needs outcomes, and must not take these equal ones for copies.
            keeping = self._replace(given={**self.given, "copies": "keep"})
            attempts = keeping.attempts(frame.with_columns(correct=False))
            attempts = attempts.with_columns(correct=pl.lit(None, pl.Boolean))
        for given in (log, outcomes):
            if (rows := getattr(given, "shape", attempts.shape)[0]) != attempts.height:
                raise InputError(
                    f"These {rows:,} rows meet {attempts.height:,} first attempts, and "
                    "scikit-learn needs one for each row. Give it what beadtrace.read(log) returns."
                )
        if outcomes is None or outcomes.equals(attempts["correct"]):
            return attempts
        return attempts.drop("score", strict=False).with_columns(outcomes)


def without_surveys(attempts: pl.DataFrame) -> pl.DataFrame:
    """Drop ratings and other prompts, which are neither answers nor chances to learn."""
    return attempts.filter(pl.col("role") != SURVEY) if "role" in attempts else attempts


def _as_outcomes(y: ArrayLike) -> pl.Series:
    """Return scikit-learn's `y` as the column `correct`, in which a missing label is a lesson."""
    labels = np.asarray(y).ravel()
    numbers = labels.astype(float) if labels.dtype.kind in "biufO" else np.array([-1.0])
    if not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        raise InputError(
            "Only binary classification is supported. In `y`, write 1 or True for a right answer, "
            "and 0 or False for a wrong one. A continuous score goes in the log's `score`."
        )
    return pl.Series("correct", numbers, nan_to_null=True).cast(pl.Boolean)


def _reused(saved: Reading, given: Reading) -> dict[str, Any]:
    """Return a dict of the `saved` reading options that those `given` now do not override.

    Giving any of `format`, `kc_model` and `columns` overrides all three. If a KC model that was at
    a URL would be reused, this raises `InputError`.
    """
    replaced = {*given, *(_LAYOUT if given.keys() & _LAYOUT else ())}
    kept = {name: value for name, value in saved.items() if name not in replaced}
    if _ELSEWHERE in kept.get("kc_model", ()):
        raise InputError(
            "This model was fitted with a KC model from another machine, which beadtrace does not "
            "fetch unasked. Name it with ",
            Option("kc_model"),
            ", beside the other options that it was fitted with.",
        )
    return kept


def _described(kept: Reading) -> Message:
    """Return a note for an error, listing the reading options reused from the training log."""
    listed = tuple((" ", Option(name, value)) for name, value in kept.items())
    format, kc_model, columns = map(Option, _LAYOUT)
    return (
        ("The log is read as the model's training log was:", listed, ". "),
        ("Any of ", format, ", ", kc_model, " and ", columns, " replaces those three."),
    )


def with_index(log: Any) -> Any:
    """Name a pandas frame's unnamed index "index", so that predictions keep its labels.

    Returns the renamed frame. Any other log is returned as it is.
    """
    unnamed = is_pandas(log) and list(log.index.names) == [None] and "index" not in log.columns
    return log.rename_axis("index") if unnamed else log


def worth_saving(reading: Reading) -> dict[str, Any]:
    """Return those of the options for reading a log that are to be stored with a fitted model.

    Options for one run only, such as filters, are dropped, and a KC model's URL is blanked out.
    A URL may hold a secret.
    """
    kept = {
        name: dict(value) if isinstance(value, Mapping) else value
        for name, value in reading.items()
        if value is not None and name not in _OF_ONE_RUN
    }
    if names := Options.of(kept).kc_model:
        kept["kc_model"] = [_ELSEWHERE if _is_address(name) else name for name in names]
    return kept


def _is_address(name: str) -> bool:
    """Return whether a name is a URL or a Windows network share."""
    return _ELSEWHERE in name or name.replace("\\", "/").startswith("//")


def _is_read(log: Any) -> bool:
    """Return whether `log` is a frame that has all the columns of `beadtrace.read`'s result.

    Such a frame needs none of the training log's reading options, such as its format.
    """
    return (isinstance(log, pl.DataFrame) or is_pandas(log)) and set(ALWAYS) <= set(log.columns)
