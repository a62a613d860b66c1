"""All that an estimator has learnt."""

from dataclasses import dataclass

from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.selection.grid import Grid
from fastlin.storage.archive import Header
from fastlin.storage.decoder import Decoder
from fastlin.storage.encoder import Encoder, SavedState


@dataclass(frozen=True, eq=False, kw_only=True)
class FitState:
    """A model, or a state and what it is to be solved for. A call replaces it whole, or fails."""

    state: SavedState | None  # what `partial_fit` continues from
    model: FittedModel | None = None
    pending: Objective | Grid | None = None

    @property
    def seen(self) -> SavedState | FittedModel:
        """Something that has the `terms`, `n_rows` and `n_dropped` of the data."""
        seen = self.state or self.model
        assert seen
        return seen

    def encode(self, encoder: Encoder) -> Header:
        """Return the keys of a saved header."""
        header = {
            "n_rows": self.seen.n_rows,
            "n_dropped": self.seen.n_dropped,
            "state": self.state and encoder.state(self.state),
            "model": self.model and encoder.model(self.model),
        }
        return header | {"pending": encoder.problem(self.pending)} if self.pending else header

    @staticmethod
    def decode(header: Header, decoder: Decoder) -> FitState:
        """Return what `encode` stored."""
        if not header["model"]:
            pending = decoder.problem(header["pending"])
            return FitState(state=decoder.state(header["state"]), pending=pending)
        model = decoder.model(header["model"], header["n_rows"], header["n_dropped"])
        return FitState(
            state=decoder.state(header["state"]) if header["state"] else None, model=model
        )
