"""Saving and pickling, which store the same record."""

import abc
from typing import Any, BinaryIO, Self

import numpy as np

from fastlin.runtime.urls import StorageOptions
from fastlin.storage import archive, migrations
from fastlin.storage.archive import VERSION, ArrayReader, Header
from fastlin.storage.atomic import PathLike
from fastlin.storage.decoder import Decoder
from fastlin.storage.encoder import Encoder


class Saveable(abc.ABC):
    """A public class. What it has learnt is stored as a record, which names none of our code."""

    _learnt: Any = None

    def save(self, path: PathLike | BinaryIO, *, storage_options: StorageOptions = None) -> None:
        """Write a file that `fastlin.load` opens. An old file is replaced whole, or not at all.

        Parameters
        ----------
        path : path, URL or open binary file
        storage_options : dict, optional
            Passed to fsspec, for a URL.
        """
        self._finish()
        encoder = Encoder()
        header = {
            "version": VERSION,
            "class": self._public_class().__name__,
            "parameters": self._saved_parameters(),
            **self._encode(encoder),
            "terms": encoder.terms,
        }
        archive.write(path, storage_options, header, encoder.arrays)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        if attributes.pop("_learnt", None):
            encoder = Encoder()
            header = {"version": VERSION, **self._encode(encoder), "terms": encoder.terms}
            attributes["record"] = {"header": header, "arrays": encoder.arrays}
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        attributes = migrations.upgrade_pickle(attributes, self._public_class())
        record = attributes.pop("record", None)
        vars(self).update(attributes)
        if record:

            def read_array(name: str, *_: int, dtype: str = "f8") -> Any:
                return np.array(record["arrays"][name], dtype)

            self._restore(*migrations.upgrade(record["header"], read_array))

    @classmethod
    def _public_class(cls) -> type:
        return next(kind for kind in cls.__mro__ if kind.__module__ == "fastlin")

    def _restore(self, header: Header, read_array: ArrayReader) -> Self:
        self._learnt = self._decode(header, Decoder(header["terms"], read_array))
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
