"""What the user says of the columns, and what a pass asks of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fastlin.sources.chunk import Label, Schema


@dataclass(frozen=True)
class Roles:
    """What the user says of the columns."""

    target: tuple[str, ...] = ()
    flat: bool = True
    features: tuple[str, ...] | None = None
    weight: str | None = None
    categorical: dict[str, tuple[Label, ...] | None] = field(default_factory=dict)
    drop: bool = False
    na_values: frozenset[Label] = frozenset()


class Request(NamedTuple):
    """What a pass needs of the data."""

    schema: Schema | None = None  # the columns seen before, which these must match
    fitting: bool = True  # if not, columns that the schema lacks are ignored
    target: bool = True
    groups: str | None = None  # the column of folds or clusters
    owner: str = "the model"
