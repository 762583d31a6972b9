"""What all figures share: their style, and how they become files."""

import io
import textwrap
from dataclasses import dataclass

from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from mce.metrics.base import Metric
from mce.metrics.statistics import Estimate
from mce.report import text

# Okabe and Ito's palette, which stays distinct to colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7B3294", "#8C6D31")
GREY = "#555555"
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "font.size": 10,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes


def panels(columns: int, rows: int = 1, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(7.0, 4.2 * columns), height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def legend_below(figure: Figure, entries: dict[str, Artist]) -> None:
    """In as many columns as fit. The figure grows to hold it."""
    for columns in range(min(len(entries), 8), 0, -1):
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
        width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
        if width < figure.get_figwidth() or columns == 1:
            break
        legend.remove()
    figure.set_size_inches(max(figure.get_figwidth(), width + 0.2), figure.get_figheight() + height)


def scale_of(metric: Metric) -> int:
    """Fractions are drawn in percent."""
    return 100 if metric.is_fraction else 1


def axis_label(metric: Metric, start: str = "", fraction_unit: str = "%") -> str:
    label = text.capitalised(f"{start} {metric.title}".strip())
    if metric.is_fraction:
        label += f" ({fraction_unit})"
    label = textwrap.fill(label, 40)
    return label if metric.greater_is_better else f"{label}\nlower is better"


def error_bar(value: Estimate, scale: int) -> list[list[float]]:
    """Say how far the interval reaches below and above the mean."""
    return [[scale * abs(value.mean - end)] for end in (value.low, value.high)]


def log_axis(axis: Axis) -> None:
    """Plain tick labels, since mathematical text is off."""
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())
    low, high = sorted(axis.get_view_interval())
    steps = (1.0,) if high > 1000 * low else (1.0, 2.0, 5.0)
    axis.set_major_locator(ticker.LogLocator(subs=steps))


def render(name: str, caption: str, figure: Figure) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    figure.set_layout_engine("none")  # it has been laid out
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue())
