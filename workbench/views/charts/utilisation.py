"""GPU and host counters over time. A counter that was not measured gets no chart."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.diagnostics.report import Profile
from workbench.diagnostics.samples import GpuSample, HostSample, Samples, measured
from workbench.views.charts import chart
from workbench.views.charts.diagnosis import WIDTH


class Subplot(NamedTuple):
    title: str
    unit: str
    scale: float
    counters: dict[str, str]  # field -> label


class Line(NamedTuple):
    label: str
    samples: Sequence[GpuSample | HostSample]
    counter: str


GPU_PANELS = (
    Subplot("GPU utilisation (NVML)", "%", 100, {"utilization": ""}),
    Subplot("GPU memory", "GB", 1e-9, {"memory": ""}),
    Subplot("GPU power", "W", 1, {"power": ""}),
    Subplot("GPU temperature", "°C", 1, {"temperature": ""}),
    Subplot("PCIe", "MB/s", 1e-6, {"pcie_to_gpu": "in", "pcie_from_gpu": "out"}),
)
HOST_PANELS = (
    Subplot("CPU use", "%", 100, {"user": "user", "system": "system", "io_wait": "I/O wait"}),
    Subplot("Host memory", "GB", 1e-9, {"memory": ""}),
    Subplot("Disk", "MB/s", 1e-6, {"disk_read": "read", "disk_write": "write"}),
    Subplot("Network, whole machine", "MB/s", 1e-6, {"network_in": "in", "network_out": "out"}),
)
COLOURS = (chart.BLUE, chart.ORANGE, chart.GREEN, chart.PURPLE, chart.RED)
DASHES = ("-", "--", ":", "-.")


def utilisation_figure(profile: Profile) -> Figure | None:
    panels = _panels(profile.samples) if profile.samples else []
    if not panels:
        return None
    last = max(sample.seconds for _, lines in panels for line in lines for sample in line.samples)
    xlabel, step = ("minutes", 60) if last > 600 else ("seconds", 1)
    if not profile.samples_timed:
        xlabel, step = "reading", 1
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = chart.new_figure(WIDTH, 0.3 + 1.55 * rows)
    for index, (panel, lines) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        at_bottom = index >= len(panels) - columns
        chart.style(axes, panel.title, xlabel if at_bottom else "", panel.unit, grid="y")
        _draw_lines(axes, panel, lines, step)
        axes.set_xlim(0, last / step or 1)
    return figure


def _panels(samples: Samples) -> list[tuple[Subplot, list[Line]]]:
    several = len(samples.gpus) > 1
    gpus = [(gpu.name.partition(" (")[0] if several else "", gpu.samples) for gpu in samples.gpus]
    panels = []
    for panel in (*GPU_PANELS, *HOST_PANELS):
        lines = [
            Line(f"{name} {label}".strip(), series, counter)
            for name, series in (gpus if panel in GPU_PANELS else [("", samples.host)])
            for counter, label in panel.counters.items()
            if measured(series, counter)
        ]
        if lines:
            panels.append((panel, lines))
    return panels


def _draw_lines(axes: Axes, panel: Subplot, lines: list[Line], step: float) -> None:
    highest = 0.0
    for line, colour, dash in zip(lines, itertools.cycle(COLOURS), itertools.cycle(DASHES)):
        points = [(sample.seconds / step, getattr(sample, line.counter)) for sample in line.samples]
        if panel.title == "PCIe":  # read in turns, so its gaps are not missing data
            points = [point for point in points if point[1] is not None]
        values = [math.nan if value is None else value * panel.scale for _, value in points]
        highest = max(highest, max(measured(line.samples, line.counter)) * panel.scale)
        axes.plot(
            [time for time, _ in points], values, dash, color=colour, linewidth=1.2,
            marker="." if len(points) < 30 else "", markersize=3, label=chart.plain(line.label, 16),
        )  # fmt: skip
    top = 100 if panel.unit == "%" else max(highest, 1.0 if panel.unit == "MB/s" else 0.1)
    legend_rows = math.ceil(len(lines) / 3) if len(lines) > 1 else 0
    axes.set_ylim(-0.03 * top, top * (1.08 + 0.3 * legend_rows))
    if panel.unit == "%":
        axes.set_yticks([0, 50, 100])
    if legend_rows:
        chart.legend(axes, loc="upper left", ncols=3, borderaxespad=0, columnspacing=1)
