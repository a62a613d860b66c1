"""What the user says of the columns, and what a pass asks of them."""

import enum
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fastlin.sources.columns.missing import MissingValues
from fastlin.sources.schema import DeclaredLevels, Label, Schema


@dataclass(frozen=True)
class Roles:
    """What the user says of the columns."""

    target: tuple[str, ...] = ()
    flat: bool = True
    features: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    weight: str | None = None
    categorical: DeclaredLevels = field(default_factory=dict)
    groups: tuple[str, ...] = ()  # columns of clusters that a later pass will need
    where: str | None = None
    filtered_by: tuple[str, ...] = ()  # the columns that it reads
    drop: bool = False
    na_values: MissingValues = MissingValues()
    decimal: str | None = None
    thousands: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.thousands is not None and (
            len(self.thousands) != 1 or self.thousands == self.decimal
        ):
            raise ValueError(
                "thousands must be one character other than the decimal mark, "
                f"not {self.thousands!r}"
            )


class Survey(enum.Enum):
    """Which sparse rows to search for repeated entries, and for columns that lie far from zero."""

    NONE = enum.auto()  # as they are only multiplied, and with no shift
    SAMPLE = enum.auto()  # as they are only multiplied
    ALL = enum.auto()


class Request(NamedTuple):
    """What a pass needs of the data."""

    schema: Schema | None = None  # the columns seen before, which these must match
    levels: Mapping[str, Container[Label]] | None = None  # the levels seen before
    fitting: bool = True  # if not, columns that the schema lacks are ignored
    target: bool = True
    groups: tuple[str, ...] = ()  # the columns of folds or clusters
    keep: tuple[str, ...] = ()  # columns to pass along as they are
    survey: Survey = Survey.ALL
    owner: str = "the model"
    # What an estimator says of the columns, before there is a schema.
    categorical: DeclaredLevels | None = None
    absorbed: tuple[str, ...] = ()
    interacted: tuple[str, ...] = ()
