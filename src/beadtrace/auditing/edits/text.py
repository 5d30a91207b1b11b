"""Representing the text of steps and KCs as vectors, to find which KC a step reads most like."""

from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from beadtrace.auditing.edits.limits import FEW
from beadtrace.logs.content import content_for
from beadtrace.logs.schema import KC_SEPARATOR
from beadtrace.models.histories import Floats, Ints

_TOKEN = r"\p{Han}|[\p{L}\p{M}&&\P{Han}]+|\p{N}+|[^\s\p{L}\p{N}]"  # Symbols tell much in maths.
_KEYS = ["workspace", "problem", "step"]
_TAGS = pl.Schema(dict.fromkeys([*_KEYS, "kc"], pl.String()) | {"similarity": pl.Float64()})


def terms_of(lists: pl.Series) -> tuple[pl.Series, sparse.csr_array]:
    """Return the sorted vocabulary of some lists of terms, and which lists have which terms.

    The second is a sparse 0/1 matrix, with a row for each list and a column for each term.
    """
    pairs = lists.list.unique().to_frame("term").with_row_index().explode("term")
    rows, terms = pairs.filter(pl.col("term") != "")
    names, column = terms.unique().sort(), terms.rank("dense").to_numpy().astype(np.intp) - 1
    marks = np.ones(len(rows)), (rows.to_numpy(), column)
    return names, sparse.csr_array(marks, (len(lists), len(names)))


class Texts:
    """TF-IDF vectors, or the user's embeddings, for documents that have a `name` and a `text`."""

    def __init__(self, documents: pl.DataFrame) -> None:
        text = pl.concat_str("name", "text", separator=" ", ignore_nulls=True)
        tokens = text.str.to_lowercase().str.extract_all(_TOKEN)
        pairs = tokens.list.eval(pl.element() + " " + pl.element().shift(-1))
        self.terms, present = terms_of(documents.select(tokens.list.concat(pairs)).to_series())
        rarity = 1 + np.log((1 + len(documents)) / (1 + present.sum(axis=0)))
        self.tf_idf = _unit_rows(present @ sparse.diags_array(rarity))
        self._embeddings = documents.get_column("embedding", default=pl.Series())

    @cached_property
    def words(self) -> Ints:
        """The indices of the terms that are single words, and so may be used in a KC's name."""
        return np.flatnonzero(self.terms.str.contains(r"^(\p{Han}|[\p{L}\p{M}]{4,})$"))

    @cached_property
    def vectors(self) -> sparse.csr_array:
        """A unit vector for each document: the user's embedding, or else its TF-IDF."""
        if not self._embeddings.count():
            return self.tf_idf
        blank = [0.0] * len(self._embeddings.drop_nulls()[0])
        given = self._embeddings.fill_null(blank).list.to_array(len(blank)).to_numpy()
        return _unit_rows(sparse.csr_array(given))

    def name(self, part: Ints, rest: Ints) -> str:
        """Name some documents by the few words that best distinguish them from the rest.

        `part` and `rest` hold documents' numbers. Returns the words joined by spaces, or "" if none
        stands out.
        """
        inside, outside = (self.tf_idf[np.unique(each)].mean(axis=0) for each in (part, rest))
        lead = (2 * inside - outside)[self.words]
        best = np.argsort(-lead, kind="stable")[:FEW]
        return " ".join(self.terms.gather(self.words[best[lead[best] > 0]]))

    def centroids(self, groups: list[Ints]) -> sparse.csr_array:
        """Return the mean vector of each group of documents, scaled to length 1."""
        sizes = [len(group) for group in groups]
        marks = np.ones(sum(sizes)), np.concatenate(groups), np.cumsum([0, *sizes])
        member = sparse.csr_array(marks, (len(groups), self.vectors.shape[0]))
        return _unit_rows(member @ self.vectors)

    def nearest(self, documents: Ints, groups: list[Ints]) -> tuple[Ints, Floats]:
        """Return, for each document, the group with the most similar centroid, and that cosine."""
        cosines = self.vectors[documents] @ self.centroids(groups).T
        return cosines.argmax(axis=1), cosines.max(axis=1).toarray().ravel()


def described(subjects: pl.DataFrame, content: pl.DataFrame) -> pl.DataFrame:
    """Add the content's `name`, `text` and any `embedding` to a table of steps or KCs."""
    content = content.filter(pl.any_horizontal(pl.col("problem", "step", "kc").is_not_null()))
    columns = (column for column in ("name", "text", "embedding") if column in content)
    return subjects.with_columns(content_for(subjects, content, column) for column in columns)


def suggest_tags(content: pl.DataFrame | None, attempts: pl.DataFrame | None) -> pl.DataFrame:
    """Suggest a KC for each untagged step: the one in its workspace with the most similar text.

    content: a table from `read_content`.
    attempts: the steps and their KCs. With None, they are those that the content lists.

    Returns a table of `workspace`, `problem`, `step`, `kc` and its cosine `similarity`, for each
    such step that resembles any KC. It is empty if `content` is None.
    """
    tables = [_TAGS.to_frame()]
    if content is None:
        return tables[0]
    if attempts is None:
        attempts = content.filter(pl.any_horizontal(pl.col(_KEYS[1:]).is_not_null()))
        attempts = attempts.with_columns(kcs=pl.col("kc").str.split(KC_SEPARATOR))
    tags = pl.concat([_TAGS.to_frame().select(_KEYS), attempts], how="diagonal").group_by(_KEYS)
    steps = tags.agg(pl.col("kcs").explode().drop_nulls().unique()).sort(_KEYS)
    for own in described(steps, content).partition_by("workspace"):
        kcs, has = terms_of(own["kcs"])
        if len(kcs) and len(untagged := np.flatnonzero(has.sum(axis=1) == 0)):
            kc, cosine = Texts(own).nearest(untagged, list(map(np.array, has.T.tolil().rows)))
            found = own[untagged].with_columns(kc=kcs.gather(kc), similarity=cosine)
            tables.append(found.select(_TAGS.names()).filter(cosine > 0))
    return pl.concat(tables)


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to length 1, unless it is all zeros."""
    lengths = np.sqrt((matrix * matrix).sum(axis=1))
    return sparse.csr_array(sparse.diags_array(1 / np.where(lengths, lengths, 1)) @ matrix)
