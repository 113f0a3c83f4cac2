"""`salad shots map`: the goal probability of a shot on goal, by location (the paper's section 6)."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import PercentFormatter
from scipy.ndimage import uniform_filter

from salad.cache import Cache
from salad.data.schemas import SCHEMAS
from salad.data.store import load_tables
from salad.data.tables import Tables
from salad.hockey import rink
from salad.hockey.calendar import Seasons, parse_seasons
from salad.hockey.player_names import find_player
from salad.shots.base import ShotModel
from salad.shots.models import ON_GOAL_MODELS
from salad.shots.plots import draw_half_rink
from salad.shots.predictors import (
    CATEGORICAL_PREDICTORS,
    GOALIE_PREDICTORS,
    LOCATION_PREDICTORS,
    MAX_MINUTE,
    PREDICTORS,
    compute_location_predictors,
    validate_predictors,
)
from salad.shots.selection import describe_shots, mark_if_simulated, select_paper_shots
from salad.shots.spline import SplineShotModel
from salad.shots.table import has_goalie_in_net
from salad.utils.errors import InputError, suggest_choice
from salad.utils.hashing import hash_module_code, hash_values
from salad.utils.outputs import Outputs
from salad.utils.plotting import GREY, render_figure, validate_figure_path
from salad.utils.progress import log
from salad.utils.workspace import Home, Workspace

DEFAULT_MODEL = "spline"
MAP_MODELS = ON_GOAL_MODELS | {"spline": SplineShotModel}
PREDICTOR_RANGES: dict[str, Any] = {
    "minute": (0, MAX_MINUTE),
    "height": SCHEMAS["players"].columns["height_in"].between,
    "weight": SCHEMAS["players"].columns["weight_lb"].between,
}

# Cells are a foot long and half a foot wide, so that none straddles the goalie's left and right.
CELL_LENGTH = 1.0
CELL_WIDTH = 0.5
_CELL_X, _CELL_Y = np.meshgrid(
    np.arange(CELL_LENGTH / 2, rink.HALF_LENGTH, CELL_LENGTH),
    np.arange(CELL_WIDTH / 2 - rink.HALF_WIDTH, rink.HALF_WIDTH, CELL_WIDTH),
    indexing="ij",
)
NEARBY_CELLS = (7, 14)  # seven feet square
FULL_OPACITY_SHOTS = 40  # a cell with fewer shots nearby is faded
MIN_OPACITY = 0.05
SCALE_MAX = 0.4  # fixed, so that maps share one colour scale
SCALE_TICKS = (0, 0.1, 0.2, 0.3, 0.4)
SCALE_STEPS = 9
COLORMAP = colormaps["YlOrRd"].with_extremes(bad="#e8e8e8")
TITLE = "Chance that a shot on goal scores"
TITLE_FONT_SIZE = 16
TEXT_FONT_SIZE = 11
CAPTION_WIDTH = 72  # characters

# In caption order.
_GOALIE_TRAITS = ("height", "weight", "catch")
_GOALIE_KEYS = ("goalie", *_GOALIE_TRAITS)
_LEVEL_PHRASES = {
    "catch": {"left": "catches left", "right": "catches right"},
    "game_type": {"regular": "regular season", "playoff": "playoffs"},
    "home": {"home": "goalie at home", "away": "goalie on the road"},
    "manpower": {
        "even": "even strength",
        "short": "shooter on the power play",
        "power-play": "shooter short-handed",
        "pulled": "empty net (goalie pulled)",
    },
    "position": {"forward": "by a forward", "defense": "by a defenceman"},
}
_VALUE_PHRASES = {
    "height": "{:g} inches",
    "weight": "{:g} pounds",
    "minute": "minute {:g}",
    "shot_type": "{} shot",
}


@dataclass(frozen=True)
class ShotMap:
    """The training shots of the heat map, from which it maps the chance of a goal in any situation.

    A predictor is omitted by fitting the model without it, so the map is the goal rate over that predictor's values
    among such shots. Each fit is kept for later maps with the same predictors.

    `grid` and `figure` take the same arguments:

    - `model`: `spline`, which is the most accurate, or the paper's `logistic`, `empirical` or `parametric`.
    - `goalie`: a name or id, which sets the goalie's height, weight and catching hand.
    - `without`: any of `angle`, `distance` and `shot_side`, which are otherwise derived from the cell.
    - any other predictor by keyword, from `levels` or within `PREDICTOR_RANGES`. One that is absent or None is omitted.
    """

    shots: pd.DataFrame
    """The predictors of each shot on goal, with `empty_net` and `goal`."""
    nearby_shot_counts: dict[str | None, np.ndarray]
    """For each shot type, and under None for all: how many shots came from within a few feet of each cell."""
    levels: dict[str, list[str]]
    """The values of each categorical predictor that the shots had."""
    goalies: pd.DataFrame
    """The goalies' biographies by `player_id`, with the `shots` that each faced in these seasons."""
    source: str
    """A description of the training data."""
    _fitted_models: dict[tuple, ShotModel] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_tables(cls, tables: Tables, cache: Cache, seasons: Seasons = None) -> ShotMap:
        """Return the cached or newly built map for `seasons`, by default the last five with shot locations."""
        inputs = (
            parse_seasons(seasons),
            tables.compute_fingerprint(),
            tables.simulated,
            hash_module_code(__name__),
        )
        cached = cache.fetch(hash_values("shot map", inputs), lambda: cls._build(tables, cache, seasons))
        # Names and newly listed goalies are not part of the key, so the biographies are always reloaded.
        return replace(cached, goalies=_build_goalie_table(tables, shots_faced=cached.goalies["shots"]))

    @classmethod
    def _build(cls, tables: Tables, cache: Cache, seasons: Seasons) -> ShotMap:
        """Select the shots of `seasons`, and count them by cell, level and goalie."""
        shots = select_paper_shots(tables, seasons, cache)
        goalie_shots = shots[has_goalie_in_net(shots)]
        nearby_shot_counts: dict[str | None, np.ndarray] = {None: _count_nearby_shots(goalie_shots)}
        for shot_type, type_shots in goalie_shots.groupby("shot_type", observed=True):
            nearby_shot_counts[shot_type] = _count_nearby_shots(type_shots)
        levels = {}
        for name in CATEGORICAL_PREDICTORS:
            if name not in LOCATION_PREDICTORS:
                counts = shots[name].value_counts()
                levels[name] = counts.index[counts > 0].tolist()
        return cls(
            shots=shots[[*PREDICTORS, "empty_net", "goal"]],
            nearby_shot_counts=nearby_shot_counts,
            levels=levels,
            goalies=_build_goalie_table(tables, shots_faced=shots["goalie_id"].value_counts()),
            source=describe_shots(shots, tables),
        )

    def grid(
        self,
        model: str = DEFAULT_MODEL,
        goalie: str | None = None,
        without: Sequence[str] = (),
        **predictors: Any,
    ) -> pd.DataFrame:
        """Return the map as a table: `x`, `y`, `p_goal` and the `shots` seen nearby, for each cell of the ice."""
        situation = self._parse_situation(goalie, predictors)
        cells = {
            "x": _CELL_X,
            "y": _CELL_Y,
            "p_goal": self._predict_cells(model, situation, without),
            "shots": self._get_nearby_shot_counts(situation),
        }
        is_inside_boards = np.abs(_CELL_Y) <= rink.compute_half_width(_CELL_X)
        return pd.DataFrame({name: values[is_inside_boards] for name, values in cells.items()})

    def figure(
        self,
        model: str = DEFAULT_MODEL,
        goalie: str | None = None,
        without: Sequence[str] = (),
        **predictors: Any,
    ) -> Figure:
        """Plot the goal probability as a heat map on half a rink, with a title, caption and colour bar."""
        situation = self._parse_situation(goalie, predictors)
        figure = Figure((6.6, 7.8))
        rink_axes = figure.add_axes((0.02, 0.08, 0.82, 0.76))
        image = _draw_heat_map(
            rink_axes, self._predict_cells(model, situation, without), self._get_nearby_shot_counts(situation)
        )
        scale_axes = figure.add_axes((0.86, 0.2, 0.03, 0.5))
        figure.colorbar(image, scale_axes, extend="max", format=PercentFormatter(1, 0), ticks=SCALE_TICKS)
        scale_axes.tick_params(labelsize=TEXT_FONT_SIZE)

        caption = textwrap.fill(describe_situation(situation, without), CAPTION_WIDTH)
        footnote = f"Colours fade where few shots were taken.\n{model.capitalize()} model; {self.source}"
        figure.text(0.04, 0.96, TITLE, size=TITLE_FONT_SIZE)
        figure.text(0.04, 0.945, caption, size=TEXT_FONT_SIZE, va="top", parse_math=False)
        figure.text(0.04, 0.02, footnote, size=TEXT_FONT_SIZE, color=GREY)
        return figure

    def plot_rink(
        self,
        model: str = DEFAULT_MODEL,
        goalie: str | None = None,
        without: Sequence[str] = (),
        **predictors: Any,
    ) -> Figure:
        """Plot the heat map without text or colour bar, which the web page renders in HTML."""
        situation = self._parse_situation(goalie, predictors)
        figure = Figure((5.1, 6))
        axes = figure.add_axes((0, 0, 1, 1))
        _draw_heat_map(
            axes, self._predict_cells(model, situation, without), self._get_nearby_shot_counts(situation)
        )
        return figure

    def format_caption(
        self, goalie: str | None = None, without: Sequence[str] = (), **predictors: Any
    ) -> str:
        """Return the caption of the map with these arguments."""
        return describe_situation(self._parse_situation(goalie, predictors), without)

    def _get_nearby_shot_counts(self, situation: dict[str, Any]) -> np.ndarray:
        """Return how many shots were taken near each cell: of the situation's shot type, or else of any type."""
        return self.nearby_shot_counts.get(situation.get("shot_type"), self.nearby_shot_counts[None])

    def _predict_cells(self, model: str, situation: dict[str, Any], without: Sequence[str]) -> np.ndarray:
        """Return the named model's probability of a goal from each cell, in this situation."""
        if model not in MAP_MODELS:
            raise InputError(f"Unknown shot map model '{model}'. {suggest_choice(model, MAP_MODELS)}")
        cells = pd.DataFrame(compute_location_predictors(_CELL_X.ravel(), _CELL_Y.ravel()) | situation)
        omitted = validate_predictors(without)
        predictors = tuple(name for name in PREDICTORS if name in cells and name not in omitted)
        fitted = self._get_fitted_model(model, predictors, situation.get("manpower") == "pulled")
        return fitted.predict_proba(cells)[:, 1].reshape(_CELL_X.shape)

    def _get_fitted_model(self, model: str, predictors: tuple[str, ...], with_empty_nets: bool) -> ShotModel:
        """Return `model` fitted on `predictors` alone, to the shots at a goalie unless `with_empty_nets`."""
        key = (model, predictors, with_empty_nets)
        if key not in self._fitted_models:
            shots = self.shots if with_empty_nets else self.shots[has_goalie_in_net(self.shots)]
            self._fitted_models[key] = MAP_MODELS[model](predictors).fit(shots, shots["goal"])
        return self._fitted_models[key]

    def _parse_situation(self, goalie: str | None, predictors: dict[str, Any]) -> dict[str, Any]:
        """Validate `predictors` and return their parsed values, merged with the attributes of `goalie`."""
        validate_predictors(predictors)
        situation = {
            name: self._parse_predictor_value(name, value)
            for name, value in predictors.items()
            if value is not None
        }
        goalie_traits = [name for name in GOALIE_PREDICTORS if name in situation]
        if situation.get("manpower") == "pulled" and (goalie or goalie_traits):
            raise InputError(
                "With manpower 'pulled' the net is empty, so omit goalie, height, weight and catch."
            )
        if not goalie:
            return situation
        if goalie_traits:
            raise InputError(f"A goalie's name sets his {goalie_traits[0]}. Give one or the other.")
        return self._get_goalie_predictors(str(goalie)) | situation

    def _get_goalie_predictors(self, name_or_id: str) -> dict[str, Any]:
        """Return the name and the non-null height, weight and catching hand of the goalie `name_or_id`."""
        faced_shots = self.goalies.index[self.goalies["shots"] > 0]
        biography = self.goalies.loc[find_player(self.goalies, name_or_id, prefer=faced_shots)]
        description = {
            "goalie": biography["name"],
            "height": biography["height_in"],
            "weight": biography["weight_lb"],
            "catch": {"L": "left", "R": "right"}.get(biography["shoots_catches"]),
        }
        return {name: value for name, value in description.items() if pd.notna(value)}

    def _parse_predictor_value(self, name: str, value: Any) -> Any:
        """Convert a user's value for a predictor to a number in its range or a known level, or raise `InputError`."""
        if name in LOCATION_PREDICTORS:
            raise InputError(
                f"The {name} is derived from each location on the map, and can only be excluded."
            )
        if name in PREDICTOR_RANGES:
            low, high = PREDICTOR_RANGES[name]
            number = pd.to_numeric(value, errors="coerce")
            if not low <= number <= high:
                raise InputError(f"The {name} must be a number from {low} to {high}, not '{value}'.")
            return int(number) if number % 1 == 0 else number
        level = str(value).strip().lower()
        if level not in self.levels[name]:
            hint = suggest_choice(level, self.levels[name])
            raise InputError(f"No shot in these seasons has the {name} '{value}'. {hint}")
        return level


def load_shot_map(seasons: Seasons = None, home: Home = None) -> ShotMap:
    """Load the shot map's training shots, to compute many maps without reloading them.

    Parameters
    ----------
    seasons : int, str or sequence of int, optional
        The training seasons. Default: the last five with shot locations.
    home : str or Path, optional
        The workspace directory.

    Returns
    -------
    ShotMap
        Its `grid` returns a DataFrame like that of `map_shots`, and its `figure` a Matplotlib figure. Both take
        `model`, `goalie`, `without` and predictor values by keyword.

    Examples
    --------
    >>> shot_map = salad.load_shot_map(salad.load_tables().list_seasons("events")[0])
    >>> shot_map.grid(shot_type="wrist").columns.tolist()
    ['x', 'y', 'p_goal', 'shots']
    """
    return ShotMap.from_tables(load_tables(home), Cache.from_workspace(Workspace.from_home(home)), seasons)


def map_shots(
    out: Path | str | None = None,
    model: str = DEFAULT_MODEL,
    goalie: str | None = None,
    situation: Mapping[str, Any] | None = None,
    without: Sequence[str] = (),
    seasons: Seasons = None,
    home: Home = None,
) -> pd.DataFrame:
    """Compute the goal probability of a shot on goal from each location in the attacking half.

    Parameters
    ----------
    out : str or Path, optional
        A ``.png``, ``.svg`` or ``.pdf`` file to save the heat map to.
    model : {"spline", "logistic", "empirical", "parametric"}, default "spline"
        The shot model. The last three are the paper's.
    goalie : str, optional
        A goalie's name or id, which sets `height`, `weight` and `catch`.
    situation : mapping, optional
        Predictor values, such as ``{"shot_type": "wrist"}``. Other predictors are omitted.
    without : sequence of str
        Any of ``angle``, ``distance`` and ``shot_side``, which are otherwise derived from the location.
    seasons : int, str or sequence of int, optional
        The training seasons. Default: the last five with shot locations.
    home : str or Path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        One row per cell: `x` and `y` in feet, `p_goal`, and the number of training `shots` nearby.
        A simulated league adds the column `data`.

    Examples
    --------
    >>> season = salad.load_tables().list_seasons("events")[0]
    >>> grid = salad.map_shots(situation={"manpower": "even"}, seasons=season)
    >>> bool(grid["p_goal"].between(0, 1).all())
    True
    """
    path = None if out is None else validate_figure_path(out)
    situation = situation or {}
    tables = load_tables(home)
    shot_map = ShotMap.from_tables(tables, Cache.from_workspace(Workspace.from_home(home)), seasons)
    if path:
        figure = shot_map.figure(model, goalie, without, **situation)
        Outputs(home).write(path, render_figure(figure, path.suffix))
        log.info("Saved the map of %s as %s.", shot_map.source, path)
    return mark_if_simulated(shot_map.grid(model, goalie, without, **situation), tables)


def get_scale_colors() -> list[str]:
    """Return `SCALE_STEPS` evenly spaced CSS colours of `COLORMAP`."""
    return [to_hex(COLORMAP(step)) for step in np.linspace(0, 1, SCALE_STEPS)]


def _build_goalie_table(tables: Tables, shots_faced: pd.Series) -> pd.DataFrame:
    """Return every goalie's biography, with the number of shots that he faced in a `shots` column."""
    goalies = tables.players[tables.players["position"] == "G"]
    return goalies.assign(shots=shots_faced.reindex(goalies.index, fill_value=0))


def _count_nearby_shots(shots: pd.DataFrame) -> np.ndarray:
    """Return how many of these shots were taken within the `NEARBY_CELLS` around each cell of the map."""
    half_rink = [(0, rink.HALF_LENGTH), (-rink.HALF_WIDTH, rink.HALF_WIDTH)]
    cell_counts, _, _ = np.histogram2d(shots["x"], shots["y"], _CELL_X.shape, half_rink)
    mean_nearby = uniform_filter(cell_counts, NEARBY_CELLS, mode="constant")
    return np.round(mean_nearby * np.prod(NEARBY_CELLS)).astype(int)


def _draw_heat_map(axes: Axes, p_goal: np.ndarray, nearby_shots: np.ndarray) -> AxesImage:
    """Draw the rink and `p_goal`, with opacity proportional to `nearby_shots`, and return the image."""
    # Masked for selection bias: a shot from behind the net is rarely on goal unless it scores.
    is_behind_net = _CELL_X > rink.GOAL_LINE
    opacity = (nearby_shots / FULL_OPACITY_SHOTS).clip(MIN_OPACITY, 1)
    image = axes.imshow(
        np.ma.masked_where(is_behind_net, p_goal),
        COLORMAP,
        vmin=0,
        vmax=SCALE_MAX,
        origin="lower",
        extent=(-rink.HALF_WIDTH, rink.HALF_WIDTH, 0, rink.HALF_LENGTH),
        alpha=np.where(is_behind_net, 1, opacity),
    )
    image.set_clip_path(draw_half_rink(axes))
    return image


def describe_predictor_value(predictor: str, value: Any) -> str:
    """Return the display text for `value` of `predictor`, such as "goalie on the road" for home="away"."""
    if predictor in _LEVEL_PHRASES:
        return _LEVEL_PHRASES[predictor][value]
    return _VALUE_PHRASES[predictor].format(value)


def describe_situation(situation: Mapping[str, Any], without: Sequence[str]) -> str:
    """Return the caption for the predictor values in `situation` and the excluded predictors `without`."""
    phrases = [
        describe_predictor_value(predictor, value)
        for predictor, value in situation.items()
        if predictor not in _GOALIE_KEYS
    ]
    if any(name in situation for name in _GOALIE_KEYS):
        phrases.append(_format_goalie_phrase(situation))
    phrases = phrases or ["any shot with a goalie in net"]
    phrases += [f"ignoring {predictor.replace('_', ' ')}" for predictor in without]
    sentence = ", ".join(phrases)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _format_goalie_phrase(situation: Mapping[str, Any]) -> str:
    name_phrase = f" built like {situation['goalie']}" if "goalie" in situation else ""
    traits = ", ".join(
        describe_predictor_value(trait, situation[trait]) for trait in _GOALIE_TRAITS if trait in situation
    )
    return f"against a goalie{name_phrase} ({traits or 'size unknown'})"
