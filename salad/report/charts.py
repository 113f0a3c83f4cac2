"""Computes the geometry of the inline SVG charts in the report and the web app.

Positions are percentages of the plot area, so a chart scales to any viewport while its text keeps its size.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from salad.report.templating import format_season_label, format_value

MAX_LINE_POINTS = 1200  # about one per pixel
MAX_TICKS = 6
MAX_TIME_TICKS = 8
TICK_STEP_MULTIPLIERS = (1, 2, 5, 10)
AXIS_MARGIN_FRACTION = 0.04  # padding at each end of an axis, relative to the data range
ZERO_RANGE_MARGIN = 0.5


class Tick(NamedTuple):
    """A labelled mark on an axis, at a percentage of the axis's length."""

    position: float
    label: str


@dataclass(frozen=True)
class Axis:
    """One axis of a chart: the values at its two ends, and the label of each value that gets a tick."""

    low: float
    high: float
    labels: dict[Any, str]

    def to_percent(self, values: ArrayLike) -> Any:
        """Convert data `values` to percentages of the axis length, from `low` (0) to `high` (100)."""
        return np.round(100 * (np.asarray(values, float) - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[Tick]:
        """The position and label of each tick."""
        return [Tick(self.to_percent(value), label) for value, label in self.labels.items()]


def build_linear_axis(*values: ArrayLike, spec: str = "zg") -> Axis:
    """Build an axis that covers all `values`, with ticks at round numbers that are written in the format `spec`."""
    low, high = _compute_padded_range(values)
    power_of_ten = 10 ** math.floor(math.log10((high - low) / MAX_TICKS))
    steps = [power_of_ten * size for size in TICK_STEP_MULTIPLIERS]
    step = next(step for step in steps if (high - low) / step <= MAX_TICKS)
    ticks = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    return Axis(low, high, {tick: format_value(tick, spec) for tick in ticks})


def _compute_padded_range(values: Iterable[ArrayLike]) -> tuple[float, float]:
    """Return the minimum and maximum of the non-NaN `values`, padded by `AXIS_MARGIN_FRACTION`."""
    all_values = np.concatenate([np.ravel(part) for part in values])
    low = np.nanmin(all_values)
    high = np.nanmax(all_values)
    margin = AXIS_MARGIN_FRACTION * (high - low) or ZERO_RANGE_MARGIN
    return low - margin, high + margin


def build_time_axis(rows: pd.DataFrame, format_season: Callable[[int], str] = format_season_label) -> Axis:
    """Build an axis with one step per row of `rows`, so that off-seasons take no space.

    Ticks mark the start of each `season` or, within a single season, of each month.
    """
    has_many_seasons = rows["season"].nunique() > 1
    names = rows["season"].map(format_season) if has_many_seasons else rows["date"].dt.strftime("%b %Y")
    starts = names.reset_index(drop=True).drop_duplicates()
    return _build_index_axis(len(rows), starts.to_dict(), MAX_TIME_TICKS)


def build_day_axis(days: Iterable[pd.Timestamp]) -> Axis:
    """Build an axis with one step per element of `days`, and at most `MAX_TICKS` date labels."""
    names = [f"{day:%b} {day.day}" for day in days]
    return _build_index_axis(len(names), dict(enumerate(names)), MAX_TICKS)


def _build_index_axis(step_count: int, labels: dict[int, str], max_ticks: int) -> Axis:
    """Build an axis from 0 to `step_count` - 1, with at most `max_ticks` evenly spaced `labels`."""
    spacing = max(math.ceil(len(labels) / max_ticks), 1)
    tick_labels = list(labels.items())[::spacing]
    return Axis(low=0, high=max(step_count - 1, 1), labels=dict(tick_labels))


@dataclass
class Chart:
    """The axes, lines, bands and markers that the `render_chart` macro draws. A `style` is a CSS class."""

    description: str
    x: Axis
    y: Axis
    shapes: list[dict[str, str]] = field(default_factory=list)
    dots: list[dict[str, Any]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)

    def add_line(self, x: ArrayLike, y: ArrayLike, style: str, name: str = "") -> None:
        """Add a line through these points, and list it in the legend if it has a name."""
        self.shapes.append({"style": f"line {style}", "points": self._format_svg_points(x, y)})
        if name:
            self.legend[name] = style

    def add_reference_line(self, y: float) -> None:
        """Add a horizontal reference line across the whole chart."""
        self.add_line([self.x.low, self.x.high], [y, y], "reference")

    def add_band(self, x: np.ndarray, low: np.ndarray, high: np.ndarray, style: str) -> None:
        """Add a shaded band between a lower and an upper line."""
        outline = f"{self._format_svg_points(x, low)} {self._format_svg_points(x[::-1], high[::-1])}"
        self.shapes.append({"style": f"band {style}", "points": outline})

    def add_marker(self, x: float, y: float, margin: float, style: str, title: str) -> None:
        """Add a marker with the tooltip `title`, and an error bar of `margin` above and below `y`."""
        self.add_line([x, x], [y - margin, y + margin], f"whisker {style}")
        self.dots.append(
            {"x": self.x.to_percent(x), "y": 100 - self.y.to_percent(y), "style": style, "title": title}
        )

    def _format_svg_points(self, x: ArrayLike, y: ArrayLike) -> str:
        """Format `x` and `y` as an SVG `points` attribute, downsampled to `MAX_LINE_POINTS`."""
        svg_x = self.x.to_percent(x)
        svg_y = 100 - self.y.to_percent(y)
        sample_indices = np.linspace(0, len(svg_y) - 1, min(len(svg_y), MAX_LINE_POINTS)).round().astype(int)
        return " ".join(f"{svg_x[index]:g},{svg_y[index]:.2f}" for index in sample_indices)
