"""Keeps the models of a front door that compiles as it meets its inputs."""

import itertools
import logging
import os
import threading
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from modelc._model import Model

T = TypeVar("T")

# Of the shapes that ran last, so many keep their code, and so many their temporaries as well.
MOST_KEPT = 256
MOST_READY = 4


def note_compiling_each_shape(refusal: Exception) -> None:
    logging.getLogger("modelc").warning(
        "modelc compiles this model for each shape, since its sizes cannot stay open: %s", refusal
    )


@dataclass
class _Entry(Generic[T]):
    value: T
    model: Model
    last_use: int = 0
    is_ready: bool = False


class PerShape(Generic[T]):
    """A table of bounded size, whose models hold equal weights once.

    Its methods take no lock, so any thread may call them, and so may a finaliser.
    """

    def __init__(self) -> None:
        self.compiling = threading.Lock()
        """A caller may hold it to compile each shape only once. A forked child finds it free."""
        self._entries: dict[Hashable, _Entry[T]] = {}
        self._clock = itertools.count()
        _TABLES.add(self)

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._note_use(entry)
        return entry.value

    def put(self, key: Hashable, value: T, model: Model) -> None:
        """`value` is or holds `model`, which has not run yet, and will never be saved."""
        model._executable.share_weights()
        entry = self._entries[key] = _Entry(value, model)
        self._note_use(entry)
        for oldest, _ in self._oldest_first()[:-MOST_KEPT]:
            self.discard(oldest)

    def discard(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def _oldest_first(self) -> list[tuple[Hashable, _Entry[T]]]:
        return sorted(self._entries.copy().items(), key=lambda item: item[1].last_use)

    def _note_use(self, entry: _Entry[T]) -> None:
        entry.last_use = next(self._clock)
        if entry.is_ready:
            return
        entry.is_ready = True
        for _, older in self._oldest_first()[:-MOST_READY]:
            if older.is_ready:
                older.is_ready = False
                older.model._executable.drop_contexts()


_TABLES: weakref.WeakSet[PerShape[Any]] = weakref.WeakSet()


def _free_locks() -> None:
    for table in _TABLES:
        table.compiling = threading.Lock()


os.register_at_fork(after_in_child=_free_locks)
