"""scikit-learn's estimator protocol, without importing scikit-learn."""

import functools
import inspect
from typing import Any, Self

from fastlin.errors import listing


class Parameterised:
    """An object whose constructor only stores its parameters."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, by name."""
        return {name: getattr(self, name) for name in _defaults(type(self))}  # type: ignore[arg-type]

    def set_params(self, **params: Any) -> Self:
        """Set parameters. They take effect at the next `fit` or `partial_fit`."""
        if unknown := sorted(params.keys() - self.get_params()):
            raise ValueError(
                f"Invalid parameter {listing(unknown)} for {type(self).__name__}. "
                f"It takes {listing(list(self.get_params()))}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self))  # type: ignore[arg-type]
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags  # only scikit-learn calls this

        return Tags(
            "regressor",
            TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
        )


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    return {
        name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()
    }
