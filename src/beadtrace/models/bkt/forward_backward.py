"""Forward-backward over every KC's trie: the expected counts that EM needs, for any variant."""

from functools import partial, reduce

import numpy as np
import polars as pl

from beadtrace.compiled import helper, kernel
from beadtrace.models.bkt.classes import Slots
from beadtrace.models.bkt.compiled_step import posterior, score_likelihoods, transition
from beadtrace.models.bkt.rates import FORGET, GUESS, LEARN, MOST_FACTORS, PRIOR, SLIP, possible
from beadtrace.models.bkt.trie import Tries, build_tries, sequences_by_kc
from beadtrace.models.coding import Coded, encode, pair, ranges
from beadtrace.models.histories import Bools, Floats, Ints, offsets
from beadtrace.models.simd import load, log, store
from beadtrace.parallel import map_ranges

# What each node keeps: the belief and log-likelihood after it, then what its descendants add.
_KNOWN, _UNKNOWN, _PATH, _IF_KNOWN, _IF_UNKNOWN, _ENDING, _KEPT = range(7)
_NODES_AN_ATTEMPT = 4  # One sweep is brief, so it takes more nodes to be worth a thread.
_LEAST_UNKNOWN = 1e-200  # Leaves room for the backward pass, which grows as its inverse.


class ForwardBackward:
    """The forward-backward algorithm for BKT variants, which is the E-step of EM.

    Each KC's sequences are stored in a prefix trie, so that shared beginnings are computed once.
    """

    def __init__(self, scores: Floats, slots: Slots, jobs: int | None) -> None:
        self._jobs = jobs
        self._spares: dict[tuple[int, ...], list[Floats]] = {}  # Fresh memory is slow to touch.
        self.kc_count = slots.names.height
        self.run_count = len(slots.run_starts) - 1
        parts, run_starts = list(slots[:4]), slots.run_starts
        if slots.by_first_answer and slots.firsts is not None:
            # A first answer picks the prior, so it is no evidence. It is scored apart, as a
            # sequence of its own under the KC's pooled prior.
            firsts, kcs = slots.firsts, slots.kcs
            again = [ids[firsts] for ids in (kcs, kcs, slots.transition, slots.emission)]
            parts = [np.concatenate(both) for both in zip(parts, again, strict=True)]
            run_starts = np.append(run_starts, len(kcs) + np.searchsorted(firsts, run_starts[1:]))
            scores = np.append(scores, scores[firsts])
            scores[firsts] = np.nan
        symbols, self._answers, self._slots = _symbols(scores, parts, slots)
        sequences = sequences_by_kc(symbols, parts[0], self.kc_count, run_starts, jobs)
        self.runs, self.kc_starts = sequences.runs % self.run_count, sequences.kc_starts

        built = map_ranges(partial(build_tries, sequences), sequences.first_tags, jobs)
        starts, *nodes = zip(*built, strict=True)
        sizes = np.concatenate([np.diff(each) for each in starts])
        self._tries = Tries(offsets(sizes), *map(np.concatenate, nodes))
        self._passing = _passing(self._tries)

    def sweep(self, rates: Floats, weights: Floats | None, active: Bools) -> tuple[Floats, Floats]:
        """Run forward-backward, and return each sequence's log-likelihood and EM's expected counts.

        A sequence is one student's answers on one KC. A slot is the rates of a KC or a class, and a
        level is one of ability.
        rates: (slot, rate) or (slot, rate, level). The counts are (slot, rate, yes or no[, level]).
        weights: each sequence's weight, or None to leave the counts at zero. active: a mask of the
        KCs to work on; the results for the others are zero.
        """
        levels = rates.shape[2:]
        logs, counts = np.zeros((len(self.runs), *levels)), np.zeros((len(rates), 5, 2, *levels))
        kcs = np.flatnonzero(active)
        sizes = np.diff(self._tries.starts)
        tries = self._tries, self.kc_starts, self._passing, self._answers, self._slots
        flat_rates, flat_counts = possible(rates).reshape(-1, *levels), counts.reshape(-1, *levels)
        spares = self._spares.setdefault(levels, [])

        def sweep_range(first: int, last: int) -> None:
            try:
                kept = spares.pop()
            except IndexError:
                kept = np.empty((sizes.max(initial=0) * _KEPT, *levels))
            given = logs[:0] if weights is None else weights
            _sweep(kcs[first:last], *tries, flat_rates, given, kept, logs, flat_counts)
            spares.append(kept)

        map_ranges(sweep_range, offsets(sizes[kcs]) // _NODES_AN_ATTEMPT, self._jobs)
        return logs, counts


def _passing(tries: Tries) -> Bools:
    """Mark the trie nodes at which the forward pass may go on multiplying, and put off the log.

    Such a node has one child and ends no sequence. Every sixteenth is left out, against underflow.
    """
    numbers = ranges(0, np.diff(tries.starts))
    passing = (tries.parents[1:] == numbers[:-1]) & (tries.counts[1:] == tries.counts[:-1])
    return np.asarray(np.append(passing, False) & (numbers % MOST_FACTORS > 0))


def _symbols(scores: Floats, parts: list[Ints], slots: Slots) -> tuple[Ints, Floats, Ints]:
    """Give an id to each distinct combination of a score and the rows of BKT rates that it uses.

    Returns the id for each KC of each attempt, each id's score, and each id's offsets into the
    flattened rates for its prior, its learning, and its guess and slip.
    """
    numbers = np.arange(slots.table.height, dtype=np.int32)
    varied = {
        name: Coded(ids, pl.DataFrame({name: numbers}))
        for name, ids, before in zip(Slots._fields[1:4], parts[1:], slots[1:4], strict=True)
        if before is not slots.kcs
    } or {"prior": Coded(parts[0], pl.DataFrame({"prior": numbers}))}
    answers = encode(pl.DataFrame({"answer": scores}))
    symbols, names = reduce(pair, [answers, *varied.values()])
    owners = slots.table["owner"].gather(names[next(iter(varied))])
    used = [(names[name] if name in varied else owners).to_numpy() for name in Slots._fields[1:4]]
    rate_offsets = np.column_stack(used).astype(np.int64) * 5
    return symbols, names["answer"].to_numpy(writable=True), rate_offsets


@helper
def _add(array: Floats, row: int, value: Floats) -> None:
    store(array, row, load(array, row) + value)


@kernel
def _sweep(
    kcs: Ints,
    tries: Tries,
    kc_starts: Ints,
    passing: Bools,
    answers: Floats,
    slots: Ints,
    rates: Floats,
    weights: Floats,
    kept: Floats,
    logs: Floats,
    counts: Floats,
) -> None:
    """Run BKT forward over each KC's trie, and put each sequence's log-likelihood in `logs`.

    If there are weights, a backward pass then adds EM's expected counts to `counts`. It works on
    single floats, or on a SIMD vector of the levels of ability, as the arrays' shapes say.
    """
    node_starts, symbols, _, parents, _, ends = tries
    zero = load(rates, 0) * 0.0
    product = zero + 1.0
    for kc in kcs:
        first = node_starts[kc]
        size = node_starts[kc + 1] - first
        for node in range(1, size):
            symbol, parent = np.uint32(symbols[first + node]), parents[first + node] * _KEPT
            if parent:
                known, unknown = load(kept, parent + _KNOWN), load(kept, parent + _UNKNOWN)
                path = load(kept, parent + _PATH)
            else:
                known = load(rates, slots[symbol, 0] + PRIOR)
                unknown, path = 1.0 - known, zero
            moving, emitting, here = slots[symbol, 1], slots[symbol, 2], node * _KEPT
            guess, slip = load(rates, emitting + GUESS), load(rates, emitting + SLIP)
            learn, forget = load(rates, moving + LEARN), load(rates, moving + FORGET)
            if_known, if_unknown = score_likelihoods(answers[symbol], guess, slip)
            product = product * (known * if_known + unknown * if_unknown)
            if not passing[first + node]:
                path, product = path + log(product), zero + 1.0
            store(kept, here + _PATH, path)
            known, unknown = posterior(known, unknown, if_known, if_unknown)
            known, unknown = transition(known, unknown, learn, forget)
            store(kept, here + _KNOWN, known)
            store(kept, here + _UNKNOWN, unknown + _LEAST_UNKNOWN)
            for part in (_IF_KNOWN, _IF_UNKNOWN, _ENDING):
                store(kept, here + part, zero)

        for sequence in range(kc_starts[kc], kc_starts[kc + 1]):
            here = ends[sequence] * _KEPT
            store(logs, sequence, load(kept, here + _PATH))
            if len(weights):
                _add(kept, here + _ENDING, load(weights, sequence))

        for node in range(size - 1 if len(weights) else 0, 0, -1):
            symbol, parent = np.uint32(symbols[first + node]), parents[first + node] * _KEPT
            if parent:
                known, unknown = load(kept, parent + _KNOWN), load(kept, parent + _UNKNOWN)
            else:
                known = load(rates, slots[symbol, 0] + PRIOR)
                unknown = 1.0 - known
            moving, emitting, here = slots[symbol, 1], slots[symbol, 2], node * _KEPT
            guess, slip = load(rates, emitting + GUESS), load(rates, emitting + SLIP)
            learn, forget = load(rates, moving + LEARN), load(rates, moving + FORGET)
            score = answers[symbol]
            if_known, if_unknown = score_likelihoods(score, guess, slip)
            scale = 1.0 / (known * if_known + unknown * if_unknown)
            if_known, if_unknown = if_known * scale, if_unknown * scale
            known, unknown = known * if_known, unknown * if_unknown

            to_known, to_unknown = load(kept, here + _IF_KNOWN), load(kept, here + _IF_UNKNOWN)
            learns, waits = learn * to_known, (1.0 - learn) * to_unknown
            forgets, keeps = forget * to_unknown, (1.0 - forget) * to_known
            _add(counts, 2 * (moving + LEARN), unknown * learns)
            _add(counts, 2 * (moving + LEARN) + 1, unknown * waits)
            _add(counts, 2 * (moving + FORGET), known * forgets)
            _add(counts, 2 * (moving + FORGET) + 1, known * keeps)
            ending = load(kept, here + _ENDING)
            from_known, from_unknown = ending + forgets + keeps, ending + learns + waits
            known, unknown = known * from_known, unknown * from_unknown
            if score >= 0:
                _add(counts, 2 * (emitting + GUESS), unknown * score)
                _add(counts, 2 * (emitting + GUESS) + 1, unknown * (1 - score))
                _add(counts, 2 * (emitting + SLIP), known * (1 - score))
                _add(counts, 2 * (emitting + SLIP) + 1, known * score)
            if parent:
                _add(kept, parent + _IF_KNOWN, if_known * from_known)
                _add(kept, parent + _IF_UNKNOWN, if_unknown * from_unknown)
            else:
                _add(counts, 2 * (slots[symbol, 0] + PRIOR), known)
                _add(counts, 2 * (slots[symbol, 0] + PRIOR) + 1, unknown)
