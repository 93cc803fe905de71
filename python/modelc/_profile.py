"""Where the time of a run goes."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class KernelTime:
    """One kernel's share of a run."""

    name: str
    nodes: tuple[str, ...]
    """The model's nodes that it computes."""
    launches: float
    seconds: float
    cycles: int | None
    flops: float
    """Of its contraction, if it has one."""
    bytes: float
    """To and from HBM on tpu. Elsewhere, the sizes of its buffers."""


@dataclass(frozen=True)
class Profile:
    """The mean of the timed runs. Printing it gives the table of `modelc profile`."""

    seconds: float
    cycles: int | None
    """Only a simulator has them."""
    kernels: tuple[KernelTime, ...] = field(repr=False)
    """Slowest first."""
    table: str = field(repr=False)

    def __str__(self) -> str:
        return self.table
