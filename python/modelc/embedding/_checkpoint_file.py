"""A checkpoint's file: named tensors in the safetensors format, each with a checksum.

docs/embeddings.md describes the metadata. Version 1 has neither checksums nor labels.
"""

import contextlib
import glob
import json
import math
import os
import platform
import shutil
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from modelc import _native
from modelc._arrays import Array
from modelc._errors import ArtifactError, Error, FileError
from modelc._options import StrPath

FORMAT, VERSION = "modelc.embedding", 2
_ELEMENTS_IN_A_PIECE = 1 << 22


def _checksum_of_type(dtype: np.dtype[Any], shape: Sequence[int], label: str) -> int:
    """A tensor's CRC-32 starts with this, and goes on over its bytes."""
    return zlib.crc32(f"{dtype.name} {list(shape)} {label}".encode())


def bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _partial_file(path: Path) -> Iterator[Path]:
    """In a hidden folder beside `path`, which also takes the library's own temporary file.

    The folder is named after its machine and thread, so that one left by a kill can be removed.
    """
    prefix, own = f".{path.name}.partial-{platform.node()}-", str(threading.get_native_id())
    for other in path.parent.glob(glob.escape(prefix) + "*"):
        thread = other.name.removeprefix(prefix)
        if thread == own or (thread.isdecimal() and not Path("/proc", thread).exists()):
            shutil.rmtree(other, ignore_errors=True)
    folder = path.with_name(prefix + own)
    folder.mkdir()
    try:
        yield folder / path.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write(path: StrPath, tensors: dict[str, Array], labels: Mapping[str, str]) -> None:
    """Replaces the file once all is on the disk. A label says what elements stand for."""
    checksums = {
        name: zlib.crc32(
            bytes_of(array).data, _checksum_of_type(array.dtype, array.shape, labels.get(name, ""))
        )
        for name, array in tensors.items()
    }
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "checksums": json.dumps(checksums),
        "labels": json.dumps(labels),
    }
    path = Path(os.path.realpath(path))
    try:
        with _partial_file(path) as partial:
            # The library would make a file that only its owner can read.
            partial.touch()
            mode = (path if path.exists() else partial).stat().st_mode
            safetensors.numpy.save_file(tensors, partial, metadata)
            partial.chmod(mode)
            _sync(partial)
            partial.replace(path)
        _sync(path.parent)
    except (OSError, safetensors.SafetensorError) as error:
        raise FileError(f"{path}: cannot write it: {error}") from error


class Reader:
    """It checks the very bytes that it gives out, so a file that changes meanwhile is noticed."""

    def __init__(self, path: StrPath, file: Any) -> None:
        self.path, self._file = path, file
        self.names = set(file.keys())
        metadata = file.metadata() or {}
        version = metadata.get("version", "")
        if metadata.get("format") != FORMAT or not version.isdecimal():
            raise ArtifactError(f"{path}: this is not a checkpoint of embedding tables")
        if int(version) > VERSION:
            raise ArtifactError(
                f"{path}: the checkpoint has format version {version}, but this modelc reads up "
                f"to {VERSION}: upgrade modelc"
            )
        self.labels: dict[str, str] = {}
        self._checksums: dict[str, int] | None = None
        if int(version) < VERSION and "checksums" in metadata:
            raise self._damaged(f"version {version} has no checksums")
        if version != "1":
            self.labels = self._dictionary(metadata, "labels")
            self._checksums = self._dictionary(metadata, "checksums")
            if self._checksums.keys() != self.names:
                raise self._damaged("its tensors are not those that it lists")

    def shape(self, name: str) -> list[int]:
        return list(self._file.get_slice(name).get_shape())

    def dtype(self, name: str) -> np.dtype[Any]:
        """Of a tensor that has rows."""
        empty: Array = self._file.get_slice(name)[:0]
        return empty.dtype

    def read(self, name: str) -> Array:
        array: Array = self._file.get_tensor(name)
        (checked,) = self._checked(name, iter([array]))
        return checked

    def pieces(self, name: str) -> Iterator[Array]:
        """A table's rows, some at a time. Only the end of the iteration shows them to be sound."""
        source, (rows, *rest) = self._file.get_slice(name), self.shape(name)
        count = max(1, _ELEMENTS_IN_A_PIECE // math.prod(rest))
        starts = range(0, rows, count)
        return self._checked(name, (source[first : min(first + count, rows)] for first in starts))

    def _checked(self, name: str, pieces: Iterator[Array]) -> Iterator[Array]:
        if self._checksums is None:
            yield from pieces
            return
        checksum = None
        for piece in pieces:
            if checksum is None:
                label = self.labels.get(name, "")
                checksum = _checksum_of_type(piece.dtype, self.shape(name), label)
            checksum = zlib.crc32(bytes_of(piece).data, checksum)
            yield piece
        if checksum != self._checksums[name]:
            raise self._damaged(f"'{name}' does not match its checksum")

    def _dictionary(self, metadata: Mapping[str, str], key: str) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            if isinstance(found := json.loads(metadata.get(key, "")), dict):
                return found
        raise self._damaged(f"its {key} cannot be read")

    def _damaged(self, why: str) -> Error:
        return ArtifactError(f"{self.path}: the checkpoint is damaged: {why}")


@contextlib.contextmanager
def open_checkpoint(path: StrPath) -> Iterator[Reader]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield Reader(path, file)
    except safetensors.SafetensorError as error:
        why = _native.wrong_checkpoint(os.fsencode(path))
        why = why or f"this is damaged, or not a checkpoint: {error}"
        raise ArtifactError(f"{path}: {why}") from error
    except OSError as error:
        raise FileError(f"{path}: cannot read it: {error}") from error
