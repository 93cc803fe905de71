"""Embedding tables with optimizers of their own, for JAX with JAX_PLATFORMS=modelc.

>>> items = Table("items", vocabulary_size=10**7, width=64, optimizer=Adagrad(0.05))
>>> tables = Embeddings({"watched": Feature(items), "candidate": Feature(items)})
>>> state = tables.initialise()
>>> activations = tables.lookup(state, ids)
>>> state = tables.update(state, ids, gradients)
"""

from modelc.embedding._checkpoints import restore, save
from modelc.embedding._config import (
    SGD,
    Adagrad,
    Adam,
    Custom,
    Feature,
    Ftrl,
    Optimizer,
    Slot,
    Table,
)
from modelc.embedding._tables import Embeddings, State

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "Custom",
    "Embeddings",
    "Feature",
    "Ftrl",
    "Optimizer",
    "Slot",
    "State",
    "Table",
    "restore",
    "save",
]
