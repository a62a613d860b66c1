"""scikit-learn's estimator protocol, without importing scikit-learn."""

import copy
import functools
import inspect
from typing import Any, Self

from fastlin.errors import listing


class Parameterised:
    """An object whose constructor only stores its parameters."""

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep the constructor's arguments, given as its `locals()`, as attributes."""
        del arguments["self"]
        vars(self).update(arguments)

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

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        """Say which of `fit`'s arguments scikit-learn's metadata routing is to pass on."""
        return self._request("fit", aliases)

    def set_partial_fit_request(self, **aliases: bool | str | None) -> Self:
        """Say the same for `partial_fit`."""
        return self._request("partial_fit", aliases)

    def set_score_request(self, **aliases: bool | str | None) -> Self:
        """Say the same for `score`."""
        return self._request("score", aliases)

    def get_metadata_routing(self) -> Any:
        """Return scikit-learn's `MetadataRequest` for this estimator."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if hasattr(self, "_metadata_request"):  # the attribute that `clone` copies
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "partial_fit", "score"):
            for name in inspect.signature(getattr(self, method)).parameters:
                if name not in ("X", "y", "check_input"):
                    getattr(request, method).add_request(param=name, alias=None)
        return request

    def _request(self, method: str, aliases: dict[str, bool | str | None]) -> Self:
        request = self.get_metadata_routing()
        of_method = getattr(request, method)
        if unknown := sorted(aliases.keys() - of_method.requests):
            raise TypeError(f"{method} takes no metadata called {listing(unknown)}")
        for name, alias in aliases.items():
            of_method.add_request(param=name, alias=alias)
        self._metadata_request: Any = request
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags  # only it calls this

        return Tags(
            "regressor",
            TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(sparse=True),
        )


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    return {
        name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()
    }
