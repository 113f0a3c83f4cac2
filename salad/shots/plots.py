"""Matplotlib drawings: the shot paper's Figures 3.1, 3.2 and 4.1, and the half rink of the heat map."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from salad.hockey import rink
from salad.shots.naive_bayes import EmpiricalNaiveBayes, ParametricNaiveBayes
from salad.shots.predictors import CATEGORICAL_PREDICTORS
from salad.utils.plotting import BLUE, GREEN, GREY, RED, render_figure, style_chart

OUTCOME_COLORS = {"saves": BLUE, "goals": RED}
MODEL_COLORS = {"empirical": RED, "parametric": GREEN, "logistic": BLUE}
UNITS = {"angle": "degrees", "distance": "feet", "height": "inches", "minute": "minutes", "weight": "pounds"}
RATE_TITLES = {
    "error_rate": "Error rate",
    "false_positive_rate": "False-positive rate",
    "false_negative_rate": "False-negative rate",
}
# The predictors that describe the goalie or are taken from his point of view.
GOALIE_RELATIVE_PREDICTORS = ("catch", "height", "home", "manpower", "shot_side", "weight")
MAX_PLOTTED_QUANTILE = 0.999
CURVE_POINTS = 600
BAR_WIDTH = 0.4

RINK_RED = "#b2182b"
RINK_BLUE = "#2166ac"
BOARDS_COLOR = "#222222"
LINE_OPACITY = 0.8
CORNER_POINTS = 40
ARC_POINTS = 60
MARGIN_FEET = 1
# The midlines of the two wide lines. Only half of the centre line is in this half of the rink.
BLUE_LINE_X = rink.BLUE_LINE + 0.5
CENTER_LINE_X = 0.4


def render_paper_figures(shots: pd.DataFrame, rates: pd.DataFrame, source: str) -> Iterator[bytes]:
    """Yield the charts of densities, categories and error rates as PNG files, each with `source` as its title."""
    for figure in (_plot_densities(shots), _plot_categories(shots), _plot_error_rates(rates)):
        figure.suptitle(source, color=GREY)
        yield render_figure(figure)


def _plot_densities(shots: pd.DataFrame) -> Figure:
    """Draw each continuous predictor's kernel estimate and parametric fit, for saves and for goals."""
    empirical = EmpiricalNaiveBayes(shared_bandwidth=False).fit(shots, shots["goal"])
    parametric = ParametricNaiveBayes().fit(shots, shots["goal"])
    fits = [(empirical, "kernel estimate", "-"), (parametric, "parametric fit", "--")]
    figure = Figure((12, 7), layout="constrained")
    for panel, name in enumerate(empirical.densities_, start=1):
        axes = figure.add_subplot(2, 3, panel)
        values = np.linspace(shots[name].min(), shots[name].quantile(MAX_PLOTTED_QUANTILE), CURVE_POINTS)
        for model, method, line_style in fits:
            for density, (outcome, color) in zip(model.densities_[name], OUTCOME_COLORS.items(), strict=True):
                densities = np.exp(density.logpdf(values))
                axes.plot(
                    values, densities, line_style, color=color, linewidth=1.3, label=f"{outcome}, {method}"
                )
        style_chart(axes, _format_predictor_title(name), UNITS[name], "density")
    figure.legend(*axes.get_legend_handles_labels(), loc="center", bbox_to_anchor=(0.85, 0.27), frameon=False)
    return figure


def _plot_categories(shots: pd.DataFrame) -> Figure:
    """Plot each categorical predictor's relative frequencies among saves and among goals."""
    figure = Figure((13, 7), layout="constrained")
    predictors = [name for name in CATEGORICAL_PREDICTORS if shots[name].notna().any()]
    for panel, name in enumerate(predictors, start=1):
        last_panel = panel + 1 if name == "shot_type" else panel  # shot types are many, and come last
        axes = figure.add_subplot(2, 4, (panel, last_panel))
        frequencies = pd.crosstab(shots[name], shots["goal"], normalize="columns").reindex(
            columns=[False, True]
        )
        ticks = np.arange(len(frequencies))
        for column, (outcome, color) in enumerate(OUTCOME_COLORS.items()):
            bar_positions = ticks + BAR_WIDTH * column - BAR_WIDTH / 2
            axes.bar(bar_positions, frequencies.iloc[:, column], BAR_WIDTH, color=color, label=outcome)
        axes.set_xticks(
            ticks, frequencies.index, rotation=20 if len(frequencies) > 2 else 0, parse_math=False
        )
        style_chart(axes, _format_predictor_title(name), y_label="share")
    figure.axes[0].legend(frameon=False)
    return figure


def _plot_error_rates(rates: pd.DataFrame) -> Figure:
    """Draw each model's three error rates by threshold, and its ROC curve."""
    figure = Figure((10, 8), layout="constrained")
    *rate_panels, roc_panel = figure.subplots(2, 2).flat
    for model, curve in rates.groupby("model", sort=False):
        style = {"color": MODEL_COLORS[model], "label": model}
        for axes, (rate, title) in zip(rate_panels, RATE_TITLES.items(), strict=True):
            axes.plot(curve["threshold"], curve[rate], **style)
            style_chart(axes, title, "threshold")
        roc_panel.plot(curve["false_positive_rate"], 1 - curve["false_negative_rate"], **style)
    roc_panel.plot([0, 1], [0, 1], ":", color=GREY)
    style_chart(roc_panel, "ROC curve", "false-positive rate", "true-positive rate")
    rate_panels[0].legend(frameon=False)
    return figure


def _format_predictor_title(name: str) -> str:
    """Return the panel title of predictor `name`, with a suffix if it is relative to the goalie."""
    title = name.replace("_", " ").capitalize()
    return f"{title} (goalie's)" if name in GOALIE_RELATIVE_PREDICTORS else title


def draw_half_rink(axes: Axes) -> Polygon:
    """Draw the attacking half of the rink to scale, net at the top, and return the boards as a clip path.

    The horizontal axis is the rink's y, and the vertical axis is its x.
    """
    boards = Polygon(_build_boards_outline(), fill=False, edgecolor=BOARDS_COLOR, linewidth=2, zorder=3)
    axes.add_patch(boards)

    def draw_lines(lines: list[np.ndarray], color: str, width: float) -> None:
        axes.add_collection(LineCollection(lines, colors=color, linewidths=width, alpha=LINE_OPACITY))

    spot_x, spot_y = rink.END_SPOT
    faceoff_circles = [_build_arc(side * spot_y, spot_x, rink.CIRCLE_RADIUS) for side in (-1, 1)]
    center_circle = _build_arc(0, 0, rink.CIRCLE_RADIUS, end=np.pi)
    draw_lines(
        [_build_cross_ice_line(rink.GOAL_LINE), _build_crease_outline(), *faceoff_circles], RINK_RED, width=1
    )
    draw_lines([center_circle], RINK_BLUE, width=1)
    draw_lines([_build_cross_ice_line(BLUE_LINE_X)], RINK_BLUE, width=4)
    draw_lines([_build_cross_ice_line(CENTER_LINE_X)], RINK_RED, width=3)
    draw_lines([_build_net_outline()], BOARDS_COLOR, width=1.5)

    spots = [
        (side * rink_y, rink_x) for rink_x, rink_y in (rink.END_SPOT, rink.NEUTRAL_SPOT) for side in (-1, 1)
    ]
    axes.plot(*np.transpose(spots), "o", color=RINK_RED, markersize=6, alpha=LINE_OPACITY)

    axis_limit = rink.HALF_WIDTH + MARGIN_FEET
    axes.set(
        xlim=(axis_limit, -axis_limit), ylim=(-MARGIN_FEET, rink.HALF_LENGTH + MARGIN_FEET), aspect="equal"
    )
    axes.set_axis_off()
    return boards


def _build_boards_outline() -> np.ndarray:
    """Return the vertices of the boards, starting and ending at the centre line."""
    corner_angles = np.linspace(0, np.pi / 2, CORNER_POINTS)
    rink_x = np.append(0, rink.HALF_LENGTH - rink.CORNER_RADIUS * (1 - np.sin(corner_angles)))
    rink_y = rink.compute_half_width(rink_x)
    one_side = np.column_stack([rink_y, rink_x])
    other_side = np.column_stack([-rink_y, rink_x])
    return np.vstack([one_side, other_side[::-1]])


def _build_net_outline() -> np.ndarray:
    """Return the four vertices of the net, starting and ending at a post."""
    post = rink.NET_WIDTH / 2
    back = rink.GOAL_LINE + rink.NET_DEPTH
    return np.array([[-post, rink.GOAL_LINE], [-post, back], [post, back], [post, rink.GOAL_LINE]])


def _build_crease_outline() -> np.ndarray:
    """Return the points of the goal crease: two straight sides, joined by an arc in front of the net."""
    side = rink.CREASE_WIDTH / 2
    half_angle = np.arcsin(side / rink.CREASE_RADIUS)
    center_angle = -np.pi / 2
    front = _build_arc(
        0, rink.GOAL_LINE, rink.CREASE_RADIUS, center_angle - half_angle, center_angle + half_angle
    )
    return np.vstack([[-side, rink.GOAL_LINE], front, [side, rink.GOAL_LINE]])


def _build_cross_ice_line(rink_x: float) -> np.ndarray:
    """Return the endpoints of a board-to-board line, `rink_x` feet from centre ice."""
    half_width = rink.compute_half_width(rink_x)
    return np.array([[-half_width, rink_x], [half_width, rink_x]])


def _build_arc(
    rink_y: float, rink_x: float, radius: float, start: float = 0, end: float = 2 * np.pi
) -> np.ndarray:
    """Return the vertices of an arc centred on (`rink_y`, `rink_x`), from `start` to `end` in radians."""
    angles = np.linspace(start, end, ARC_POINTS)
    return np.column_stack([rink_y + radius * np.cos(angles), rink_x + radius * np.sin(angles)])
