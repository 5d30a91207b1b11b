"""What a BKT model knows, and the rates it gives to any KC or class, seen before or not."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from beadtrace.models.bkt import step
from beadtrace.models.bkt.classes import RATES_OF
from beadtrace.models.bkt.rates import FORGET, RATES, TYPICAL
from beadtrace.models.histories import Bools, Floats, Ints
from beadtrace.models.vocabulary import lookup

KEY = ("workspace", "kc")
Key = tuple[str | None, str]
QUALIFIED_NAME = pl.concat_str(
    KEY, separator="__", ignore_nulls=True
)  # For tools with no workspaces.
CLASS_KEY = (*KEY, "parameter", "class", "previous")
CLASS_SCHEMA = pl.Schema(
    {**dict.fromkeys(CLASS_KEY, pl.String()), "value": pl.Float64(), "attempts": pl.Int64()}
)
UNMAPPED_SCHEMA = pl.Schema({"workspace": pl.String(), "p_correct": pl.Float64()})


@dataclass(frozen=True)
class Parameters:
    kcs: pl.DataFrame  # A null workspace stands for every workspace.
    classes: pl.DataFrame = field(default_factory=CLASS_SCHEMA.to_frame)
    unmapped: pl.DataFrame = field(default_factory=UNMAPPED_SCHEMA.to_frame)
    ability_spread: float = 0.0

    def rows_for(self, names: pl.DataFrame) -> Ints:
        """Each KC's row of `kcs`, or -1."""
        known = self.kcs.select(KEY)
        rows = lookup(names, known)
        for name in (pl.col("kc"), QUALIFIED_NAME):
            if (rows < 0).any():
                anywhere = names.select(workspace=pl.lit(None, pl.String), kc=name)
                rows = np.where(rows < 0, lookup(anywhere, known), rows)
        return rows

    def kc_rates(self, names: pl.DataFrame, rows: Ints) -> Floats:
        """An unseen KC takes the mean rates of its namesakes, or else those of every KC."""
        rates = self._rates.take(rows, axis=0)
        if (rows < 0).any():
            namesakes = self.kcs.group_by("kc").agg(pl.col(RATES).mean())
            borrowed = names.join(namesakes, on="kc", how="left", maintain_order="left")
            found = borrowed.select(RATES).to_numpy()
            rates = np.where(rows[:, None] < 0, np.where(np.isnan(found), rates, found), rates)
        return rates

    def slot_rates(self, names: pl.DataFrame, slots: pl.DataFrame) -> tuple[Floats, Bools]:
        """Each slot's rates, and whether they are a fallback. An unseen class takes its KC's."""
        rows, owners = self.rows_for(names), slots["owner"].to_numpy()
        rates, unseen = self.kc_rates(names, rows)[owners], rows[owners] < 0
        for part in slots["part"].drop_nulls().unique():
            at = np.flatnonzero((slots["part"] == part).fill_null(False) & pl.Series(~unseen))
            keys = self.kcs.select(KEY)[rows[owners[at]]].hstack(slots["class", "previous"][at])
            missing = keys["class"].is_not_null().to_numpy()
            for rate in RATES_OF[part]:
                known = self.classes.filter(parameter=rate)
                found = lookup(keys, known.select(keys.columns))
                rates[at[found >= 0], RATES.index(rate)] = known["value"].gather(found[found >= 0])
                missing = missing & (found < 0)
            unseen[at] = missing
        return rates, unseen

    def unmapped_chances(self, workspaces: pl.DataFrame) -> Floats:
        """P(correct) on a step without a KC, in each of these workspaces."""
        rows = lookup(workspaces, self.unmapped.select("workspace"))
        return np.append(self.unmapped["p_correct"].to_numpy(), self._overall_chance)[rows]

    # One attempt at a time, through dictionaries: a table look-up would take a millisecond.

    def one_slot(self, key: Key, label: str | None, previous: str | None) -> Floats:
        home, own = self._one_kc(key)
        if not self._by_class:
            return own
        pooled = zip(RATES, own, strict=True)
        return np.array(
            [self._by_class.get((*home, rate, label, previous), v) for rate, v in pooled]
        )

    def one_kc(self, key: Key) -> Floats:
        return self._one_kc(key)[1]

    def has(self, key: Key) -> bool:
        return self._one_kc(key)[0] in self._by_key

    def _one_kc(self, key: Key) -> tuple[Key, Floats]:
        """The key that the tables know this KC by, and its rates."""
        for home in (key, (None, key[1]), (None, "__".join(filter(None, key)))):
            if home in self._by_key:
                return home, self._rates[self._by_key[home]]
        names = pl.DataFrame([key], dict.fromkeys(KEY, pl.String), orient="row")
        return key, self.kc_rates(names, np.array([-1]))[0]

    def unmapped_chance(self, workspace: str) -> float:
        return float(self.unmapped_chances(pl.DataFrame({"workspace": [workspace]}))[0])

    def workspaces_of(self, kc: str) -> list[str | None]:
        return self._homes.get(kc, [])

    @cached_property
    def _by_key(self) -> dict[Key, int]:
        return {key: row for row, key in enumerate(self.kcs.select(KEY).iter_rows())}

    @cached_property
    def _by_class(self) -> dict[tuple[str | None, ...], float]:
        return dict(
            zip(self.classes.select(CLASS_KEY).iter_rows(), self.classes["value"], strict=True)
        )

    @cached_property
    def _homes(self) -> dict[str, list[str | None]]:
        return dict(self.kcs.group_by("kc").agg("workspace").iter_rows())

    @cached_property
    def _rates(self) -> Floats:
        """A row per KC, then the row that index -1 finds."""
        rates = self.kcs.select(RATES).to_numpy().reshape(-1, len(RATES))
        typical = np.where(np.arange(len(RATES)) == FORGET, 0, TYPICAL)
        return np.vstack([rates, rates.mean(axis=0) if len(rates) else typical])

    @cached_property
    def _overall_chance(self) -> float:
        overall = self.unmapped.filter(pl.col("workspace").is_null())["p_correct"]
        prior, _, guess, slip, _ = self._rates[-1]
        return float(overall[0] if len(overall) else step.p_correct(prior, 1 - prior, guess, slip))
