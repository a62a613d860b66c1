"""Refusing the bare files of a table that has a log. They include rows that it has removed."""

import contextlib
import glob
import itertools
import os
from collections.abc import Sequence

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.runtime import threads
from fastlin.sources.files.file import File

DELTA_LOG = "_delta_log"


def refuse_local_parts(paths: list[str]) -> None:
    """Refuse files on this machine that lie within such a table."""
    folders = set()
    for folder in {os.path.dirname(os.path.abspath(path)) for path in paths}:
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    for folder in folders:
        if os.path.isdir(os.path.join(folder, DELTA_LOG)):
            raise DataError(
                f"{folder} is a Delta Lake table, whose files include removed rows. "
                "Name that folder itself"
            )
        refuse_other_formats(folder)


def refuse_other_formats(folder: str) -> None:
    """Refuse the folder of a Hudi or Iceberg table."""
    metadata = os.path.join(folder, "metadata")
    if os.path.isdir(os.path.join(folder, ".hoodie")):
        raise _needs_its_library(folder, "Hudi")
    if os.path.isdir(metadata) and glob.glob("*.metadata.json*", root_dir=metadata):
        raise _needs_its_library(folder, "Iceberg")


def refuse_remote_table(name: str, parts: Sequence[str]) -> None:
    """Refuse a listing in which one file, given by the parts of its path, belongs to a log."""
    if DELTA_LOG in parts:
        raise _needs_its_library(name, "Delta Lake")
    if ".hoodie" in parts:
        raise _needs_its_library(name, "Hudi")
    if "metadata" in parts and ".metadata.json" in parts[-1]:
        raise _needs_its_library(name, "Iceberg")


def refuse_remote_parts(files: Sequence[File]) -> None:
    """Refuse remote files that lie within such a table. A web server has no folders to look in."""
    folders = {}
    for file in files:
        folder = file.path.rpartition("/")[0] if "://" not in file.path else ""
        while folder.strip("/"):
            if "=" not in folder.rpartition("/")[2]:  # a partition has no log of its own
                folders[folder] = file.store
            folder = folder.rpartition("/")[0]

    def look_in(log: tuple[str, str]) -> None:
        folder, name = log
        store = folders[folder]
        assert store
        names = []
        with contextlib.suppress(Exception):  # it is absent, or the user may not list it
            names = store.files.ls(f"{folder}/{name}", detail=False)
        for each in names:
            refuse_remote_table(store.name_of(folder), [name, each])

    logs = itertools.product(folders, (DELTA_LOG, ".hoodie", "metadata"))
    list(threads.map_ahead(look_in, logs, tuning.REQUESTS))


def _needs_its_library(folder: str, kind: str) -> DataError:
    article = "a" if kind == "Delta Lake" else "an Apache"
    return DataError(
        f"{folder} is {article} {kind} table, whose files include removed rows. "
        f"Open it with a library that reads {kind}, and scan the Arrow table or stream"
    )
