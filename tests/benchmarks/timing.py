"""Times rivals in turns, so that a machine whose speed drifts treats them alike."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence

# Long enough for the last rival's threads to stop spinning.
PAUSE_SECONDS = 0.2


def median_seconds(
    rivals: Sequence[Callable[[], object]], rounds: int, runs: int, warm_up: bool = True
) -> list[float]:
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for run, own in zip(rivals, times, strict=True):
            time.sleep(PAUSE_SECONDS)
            if warm_up:
                run()
            for _ in range(runs):
                start = time.perf_counter()
                run()
                own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def table(columns: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def speed_cell(speed: float | None) -> str:
    if speed is None:
        return "none"
    return f"{speed:.2f}x" if speed >= 1 else f"**{speed:.2f}x, a loss**"


def print_header(*columns: str) -> None:
    print(table(columns))
