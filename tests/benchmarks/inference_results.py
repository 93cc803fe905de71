"""What the inference benchmark measured: as JSON, as Markdown and as a chart."""

import json
import statistics
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from inference_cases import CASES
from runners import PEERS, RUNNERS
from timing import speed_cell, table

WIN, LOSS = "#2166ac", "#c8401e"


@dataclass
class Row:
    """One case on one number of threads. The dictionaries are by runner."""

    case: str
    threads: int
    flops: float
    peak_flops: float
    compile_seconds: float
    load_seconds: float
    bytes_over_weights: int
    seconds: dict[str, float] = field(default_factory=dict)
    runs: dict[str, int] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def fastest_peer(self) -> str | None:
        return min(self.seconds.keys() & PEERS, key=self.seconds.__getitem__, default=None)

    @property
    def speed(self) -> float | None:
        if self.fastest_peer is None or "modelc" not in self.seconds:
            return None
        return self.seconds[self.fastest_peer] / self.seconds["modelc"]


@dataclass
class Results:
    machine: str
    flags: list[str]
    versions: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    @staticmethod
    def read(path: Path) -> "Results":
        stored = json.loads(path.read_text())
        return Results(**stored | {"rows": [Row(**row) for row in stored["rows"]]})

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    def add(self, row: Row) -> None:
        others = [old for old in self.rows if (old.case, old.threads) != (row.case, row.threads)]
        self.rows = sorted([*others, row], key=lambda r: (-r.threads, list(CASES).index(r.case)))

    def by_threads(self) -> dict[str, list[Row]]:
        groups: dict[str, list[Row]] = {}
        for row in self.rows:
            groups.setdefault(f"{row.threads} thread{'s' * (row.threads > 1)}", []).append(row)
        return groups


def mean_speed(rows: list[Row]) -> float | None:
    """There is none if a case has no speed, since leaving it out could hide a loss."""
    speeds = [row.speed for row in rows if row.speed]
    return statistics.geometric_mean(speeds) if len(speeds) == len(rows) else None


def time_cell(row: Row, name: str) -> str:
    if name not in row.seconds:
        return "cannot" if name in row.failures else "not run"
    milliseconds = 1e3 * row.seconds[name]
    text = f"{milliseconds:,.{(milliseconds < 10) + (milliseconds < 1000)}f}"
    return f"**{text}**" if row.seconds[name] == min(row.seconds.values()) else text


def cells(row: Row, names: list[str]) -> list[str]:
    own = row.seconds.get("modelc")
    share = (
        f"{row.flops / own / row.peak_flops:.0%}" if own and not CASES[row.case].quantised else ""
    )
    times = [time_cell(row, name) for name in names]
    return [CASES[row.case].title, *times, speed_cell(row.speed), share]


def times_table(heading: str, rows: list[Row], names: list[str]) -> str:
    columns = [f"{heading}, in ms", *(RUNNERS[name].title for name in names), "Speed", "Of peak"]
    mean = ["Geometric mean", *[""] * len(names), speed_cell(mean_speed(rows)), ""]
    return table(columns, [*(cells(row, names) for row in rows), mean])


def costs_table(rows: list[Row]) -> str:
    def costs(row: Row) -> list[str]:
        peers = [row.errors[name] for name in row.seconds.keys() & PEERS]
        return [
            CASES[row.case].title,
            f"{row.compile_seconds:.1f} s",
            f"{1e3 * row.load_seconds:.0f} ms",
            f"{row.bytes_over_weights / 1e6:.0f} MB",
            f"{row.errors['modelc']:.0e}" if "modelc" in row.errors else "",
            f"{max(peers):.0e}" if peers else "",
        ]

    columns = ["modelc", "Compile", "Load", "Memory over weights", "Error", "The peers' largest"]
    return table(columns, map(costs, rows))


def failures(rows: list[Row]) -> str:
    cases: dict[tuple[str, str], dict[str, None]] = {}
    for row in rows:
        for failure in row.failures.items():
            cases.setdefault(failure, {})[CASES[row.case].title] = None
    return "\n".join(
        f"- {RUNNERS[name].title} cannot run {'; '.join(titles)}: {reason}"
        for (name, reason), titles in cases.items()
    )


def markdown(results: Results) -> str:
    groups = results.by_threads()
    peers = [name for name in PEERS if name in results.versions]
    versions = ", ".join(f"{PEERS[name].title} {results.versions[name]}" for name in peers)
    peaks = " and ".join(
        f"{max(row.peak_flops for row in rows) / 1e9:.0f} GFLOP/s on {heading}"
        for heading, rows in groups.items()
    )
    flags = f" modelc had `{' '.join(results.flags)}`." if results.flags else ""
    parts = [
        textwrap.fill(f"{results.machine}, with an FMA peak of {peaks}. {versions}.{flags}", 105),
        *(times_table(heading, rows, ["modelc", *peers]) for heading, rows in groups.items()),
        failures(results.rows),
        costs_table(next(iter(groups.values()))),
    ]
    return "\n\n".join(filter(None, parts))


def draw_panel(axes: Any, rows: list[Row], reach: float) -> None:
    bars = [
        (
            CASES[row.case].title,
            row.speed,
            PEERS[row.fastest_peer].title if row.fastest_peer else "",
        )
        for row in rows
    ] + [("Geometric mean", mean_speed(rows), "")]
    for place, (_, speed, peer) in enumerate(bars):
        label, side = f"{speed:.2f}x {peer}" if speed else "no comparison", 1
        if speed:
            axes.barh(place, speed - 1, 0.65, 1, color=WIN if speed >= 1 else LOSS)
            side = 1 if speed >= 1 else -1
        # Across the axis from its bar, where there is always room.
        placing = {"textcoords": "offset points", "ha": "right" if side > 0 else "left"}
        axes.annotate(label.strip(), (1, place), (-5 * side, 0), va="center", **placing)
    ticks = [tick for tick in (0.25, 0.5, 0.67, 1, 1.5, 2, 4) if 1 / reach <= tick <= reach]
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=(1 / reach, reach), ylim=(len(bars) - 0.4, -0.6))
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(bars)), [title for title, _, _ in bars])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    """The scale is logarithmic and symmetric, so that half the speed looks as large as twice."""
    import matplotlib
    from matplotlib.figure import Figure

    groups = results.by_threads()
    speeds = [row.speed for row in results.rows if row.speed]
    reach = 1.05 * max(1.5, *speeds, *(1 / speed for speed in speeds), 1)
    height = 1.4 + 0.3 * max(map(len, groups.values()))
    figure = Figure((5.5 * len(groups), height), layout="constrained")
    panels = figure.subplots(1, len(groups), squeeze=False)[0]
    for axes, (heading, rows) in zip(panels, groups.items(), strict=True):
        draw_panel(axes, rows, reach)
        axes.set(title=heading, xlabel="← slower     than the fastest peer     faster →")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "modelc"}):
        figure.savefig(path, metadata={"Date": None})
