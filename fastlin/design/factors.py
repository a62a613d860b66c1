"""Factors: groups of terms of which each row has only one that is not zero."""

from typing import NamedTuple

import numpy as np

from fastlin.design.categories import Categories, Columns
from fastlin.design.levels import absent_rows
from fastlin.design.polynomial import TermSpec
from fastlin.errors import TOO_LARGE
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.labels import ABSENT
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label, Schema


class Factor(NamedTuple):
    """A categorical feature, an interaction or a fixed effect.

    It has a term for each level of its categorical columns together. On that level's rows, the
    term is the product of its numeric columns, or 1.
    """

    columns: Columns
    categorical: Columns
    numeric: Columns = ()
    is_absorbed: bool = False

    @property
    def name(self) -> str:
        """The name of the whole factor."""
        return ":".join(self.columns)

    @property
    def is_interaction(self) -> bool:
        """Whether it comes from `interactions`."""
        return len(self.columns) > 1 and not self.is_absorbed

    def size(self, categories: Categories) -> int:
        """Return the number of levels."""
        return len(categories[self.categorical]) if self.categorical else 1

    def in_order(self, categories: Categories) -> Ints:
        """Return the codes of the levels, in the order in which the user sees them."""
        if not self.categorical:
            return np.zeros(1, np.int64)
        if len(self.categorical) == 1:
            return categories[self.categorical].order_of_codes
        return np.lexsort(categories.ranks(self.categorical)[::-1])

    def labels(self, categories: Categories, codes: Ints) -> dict[str, list[Label]]:
        """Return each categorical column's labels at some levels."""
        if not self.categorical:
            return {}
        parts = zip(self.categorical, categories.parts(self.categorical), strict=True)
        return {name: categories[name,].labels.tolist(part[codes]) for name, part in parts}

    def term_names(self, categories: Categories, codes: Ints) -> list[str]:
        """Return the names of some levels' terms, such as `year[1984]:treated`."""
        labels = self.labels(categories, codes)
        parts = [
            [f"{name}[{label}]" for label in labels[name]]
            if name in labels
            else [name] * len(codes)
            for name in self.columns
        ]
        return parts[0] if len(parts) == 1 else list(map(":".join, zip(*parts, strict=True)))

    def codes_in(self, categories: Categories, others: Categories) -> Codes:
        """Return the code that each level has among other categories, or `ABSENT`."""
        if not self.categorical:
            return np.zeros(1, np.int32)
        return categories.codes_in(others, self.categorical)

    def values(self, chunk: Chunk) -> Floats | None:
        """Return the product of the numeric columns on all of a chunk's rows, if there are any."""
        if not self.numeric:
            return None
        product = np.ones(chunk.length)
        with np.errstate(over="ignore", invalid="ignore"):
            for name in self.numeric:
                product *= chunk.column(name)
        return product


class Indicators(NamedTuple):
    """Where each row of a chunk lies in each factor."""

    factors: tuple[Factor, ...]
    categories: Categories
    codes: Codes  # a row for each factor
    values: list[Floats | None]
    has_absent: bool  # whether any row's level is unknown, even in a row that is not in use

    @staticmethod
    def of(
        chunk: Chunk, factors: tuple[Factor, ...], categories: Categories, codes: Codes
    ) -> Indicators:
        """Gather the factors' codes from those of all the categories."""
        wanted = [factor.categorical for factor in factors]
        if wanted != list(categories.levels):
            by_columns = dict(zip(categories.levels, codes, strict=True))
            only_level = np.zeros(chunk.length, np.int32)
            codes = np.array([by_columns.get(columns, only_level) for columns in wanted])
        values = [factor.values(chunk) for factor in factors]
        return Indicators(factors, categories, codes, values, bool(codes.min(initial=0) == ABSENT))

    def absent_rows(self, chunk: Chunk) -> dict[Factor, Ints]:
        """Return the rows of any weight whose level is unknown, for each factor that has some."""
        if not self.has_absent:
            return {}
        rows = chunk.with_weight().rows_where
        found = zip(self.factors, (absent_rows(codes, rows) for codes in self.codes), strict=True)
        return {factor: absent for factor, absent in found if len(absent)}

    def require_finite(self, chunk: Chunk) -> None:
        """Refuse rows in use whose values are not finite."""
        for factor, values in zip(self.factors, self.values, strict=True):
            if values is not None and not np.isfinite(chunk.in_use(values)).all():
                chunk.refuse(f"the interaction {factor.name!r}: {TOO_LARGE}")


def factors_of(schema: Schema, spec: TermSpec) -> tuple[Factor, ...]:
    """Return the categorical features, then the interactions, and then the fixed effects."""
    categorical = schema.categorical
    features = [Factor((name,), (name,)) for name in schema.features if name in categorical]
    interactions = [
        Factor(
            columns,
            categorical=tuple(name for name in columns if name in categorical),
            numeric=tuple(name for name in columns if name not in categorical),
        )
        for columns in spec.interactions
    ]
    absorbed = [Factor(columns, columns, is_absorbed=True) for columns in spec.absorb]
    return (*features, *interactions, *absorbed)
