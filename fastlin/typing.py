"""The types that the public methods take."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from fastlin.sources.scan import Scan


class ArrowTable(Protocol):
    """A pandas, Polars or Arrow table, or a series or column of one."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class StoredArray(Protocol):
    """An array that is read in slices of rows, such as one of HDF5, Zarr or Dask."""

    @property
    def shape(self) -> tuple[Any, ...]:
        """The number of rows, and of columns."""

    def __getitem__(self, rows: Any, /) -> Any: ...


type Values = ArrayLike | ArrowTable | StoredArray  # one or more for each row
type Data = Values | Mapping[str, Any] | Sequence[Mapping[str, Any]] | Scan | str | os.PathLike[str]
type Progress = bool | Literal["auto"]
type HandleUnknown = Literal["auto", "ignore", "error"]
type RandomState = int | np.random.Generator | np.random.RandomState | None
type Categorical = str | Iterable[str] | Mapping[str, Sequence[Any] | None] | None
type Interactions = Sequence[Sequence[str]]
type Absorb = str | Sequence[str | Sequence[str]] | None
type Precompute = Literal["auto"] | bool | ArrayLike
