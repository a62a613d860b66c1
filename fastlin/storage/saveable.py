"""Saving and pickling, which store the same record."""

import abc
from typing import Any, Self

import numpy as np

from fastlin.storage import archive, migrations
from fastlin.storage.archive import VERSION, ArrayReader, Header
from fastlin.storage.atomic import PathLike
from fastlin.storage.decoder import Decoder
from fastlin.storage.encoder import Encoder


class Saveable(abc.ABC):
    """A public class. What it has learnt is stored as a record, which names none of our code."""

    _learnt: Any = None

    def save(self, path: PathLike) -> None:
        """Write a file that `fastlin.load` opens. An old file is replaced whole, or not at all."""
        self._finish()
        encoder = Encoder()
        public_class = next(kind for kind in type(self).__mro__ if kind.__module__ == "fastlin")
        header = {
            "version": VERSION,
            "class": public_class.__name__,
            "parameters": self._saved_parameters(),
            **self._encode(encoder),
        }
        archive.write(path, header, encoder.arrays)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        if attributes.pop("_learnt", None):
            encoder = Encoder()
            header = {"version": VERSION, **self._encode(encoder)}
            attributes["record"] = {"header": header, "arrays": encoder.arrays}
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        attributes = migrations.upgrade_pickle(attributes)
        record = attributes.pop("record", None)
        vars(self).update(attributes)
        if record:
            header = migrations.upgrade(record["header"])
            self._restore(header, lambda name, *_: np.array(record["arrays"][name]))

    def _restore(self, header: Header, read_array: ArrayReader) -> Self:
        self._learnt = self._decode(header, Decoder(read_array))
        return self

    @abc.abstractmethod
    def _finish(self) -> None:
        """Do any work that was put off, so that loading never has to."""

    @abc.abstractmethod
    def _saved_parameters(self) -> dict[str, Any]:
        """Return the constructor's arguments, in the types of JSON."""

    @abc.abstractmethod
    def _encode(self, encoder: Encoder) -> Header:
        """Return the keys of the header that hold what has been learnt."""

    @abc.abstractmethod
    def _decode(self, header: Header, decoder: Decoder) -> Any:
        """Return what `_encode` stored."""
