"""The columns that a fit uses."""

import dataclasses
import functools
from dataclasses import dataclass, field

from fastlin.errors import DataError, listing

Label = int | float | str  # a level, fold or cluster
DeclaredLevels = dict[str, tuple[Label, ...] | None]


@dataclass(frozen=True)
class Schema:
    """The names and kinds of the features and targets."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    named: bool = False  # whether the features' names are the user's, rather than x0, x1, ...
    flat: bool = False  # whether y is one-dimensional
    # Each categorical column, with its levels if the user declared them.
    categorical: DeclaredLevels = field(default_factory=dict)
    auxiliary: tuple[str, ...] = ()  # columns that are absorbed or interacted, but not features

    @property
    def columns(self) -> tuple[str, ...]:
        """All the columns that a prediction needs."""
        return self.features + self.auxiliary

    @property
    def numeric(self) -> tuple[str, ...]:
        """The features that are not categorical."""
        if not self.categorical:
            return self.features
        return tuple(name for name in self.features if name not in self.categorical)

    def selecting(self, features: tuple[str, ...], auxiliary: tuple[str, ...]) -> Schema:
        """Return the schema of some of the columns."""
        names = [name for name in features + auxiliary if name in self.categorical]
        categorical = {name: self.categorical[name] for name in names}
        return Schema(features, self.targets, self.named, self.flat, categorical, auxiliary)

    def renamed_like(self, other: Schema) -> Schema:
        """Return these columns under another schema's names, wherever they match by position."""
        both_named = self.named and other.named
        if both_named and (odd := set(self.features) ^ set(other.features)):
            raise DataError(f"cannot merge: only one side has the columns {listing(sorted(odd))}")
        if len(self.features) != len(other.features):
            raise DataError(
                f"cannot merge moments of {len(other.features)} and {len(self.features)} features"
            )
        if odd := set(self.categorical) ^ set(other.categorical):
            raise DataError(f"cannot merge: {listing(sorted(odd))} is categorical on only one side")
        by_name = self.named == other.named and set(self.features) == set(other.features)
        places = other.target_order(self.targets, strict=True)
        targets = tuple(name for _, name in sorted(zip(places, other.targets, strict=True)))
        features = self.features if by_name else other.features
        return dataclasses.replace(self, features=features, targets=targets)

    def target_order(self, names: tuple[str, ...], strict: bool) -> list[int]:
        """Return where each target is among `names`: by name if they agree, else by position."""
        if len(names) != len(self.targets):
            raise DataError(f"y has {len(names)} targets, but {len(self.targets)} were fitted")
        position = {name: k for k, name in enumerate(names)}
        if position.keys() == set(self.targets):
            return [position[name] for name in self.targets]
        unnamed = default_names("y", len(names)) in (names, self.targets)
        if (strict or len(names) > 1) and not unnamed:
            raise DataError(f"the target is {listing(names)} here, but was {listing(self.targets)}")
        return list(range(len(names)))


@functools.lru_cache(16)
def default_names(prefix: str, count: int) -> tuple[str, ...]:
    """Return the names of columns that have none."""
    if prefix == "y" and count == 1:
        return ("y",)
    return tuple(f"{prefix}{j}" for j in range(count))
