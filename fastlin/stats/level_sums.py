"""The rows of X'WX and X'Wy that belong to the factors, kept as blocks.

A factor's own block is diagonal, and its block with another factor is sparse. So the size is
levels x columns, plus the pairs of levels that occur.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastlin.design.factors import Indicators
from fastlin.design.packer import Packer
from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.linalg.sparse import Entries, Sparse, SparseSum
from fastlin.linalg.tables import add_tables, as_matrix, as_table, new_table, padded
from fastlin.runtime import memory, threads
from fastlin.sources.chunk import Chunk
from fastlin.stats.scatter import add_to_levels

TABLE_COPIES = 3  # at the height of growing or solving
BYTES_PER_PAIR = 64  # 12 or 20 when merged, and the rest while they are merged or solved


class LevelSums:
    """For each level, its products with the dense terms and targets, and its square.

    It grows in place, so a pass starts from a copy. `wanted` are the pairs of factors to keep.
    """

    def __init__(
        self, terms: Terms, shift: Floats, wanted: Iterable[tuple[int, int]] | None = None
    ) -> None:
        require_room(terms)
        self.terms = terms
        self.shift = shift
        self._tables = [new_table(len(span), terms.n_packed + 1) for span in terms.spans]
        wanted = itertools.combinations(range(len(terms.factors)), 2) if wanted is None else wanted
        self._squares: dict[int, DD] = {}  # kept, as finding them reads a whole table
        self.pairs = {pair: SparseSum() for pair in wanted}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the spare room, and merge the pairs, so that less has to travel."""
        self.merge_pairs()
        return vars(self) | {"_tables": [self.table(f) for f in range(len(self._tables))]}

    def table(self, factor: int) -> Floats:
        """Return a factor's double-double table: packed terms, then squares, then padding."""
        return self._tables[factor][: len(self.terms.spans[factor])]

    def products(self, factor: int) -> DD:
        """Return a factor's products with the dense terms and the targets, a row for each level."""
        return as_matrix(self.table(factor)[:, :, : self.terms.n_packed])

    def squares(self, factor: int) -> DD:
        """Return the row of each level's product with itself."""
        if factor not in self._squares:
            self._squares[factor] = DD(self.table(factor)[:, :, self.terms.n_packed].T[:, None])
        return self._squares[factor]

    def between(self, first: int, second: int) -> Sparse:
        """Return the block of two different factors."""
        if (first, second) not in self.pairs:
            return self.between(second, first).T
        return self.pairs[first, second].matrix(self._shape(first, second))

    def merge_pairs(self) -> None:
        """Do now, on several threads, what `between` would otherwise do."""
        waiting = [pair for pair, each in self.pairs.items() if each.n_waiting]
        if not waiting:
            return
        cost = tuning.LABEL_COST * max(self.pairs[pair].n_entries for pair in waiting)
        waiting.sort(key=lambda pair: -max(self._shape(*pair)))
        threads.in_parallel(lambda pair: self.between(*pair), waiting, cost)
        self._require_room_for_pairs()

    def add_rows(self, chunk: Chunk, terms: Terms, shift: Floats) -> None:
        """Add the rows in use, for terms that cover them."""
        if not np.array_equal(shift, self.shift):
            self._tables = self.converted(self.terms, shift)._tables
            self.shift = shift
        self._grow(terms)
        self._squares = {}
        is_narrow = terms.n_packed <= tuning.NARROW_TERMS
        block = tuning.NARROW_LEVEL_BLOCK if is_narrow else tuning.LEVEL_BLOCK
        packer = Packer(chunk, terms, shift, block, may_mask=True, packs_sparse=True)
        known = add_to_levels(packer, [self.table(f) for f in range(len(terms.factors))])
        for pair in self.pairs.keys() & known:
            self.pairs[pair].add(known[pair], self._shape(*pair))
        if others := [pair for pair in self.pairs if pair not in known]:
            self._add_pairs(others, chunk.with_weight(), packer.indicators)

    def converted(self, terms: Terms, shift: Floats) -> LevelSums:
        """Return a copy for other terms, as in `Gram.arranged`, and about another shift."""
        total = LevelSums(terms, shift, self.pairs if terms.factors == self.terms.factors else None)
        total.add(self)
        return total

    def add(self, other: LevelSums) -> None:
        """Add the sums of other rows. They must have every term but some levels."""
        terms = self.terms
        self._squares = {}
        sources = [other.terms.factors.index(factor) for factor in terms.factors]
        codes = [each.codes_in(other.terms.categories, terms.categories) for each in terms.factors]
        convert = self._conversion_from(other)
        step = 1 + tuning.TABLE_BLOCK_CELLS // other.terms.n_packed
        for f, source in enumerate(sources):
            table = other.table(source)
            if not convert:
                add_tables(table, self.table(f), codes[f])
                continue
            for top in range(0, len(table), step):
                block = as_table(convert(as_matrix(table[top : top + step])))
                add_tables(block, self.table(f), codes[f][top : top + step])
        for (f, g), pairs in self.pairs.items():
            matrix = other.between(sources[f], sources[g])
            keeps_codes = all((codes[k] == np.arange(len(codes[k]))).all() for k in (f, g))
            if keeps_codes and not pairs.n_entries:
                self.pairs[f, g] = SparseSum(matrix)
            else:
                rows, columns, high, low = matrix.entries()
                pairs.add(Entries(codes[f][rows], codes[g][columns], high, low), self._shape(f, g))

    def _shape(self, first: int, second: int) -> tuple[int, int]:
        return len(self.terms.spans[first]), len(self.terms.spans[second])

    def _grow(self, terms: Terms) -> None:
        if terms is self.terms:
            return
        require_room(terms)
        for f, span in enumerate(terms.spans):
            if len(span) > len(self._tables[f]):
                known = self.table(f)
                # Pages of zeros take no memory until they are written.
                self._tables[f] = new_table(2 * len(span), terms.n_packed + 1)
                self._tables[f][: len(known)] = known
        self.terms = terms

    def _add_pairs(self, pairs: list[tuple[int, int]], rows: Chunk, indicators: Indicators) -> None:
        values = indicators.values
        span = rows.masked_span() if all(each is None for each in values) else None
        if span and rows.mask is not None:  # an entry with a negative code is passed over
            whole = slice(span.start, span.stop)
            codes = list(indicators.codes[:, whole] | (rows.mask[whole].view(np.int8) - 1))
        else:
            codes = [rows.in_use(each) for each in indicators.codes]
        roots = None if rows.weight is None else np.sqrt(rows.weights())

        def scaled(factor: int | None) -> Floats:
            """Return a factor's values with the kernel's roundings, so that sums cancel exactly."""
            own = None if factor is None else values[factor]
            scale = np.ones(len(rows.rows)) if roots is None else roots
            return scale if own is None else scale * rows.in_use(own)

        @functools.cache
        def weights(first: int | None, second: int | None) -> tuple[Floats, ...]:
            if roots is None and first is None and second is None:
                return ()
            return tuple((DD.of(scaled(first)) * scaled(second)).parts[:, 0])

        def add(pair: tuple[int, int]) -> None:
            f, g = pair
            interacting = (None if values[each] is None else each for each in pair)
            self.pairs[pair].add(
                Entries(codes[f], codes[g], *weights(*interacting)), self._shape(f, g)
            )

        threads.in_parallel(add, pairs, 3 * len(rows.rows))
        self._require_room_for_pairs()

    def _require_room_for_pairs(self) -> None:
        counts = {pair: each.n_entries - each.n_waiting for pair, each in self.pairs.items()}
        n_bytes = bytes_needed(self.terms) + BYTES_PER_PAIR * sum(counts.values())
        if not memory.fits(n_bytes):
            pair = max(counts, key=counts.__getitem__)
            first, second = (self.terms.factors[f].name for f in pair)
            raise DataError(
                f"columns {first!r} and {second!r} have {self.between(*pair).n_entries:,} pairs of "
                f"levels so far, and the sums need {memory.in_gigabytes(n_bytes)} of memory where "
                f"there is {memory.in_gigabytes(memory.capacity())}. "
                "Group the levels, or leave one column out"
            )

    def _conversion_from(self, other: LevelSums) -> Callable[[DD], DD] | None:
        """Return what takes rows of another's tables to these columns and shift, if they differ."""
        terms = self.terms
        has_same_terms = terms.schema == other.terms.schema and terms.spec == other.terms.spec
        if has_same_terms and (other.shift == self.shift).all():
            return None
        columns, inputs = packed_positions(terms, other.terms)
        shift = other.shift[inputs]
        change = terms.shifting(shift, self.shift)
        targets = slice(terms.n_dense, terms.n_packed)
        target_offsets = DD.difference(shift, self.shift)[:, terms.n_numeric :]

        def convert(rows: DD) -> DD:
            rows = change.of_terms(rows[:, np.append(columns, other.terms.n_packed)])
            rows[:, targets] += rows[:, :1] @ target_offsets
            return rows

        return convert


def packed_positions(terms: Terms, among: Terms) -> tuple[Ints, Ints]:
    """Return where the dense terms and targets are among others, and where the inputs are."""
    dense = terms.dense_positions_in(among)
    targets = np.array(terms.schema.target_order(among.schema.targets, strict=True), np.int64)
    inputs = np.concatenate([dense[1 : 1 + terms.n_numeric] - 1, among.n_numeric + targets])
    return np.concatenate([dense, among.n_dense + targets]), inputs


def bytes_needed(terms: Terms) -> int:
    """Return the memory that the tables take at their height."""
    return TABLE_COPIES * 16 * padded(terms.n_packed + 1) * (terms.n_coef - terms.n_dense)


def require_room(terms: Terms) -> None:
    """Refuse levels whose tables would not fit in memory."""
    terms.require_room(bytes_needed(terms))
