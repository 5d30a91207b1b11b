"""Candidate ways to split a KC, from what the log and the content file say about its steps.

Each fact about a step is a *label*: a factor's level, a word, its usual place in a problem, or the
KC that usually comes before it. A KC's steps that share a label are a candidate *part* of it. None
of this looks at whether answers were right.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.arrays import opens_run, renumbered
from beadtrace.auditing.edits.limits import LEAST_ATTEMPTS, MOST_LABELS
from beadtrace.auditing.edits.text import Texts, described, terms_of
from beadtrace.auditing.evidence.answers import Answers, KcRows
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.histories import Bools, Floats, Ints, encode


class Basis(StrEnum):
    """The kind of evidence that suggested an edit.

    If two kinds give the same split, the one listed earlier names it.
    """

    FACTOR = "factor"
    STEP_WORD = "word in step name"
    STEP_NAME = "step name"
    STEP_SHAPE = "shape of step name"
    TEXT = "text"
    PROBLEM = "problem name"
    ONE_STEP = "single step"
    POSITION = "position in the problem"
    NEIGHBOUR = "neighbouring KC"
    TOGETHER = "steps practised together"
    PERIOD = "pattern in the curve"
    LEARNING = "learning in the answers"
    DIFFICULTY = "difficulty in the answers"
    TRANSFER = "practice transfers"
    SAME_STEPS = "always credited together"
    SHARED_STEPS = "steps shared with another KC"


NAMED_IN_LOG = (Basis.FACTOR, Basis.STEP_WORD, Basis.STEP_NAME, Basis.STEP_SHAPE, Basis.PROBLEM)


class Part(NamedTuple):
    """A candidate subset of a KC's steps, which may deserve a KC of its own."""

    basis: Basis
    name: str
    rows: Bools  # Over the KC's attempts.
    factor: str | None = None
    # Where the answers chose it: for each attempt, the part as found without its student.
    unseen: Bools | None = None
    choices: float = 1  # How many parts the answers chose it from, where they were not held out.
    nameable: bool = True

    @property
    def tested(self) -> Bools:
        """Which attempts count as in the part when it is tested on held-out students.

        If the part was chosen from the answers, each student gets the version found without them.
        """
        return self.rows if self.unseen is None else self.unseen


class Labels(NamedTuple):
    """A set of related labels, such as one factor's levels, and which steps have each of them."""

    names: Sequence[tuple[Basis, str]]
    shares: sparse.csr_array  # (steps, names): the share of a step's attempts with the label.
    factor: str | None = None


class KcAttempts:
    """The attempts on one KC, with the student and step of each, and the count at each step.

    Steps are numbered from 0 within the KC. `items` gives their numbers in the whole workspace.
    """

    def __init__(self, facts: "StepFacts", rows: Ints) -> None:
        self.answers, self.rows, self.student = facts.answers, rows, facts.answers.student[rows]
        self.facts, self.step = facts, renumbered(facts.step[rows])
        self.attempts = np.bincount(self.step)  # At each step, like `items`.
        self.examples = np.empty(len(self.attempts), np.intp)  # One of its attempts.
        self.examples[self.step] = np.arange(len(rows))
        self.items = facts.step[rows[self.examples]]

    def named(self, sources: Sequence[Labels]) -> Iterator[Part]:
        """Yield candidate splits of the KC: each is its steps that share one label.

        From each of `sources`, only the labels that divide its attempts most evenly are used.
        """
        for labels in sources:
            has = labels.shares[self.items] > 1 / 2
            sizes = self.attempts @ has
            smaller = np.minimum(sizes, len(self.rows) - sizes)
            large = np.flatnonzero(smaller >= LEAST_ATTEMPTS)
            even = np.sort(large[np.argsort(-smaller[large], kind="stable")[:MOST_LABELS]])
            for number, steps in zip(even, has[:, even].toarray().T, strict=True):
                yield Part(*labels.names[int(number)], steps[self.step], labels.factor)


class StepFacts:
    """What is known of a workspace's steps apart from the answers, as labels to split KCs by.

    The labels come from factors, words in names and text, and the KCs practised near each step.
    """

    def __init__(
        self, answers: Answers, factors: Sequence[str], content: pl.DataFrame | None = None
    ) -> None:
        """Hold a workspace's answers, from which the labels are worked out on first use.

        factors: columns of the log that describe steps.
        content: a table from `read_content`, for its names, text and embeddings.
        """
        self.answers, self.factors, self.content = answers, factors, content
        # Where the log names no steps, each attempt counts as one.
        self.step = answers.item if answers.names_steps else np.arange(len(answers))

    @cached_property
    def labels(self) -> list[Labels]:
        """All the sets of labels by which a KC may be split, those easiest to explain first.

        They come from factors, names, text, position in the problem and neighbouring KCs.
        """
        if not self.answers.names_steps:
            return self.by_factor
        sources, visit = [*self.by_factor, self.by_name], self.answers.visit
        if texts := self.texts:
            words = [(Basis.TEXT, word) for word in texts.terms.gather(texts.words)]
            sources.append(Labels(words, texts.tf_idf[:, texts.words].sign()))
        if "step" in self.answers.named_by and visit[-1] < len(visit) - 1:
            again = np.zeros(len(visit), bool)
            for rows in self.answers.kcs.values():
                again[rows] = ~opens_run(visit[rows])
            places = [(Basis.POSITION, f"{word} in the problem") for word in ("first", "again")]
            codes = np.array([opens_run(visit) - 1, 2 * again - 1])
            sources.append(self._labels(places, codes))
        return sources + self.by_context[:1]

    @cached_property
    def by_factor(self) -> list[Labels]:
        """Labels for the steps from each factor's levels. A cell may hold several levels."""
        sources = []
        for factor in self.factors:
            ids, values = encode(self.answers.histories.column(factor).cast(pl.String).to_frame())
            levels, has = terms_of(values.to_series().str.split(KC_SEPARATOR))
            shares = self._labels(values.rows(), ids[None]).shares @ has
            sources.append(Labels([(Basis.FACTOR, level) for level in levels], shares, factor))
        return sources

    @cached_property
    def by_context(self) -> list[Labels]:
        """Labels for the steps from the KCs that are practised before, after and near them."""
        if not self.answers.names_steps or self.answers.histories.ordered_by_kc:
            return []
        kc, student = self.answers.first_kc.astype(np.int32), self.answers.histories.students.ids
        names = [*self.answers.kcs, "untagged steps"]
        opens = opens_run(kc) | opens_run(student)
        run, starts = np.cumsum(opens) - 1, np.flatnonzero(opens)

        def beside(kcs: Ints, students: Ints, lag: int) -> Ints:
            return np.where(np.roll(students, lag) == students, np.roll(kcs, lag), -1)

        sided = np.array([beside(kc, student, 1), beside(kc + len(names), student, -1)])
        kc, student = kc[starts], student[starts]
        nearby = np.array([beside(kc, student, lag) for lag in (1, -1, 2, -2)])
        nearby = np.where(nearby == kc, -1, nearby).take(run, axis=1)
        sides = [(Basis.NEIGHBOUR, f"{word} {kc}") for word in ("after", "before") for kc in names]
        others = [(Basis.TOGETHER, f"with {kc}") for kc in names]
        return [self._labels(sides, sided), self._labels(others, nearby)]

    @cached_property
    def texts(self) -> Texts | None:
        """The text of every step and then of every KC, as vectors; None without a content file."""
        if self.content is None:
            return None
        histories = self.answers.histories
        subjects = pl.concat([histories.items.names, histories.kcs.names], how="diagonal")
        texts = Texts(described(subjects, self.content))
        return texts if texts.vectors.nnz else None

    def documents(self, kcs: KcRows) -> list[Ints]:
        """Return for each KC the rows of `texts` that hold its steps and its own description."""
        steps, names = self.answers.histories.items
        own = {kc: [number] for number, kc in enumerate(self.answers.kcs, len(names))}
        return [np.array([*np.unique(steps[rows]), *own.get(kc, [])]) for kc, rows in kcs.items()]

    @cached_property
    def step_names(self) -> Ints | None:
        """An id for each step's name, the same in every problem; None if steps have no names."""
        return self.answers.name_ids("step") if "step" in self.answers.named_by else None

    @cached_property
    def by_name(self) -> Labels:
        """Labels for the steps, taken from their names and their problems' names.

        A step gets each word of its name, its whole name, its name with numbers replaced by "N",
        and each word of its problem's name.
        """
        step, problem = pl.col("step").cast(pl.String), pl.col("problem").cast(pl.String)
        readings = {
            Basis.STEP_WORD: step.str.extract_all(r"[\p{L}\p{N}]+"),
            Basis.STEP_NAME: pl.concat_list(step),
            Basis.STEP_SHAPE: pl.concat_list(shape_of(step)),
            Basis.PROBLEM: problem.str.extract_all(r"\p{L}{2,}"),
        }
        # A leading digit keeps the four kinds of label apart in one list, and in this order.
        items, bases = self.answers.histories.named_items.names, list(readings)
        filled = enumerate(each.fill_null([]) for each in readings.values())
        lists = [each.list.eval(str(digit) + pl.element()) for digit, each in filled]
        terms, has = terms_of(items.with_columns(terms=pl.concat_list(lists))["terms"])
        return Labels([(bases[int(term[0])], term[1:]) for term in terms], has)

    def _labels(self, names: Sequence[Any], codes: Ints) -> Labels:
        """Build `Labels` that give each step's share of attempts with each label.

        codes: (any, attempts), each an index into `names`, or -1 for none.
        """
        attempts, cells = np.bincount(self.step), (np.broadcast_to(self.step, codes.shape), codes)
        step, code = (each[codes >= 0] for each in cells)
        counts = sparse.csr_array((np.ones(len(step)), (step, code)), (len(attempts), len(names)))
        counts.data /= np.repeat(attempts, np.diff(counts.indptr))
        return Labels(names, counts)


def distinct(parts: Iterable[Part]) -> list[Part]:
    """Drop candidate parts that are too small or too large, or that repeat an earlier split."""
    found: dict[bytes, Part] = {}
    for part in parts:
        size = np.count_nonzero(part.rows)
        if LEAST_ATTEMPTS <= size <= len(part.rows) - LEAST_ATTEMPTS:
            found.setdefault(np.packbits(part.rows ^ part.rows[0]).tobytes(), part)
    return list(found.values())


def log_odds(rights: Floats | Ints, attempts: Floats | Ints) -> Floats:
    """Return the empirical log odds of a right answer, with 0.5 added to each count."""
    return np.asarray(np.log((rights + 0.5) / (attempts - rights + 0.5)))


def shape_of(step: pl.Expr) -> pl.Expr:
    """Reduce a step's name to its shape, with N for each number: `2x = 10` becomes `Nx = N`."""
    return step.str.replace_all(r"[\d.]+", "N")
