"""The report's plots, as SVG files whose bytes depend only on the figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import K, Record
from markdown_table import cell

COLOURS = ("#1f5fa8", "#c8571b")
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "knnd",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "lines.markersize": 3,
    "lines.linewidth": 1.3,
}


@contextmanager
def log_log(file: Path, title: str, across: str, up: str) -> Iterator[Any]:
    """Yields the axes to draw on."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    with rc_context(STYLE):
        figure = Figure(figsize=(6.4, 3.4), layout="constrained")
        axes = figure.subplots()
        axes.set(title=title, xlabel=across, ylabel=up, xscale="log", yscale="log")
        axes.minorticks_off()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter(lambda value, _: cell(float(value)))
        yield axes
        figure.savefig(file, metadata={"Date": None, "Creator": None})


def rate_against_dimension(records: list[Record], file: Path) -> None:
    first = records[0]
    title = f"{first['points']:,} points of uniform noise, k = {K}, timed on {first['device']}"
    with log_log(file, title, "Dimensions", "Million queries a second") as axes:
        dimensions = [record["dimensions"] for record in records]
        rates = [record["queries_per_s"] / 1e6 for record in records]
        axes.plot(dimensions, rates, "o-", color=COLOURS[0])
        axes.set_xticks([2**power for power in range(max(dimensions).bit_length())])


def kept_up(run: Record) -> bool:
    """Otherwise its backlog grew all the while, and its latency tells only how long it ran."""
    return bool(run["requests_per_s"] >= 0.99 * (run["offered_per_s"] or 0))


def latency_against_load(records: list[Record], file: Path) -> None:
    first = records[0]
    title = f"Single points of {first['workload']} through loopback TCP, on {first['device']}"
    with log_log(file, title, "Requests answered a second", "Latency, µs") as axes:
        daemons = dict.fromkeys(record["daemon"] for record in records)
        for daemon, colour in zip(daemons, COLOURS, strict=False):
            runs = [run for run in records if run["daemon"] == daemon and kept_up(run)]
            rates = [run["requests_per_s"] for run in runs]
            for key, name, line in (("p50_us", "median", "o-"), ("p99_us", "p99", "o--")):
                times = [run[key] for run in runs]
                axes.plot(rates, times, line, color=colour, label=f"{daemon}, {name}")
        axes.legend()
