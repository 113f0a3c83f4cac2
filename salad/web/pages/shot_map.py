"""The Shot map page."""

from base64 import b64encode
from collections.abc import Iterable
from threading import Lock
from typing import TYPE_CHECKING

import pandas as pd

import salad
from salad.hockey.rink import GOAL_LINE
from salad.shots.predictors import LOCATION_PREDICTORS, MAX_MINUTE
from salad.web.page import Page
from salad.web.request import PageRequest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from salad.shots.heat_map import ShotMap

MODEL_DESCRIPTIONS = {
    "spline": "This model is the most accurate. It weighs the predictors together, and bends with distance and angle.",
    "logistic": "The paper's logistic regression. It is a straight line in distance, so it is too high at the crease.",
    "empirical": "The paper's naive Bayes, with densities from the shots. It assumes that the predictors are "
    "independent, so it counts distance twice: slap shots look weak, because most come from far out.",
    "parametric": "The paper's naive Bayes, with a fitted curve for each predictor. It also assumes that they are "
    "independent.",
}
MENU_LABELS = {
    "shot_type": "Shot type",
    "position": "Shooter",
    "game_type": "Game",
    "home": "Home ice",
    "manpower": "Strength",
    "catch": "Goalie's hand",
}
_MATPLOTLIB_LOCK = Lock()  # Matplotlib's fonts are shared between threads


class ShotMapPage(Page):
    """The page of a heat map of the chance of a goal, given any of the shot paper's predictors."""

    title = "Shot map"

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Publish the map if any plays are stored."""
        return [""] if request.data.tables.list_seasons("events") else []

    @property
    def _shot_map(self) -> ShotMap:
        return self.data.memoize("shot map", None, lambda: salad.load_shot_map(home=self.data.home))

    def render_controls(self) -> str:
        if self.request.is_static:
            return ""
        from salad.shots.heat_map import describe_predictor_value  # imports Matplotlib

        menus = {"goalie": ("Goalie", _build_goalie_options(self._shot_map.goalies))}
        for predictor, label in MENU_LABELS.items():
            levels = self._shot_map.levels[predictor]
            menus[predictor] = (
                label,
                {level: describe_predictor_value(predictor, level).capitalize() for level in levels},
            )
        return self.request.render_macro(
            "shot_map.html",
            "render_controls",
            models=MODEL_DESCRIPTIONS,
            menus=menus,
            last_minute=MAX_MINUTE,
            location_predictors=LOCATION_PREDICTORS,
        )

    def body(self) -> str:
        # These import Matplotlib, which no other page needs.
        from salad.shots.heat_map import DEFAULT_MODEL, SCALE_TICKS, TITLE, get_scale_colors
        from salad.utils.plotting import render_figure

        request = self.request
        model = request.get_parameter("model", DEFAULT_MODEL)
        goalie = request.get_parameter("goalie")
        without = request.query.get("without", [])
        predictors = {name: request.get_parameter(name) or None for name in (*MENU_LABELS, "minute")}
        with _MATPLOTLIB_LOCK:
            figure = self._shot_map.plot_rink(model, goalie, without, **predictors)
            png_bytes = render_figure(figure)
        return request.render_macro(
            "shot_map.html",
            "render_body",
            title=TITLE,
            caption=self._shot_map.format_caption(goalie, without, **predictors),
            png=b64encode(png_bytes).decode(),
            lookup=_build_value_lookup(figure, self._shot_map.grid(model, goalie, without, **predictors)),
            ticks=SCALE_TICKS,
            colors=get_scale_colors(),
            source=self._shot_map.source,
            model_description=MODEL_DESCRIPTIONS[model],
        )


def _build_value_lookup(figure: Figure, grid: pd.DataFrame) -> dict[str, list]:
    """Return the data with which the script finds the goal probability under the pointer.

    `corners` has the rink's (y, x) at the top left and bottom right of the rendered `figure`. `values` is in
    thousandths by `x` and `y`, and -1 for a cell that is outside the boards or behind the net.
    """
    figure_to_rink = figure.transFigure + figure.axes[0].transData.inverted()
    values = grid[grid["x"] <= GOAL_LINE].pivot(index="x", columns="y", values="p_goal")
    return {
        "corners": figure_to_rink.transform([(0, 1), (1, 0)]).tolist(),
        "x": values.index.tolist(),
        "y": values.columns.tolist(),
        "values": (1000 * values).round().fillna(-1).astype(int).to_numpy().tolist(),
    }


def _build_goalie_options(goalies: pd.DataFrame) -> dict[str, str]:
    """Return the names of the `goalies` who faced shots, by id. Duplicate names get a birth year suffix."""
    goalies = goalies[goalies["shots"] > 0].sort_values("name")
    birth_suffix = goalies["birth_date"].map(lambda day: "" if pd.isna(day) else f" (born {day.year})")
    is_duplicate_name = goalies["name"].duplicated(keep=False)
    return goalies["name"].mask(is_duplicate_name, goalies["name"] + birth_suffix).rename(index=str).to_dict()
