"""What a BKT model knows, and the rates it gives to any KC or class, seen before or not."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from beadtrace.models.bkt import step
from beadtrace.models.bkt.classes import RATES_OF, SlotRates, Slots
from beadtrace.models.bkt.rates import FORGET, RATES, TYPICAL
from beadtrace.models.coding import lookup
from beadtrace.models.histories import Bools, Floats, Ints

KEY = ("workspace", "kc")
Key = tuple[str | None, str]
Rates = tuple[float, ...]  # In the order of `RATES`.
_QUALIFIER = "__"  # Joins a workspace to its KC, for tools that have no workspaces.
QUALIFIED_NAME = pl.concat_str(KEY, separator=_QUALIFIER, ignore_nulls=True)
CLASS_KEY = (*KEY, "parameter", "class", "previous")
CLASS_SCHEMA = pl.Schema(
    {**dict.fromkeys(CLASS_KEY, pl.String()), "value": pl.Float64(), "attempts": pl.Int64()}
)
UNMAPPED_SCHEMA = pl.Schema({"workspace": pl.String(), "p_correct": pl.Float64()})


@dataclass(frozen=True)
class Parameters:
    """A BKT model's rates by KC and by class, and its scores on steps without a KC."""

    kcs: pl.DataFrame  # A null workspace stands for every workspace.
    classes: pl.DataFrame = field(default_factory=CLASS_SCHEMA.to_frame().clone)
    unmapped: pl.DataFrame = field(default_factory=UNMAPPED_SCHEMA.to_frame().clone)
    ability_spread: float = 0.0
    names_students: bool = False  # Whether some classes are students' ids.

    def rows_for(self, names: pl.DataFrame) -> Ints:
        """Return the row of `kcs` that has each named KC's rates, or -1 if there is none."""
        return np.array([self._rows.get(self._home(key), -1) for key in names.rows()], np.intp)

    def kc_rates(self, names: pl.DataFrame) -> Floats:
        """Return the five BKT rates of each named KC, as an array of (KC, rate)."""
        return np.array(list(map(self.one_kc, names.rows()))).reshape(-1, len(RATES))

    def slot_rates(self, slots: Slots) -> tuple[SlotRates, Bools]:
        """Look up the BKT rates for each KC and class that a log uses.

        Returns a `SlotRates`, and a mask of the slots (its rows) that were not trained. An unseen
        class takes its KC's rates, and an unseen KC takes mean rates, as in `one_kc`.
        """
        names, table = slots.names, slots.table
        rows, owners = self.rows_for(names), table["owner"].to_numpy()
        rates, unseen = self.kc_rates(names)[owners], rows[owners] < 0
        for part in table["part"].drop_nulls().unique():
            at = np.flatnonzero((table["part"] == part).fill_null(False) & pl.Series(~unseen))
            keys = self.kcs.select(KEY)[rows[owners[at]]].hstack(table["class", "previous"][at])
            missing = keys["class"].is_not_null().to_numpy()
            for rate in RATES_OF[part]:
                known = self.classes.filter(parameter=rate)
                found = lookup(keys, known.select(keys.columns))
                rates[at[found >= 0], RATES.index(rate)] = known["value"].gather(found[found >= 0])
                missing = missing & (found < 0)
            unseen[at] = missing
        return SlotRates(rates, self.ability_spread), unseen

    # A table look-up takes a millisecond, so single attempts go through dictionaries.

    def one_kc(self, key: Key) -> Rates:
        """Return the tuple (prior, learn, guess, slip, forget) for a KC's (workspace, name).

        An unseen KC gets the mean over the KCs of that name in other workspaces, or else over all.
        """
        row = self._rows.get(self._home(key))
        return self._namesakes.get(key[1], self._mean_rates) if row is None else self._rates[row]

    def one_slot(self, key: Key, label: str | None, previous: str | None) -> Rates:
        """Return a KC's five BKT rates for the class of attempts, such as an item, in `label`.

        previous: the class before, for rates by pair. A rate that the class lacks is the KC's own.
        """
        by_class = self._by_class and self._by_class.get((*self._home(key), label, previous))
        own = self.one_kc(key)
        return tuple(map(by_class.get, RATES, own)) if by_class else own

    def has(self, key: Key) -> bool:
        """Return whether the KC has rates of its own."""
        return self._home(key) in self._rows

    def has_class(
        self, key: Key, part: str, label: str | None, previous: str | None = None
    ) -> bool:
        """Return whether a class of a KC, such as an item, has rates of its own for this `part`.

        part: "prior", "transition" or "emission". A `label` of None is no class, and gives True.
        """
        by_class = self._by_class.get((*self._home(key), label, previous), {})
        return label is None or any(rate in by_class for rate in RATES_OF[part])

    def unmapped_chance(self, workspace: str) -> float:
        """Return the expected score on a step without a KC, in this workspace."""
        return self._unmapped.get(workspace, self._unmapped[None])

    def _home(self, key: Key) -> Key:
        """Return the key under which to look a KC up, whether or not it is stored there.

        That is its own key or (None, kc), the first that is stored, or else (None,
        "workspace__kc").
        """
        if key in self._rows:
            return key
        anywhere = (None, key[1])
        return anywhere if anywhere in self._rows else (None, _QUALIFIER.join(filter(None, key)))

    @cached_property
    def _rows(self) -> dict[Key, int]:
        return {key: row for row, key in enumerate(self.kcs.select(KEY).rows())}

    @cached_property
    def _rates(self) -> list[Rates]:
        return self.kcs.select(RATES).rows()

    @cached_property
    def _namesakes(self) -> dict[str, Rates]:
        """The mean rates of the KCs that have each name, over their workspaces."""
        return {row[0]: row[1:] for row in self.kcs.group_by("kc").agg(pl.mean(*RATES)).rows()}

    @cached_property
    def _mean_rates(self) -> Rates:
        return tuple(np.mean(self._rates or [(*TYPICAL[:FORGET], 0)], axis=0).tolist())

    @cached_property
    def _by_class(self) -> dict[tuple[str | None, ...], dict[str, float]]:
        found: dict[tuple[str | None, ...], dict[str, float]] = {}
        listed = self.classes.select(*KEY, "class", "previous", "parameter", "value")
        for *key, rate, value in listed.iter_rows():
            found.setdefault(tuple(key), {})[rate] = value
        return found

    @cached_property
    def _unmapped(self) -> dict[str | None, float]:
        prior, _, guess, slip, _ = self._mean_rates
        return {None: step.p_correct(prior, 1 - prior, guess, slip), **dict(self.unmapped.rows())}
