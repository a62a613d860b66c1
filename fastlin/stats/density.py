"""A two-dimensional histogram that needs no range in advance, for plots of any number of rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.kernels.tuning import TEMPORARY_ROWS
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows

BINS = 200
FEW = 2000  # points that are kept as they are


class Density(NamedTuple):
    """Points with counts. Once binned, each is the low corner of a cell.

    Cell sizes are powers of two, so a finer grid always nests in a coarser one.
    """

    points: Floats  # two rows: x and y
    counts: Floats | None = None  # None while every point stands for itself
    cell: tuple[float, ...] = (0.0, 0.0)

    @property
    def n_rows(self) -> int:
        """The number of rows behind the points."""
        return self.points.shape[1] if self.counts is None else int(self.counts.sum())

    def merge(self, other: Density) -> Density:
        """Return the density of both sets of rows."""
        points = np.hstack([self.points, other.points])
        if self.counts is None and other.counts is None:
            return Density(points).binned()
        counts = [
            np.ones(part.n_rows) if part.counts is None else part.counts for part in (self, other)
        ]
        return Density(
            points, np.concatenate(counts), tuple(np.maximum(self.cell, other.cell))
        ).binned()

    def binned(self) -> Density:
        """Return the points on a grid of at most `BINS` cells a side, unless they are few."""
        if self.counts is None and self.n_rows <= FEW:
            return self
        low = self.points.min(axis=1)
        high = self.points.max(axis=1)
        least = np.maximum((high - low) / (BINS - 1), np.abs(high) * 1e-15 + 1e-300)
        cell = np.maximum(self.cell, 2 ** np.ceil(np.log2(least)))
        first = np.floor(low / cell)
        x, y = (np.floor(self.points[k] * (1 / cell[k])) - first[k] for k in (0, 1))
        counts = np.bincount((x * (BINS + 1) + y).astype(np.intp), self.counts)
        filled = np.flatnonzero(counts)
        corners = (np.array(np.divmod(filled, BINS + 1)) + first[:, None]) * cell[:, None]
        return Density(corners, counts[filled].astype(np.float64), tuple(cell))


class Histogram(NamedTuple):
    """The density of two coordinates of the rows so far."""

    coordinates: Callable[[Chunk], tuple[Floats, Floats]]
    density: Density = Density(np.empty((2, 0)))

    def update(self, chunk: Chunk) -> Histogram:
        """Return the histogram with a chunk added."""
        total = self.density
        for segment in chunk.segments(TEMPORARY_ROWS):
            total = total.merge(Density(np.array(self.coordinates(segment), np.float64)).binned())
        return self._replace(density=total)

    def merge(self, other: Histogram) -> Histogram:
        """Return the histogram of both sets of rows."""
        return self._replace(density=self.density.merge(other.density))


def density(source: Source, coordinates: Callable[[Chunk], tuple[Floats, Floats]]) -> Density:
    """Bin the two coordinates of every row, in one pass."""
    histogram = source.accumulate(lambda _: Histogram(coordinates))
    return require_rows(histogram.density if histogram else None)
