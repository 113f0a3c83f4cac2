"""`salad explain`: additive attributions of one forecast to its feature groups, features and sub-models."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

import numpy as np
import pandas as pd

from salad.config.loading import ConfigSource, Overrides
from salad.config.settings import load_workspace_config
from salad.data.store import open_workspace, resolve_day
from salad.data.tables import Tables
from salad.features.matrix import MatchupMatrix
from salad.forecast.game_summary import find_game, load_issued_forecasts
from salad.forecast.lineup_overrides import LineupOverride
from salad.forecast.nightly import create_offline_forecaster
from salad.forecast.prediction import get_column_groups, predict_with_masks
from salad.forecast.slate import Forecaster
from salad.hockey.calendar import Day
from salad.models.member import NEUTRAL_SITE, Member, is_neutral
from salad.training.trainer import WinnerModel
from salad.utils.errors import InputError
from salad.utils.progress import log
from salad.utils.workspace import Home

COLUMNS = ["game_id", "home", "away", "p_home", "kind", "group", "name", "value", "points"]
MASKS_PER_BATCH = 256  # bounds the memory for a sub-model with thousands of features
MIN_REPORTED_DIFFERENCE = 0.0005  # in win probability, between the issued and the explained forecast


def explain(
    game: int | str,
    day: Day = None,
    config: ConfigSource | None = None,
    overrides: Overrides = None,
    changes: Sequence[LineupOverride] = (),
    home: Home = None,
) -> pd.DataFrame:
    """Attribute one game's forecast to its feature groups, its features and its sub-models.

    The forecast is that of ``forecast_games(offline=True)``, which for a past day is a replay of that morning.
    Nothing is synced or written to the ledger.

    Parameters
    ----------
    game : int or str
        The league's game id, or a team name.
    day : str or date, optional
        With a team name, the date of its game. Default: today, or else its latest game.
    config : str, Path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    overrides : mapping or sequence of str, optional
        Config overrides, as for `load_config`.
    changes : sequence of Change, optional
        Lineup overrides. They are not saved.
    home : str or Path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        One row per contribution: the game's `game_id`, `home`, `away` and `p_home`; the `kind`, which is ``group``,
        ``feature`` or ``sub_model``; a feature's `group`; the `name`; the `value` of a feature, or a sub-model's own
        probability; and `points`, in percentage points toward the home team. The `points` of each kind sum to
        `p_home` minus 50%, and those of a group's features sum to the group's.

    Examples
    --------
    >>> game_id = salad.load_tables().schedule["game_id"].iloc[0]
    >>> rows = salad.explain(game_id, config="lean")
    >>> bool(np.allclose(rows.groupby("kind")["points"].sum(), 100 * rows["p_home"].iloc[0] - 50))
    True
    """
    loaded_config = load_workspace_config(config, overrides, home)
    with open_workspace(home) as workspace:
        fixture = _find_fixture(workspace.tables, game, day)
        forecaster = create_offline_forecaster(workspace, loaded_config, fixture["date"])
        assert forecaster is not None  # the day has this game
        rows = explain_prediction(forecaster, fixture["game_id"], changes)
        issued = load_issued_forecasts(workspace, forecaster.games).get(fixture["game_id"])
    p_home = rows["p_home"].iloc[0]
    if issued and not changes and abs(issued.game["p_home"] - p_home) >= MIN_REPORTED_DIFFERENCE:
        log.warning(
            "This explains the recomputed p_home=%.3f. The ledger has p_home=%.3f, from other news or another model.",
            p_home,
            issued.game["p_home"],
        )
    return rows


def _find_fixture(tables: Tables, game: int | str, day: Day) -> pd.Series:
    """Return the calendar row of `game`. A team without a `day` selects its game today, or else its latest."""
    if day is None:
        with suppress(InputError):
            return find_game(tables, game, resolve_day(tables, None))
    return find_game(tables, game, day)


def explain_prediction(
    forecaster: Forecaster, game_id: int, overrides: Sequence[LineupOverride] = ()
) -> pd.DataFrame:
    """Return the rows of `explain` for `game_id`, a game of `forecaster`, with the lineup `overrides`."""
    prediction = forecaster.predict(overrides, market_p_home=None)
    game = prediction.games.set_index("game_id").loc[game_id]
    is_game = prediction.matrix.game_id == game_id
    matrix = MatchupMatrix(
        prediction.matrix.features[is_game],
        prediction.matrix.game_id[is_game],
        prediction.matrix.probability[is_game],
    )
    model = forecaster.model.winner
    group_points = game.filter(like="points_").astype(float).rename(lambda name: name.removeprefix("points_"))
    rows_by_kind = {
        "group": pd.DataFrame({"group": group_points.index, "points": group_points}),
        "feature": _attribute_to_features(model, matrix, group_points),
        "sub_model": _attribute_to_sub_models(model, matrix),
    }
    p_home = game["p_home"]
    if forecaster.config.market_blend:
        p_home = forecaster.forecast(overrides).games.set_index("game_id").at[game_id, "p_home"]
        blend = pd.DataFrame({"group": "market", "points": 100 * (p_home - game["p_home"])}, ["market_blend"])
        rows_by_kind = {kind: pd.concat([rows, blend]) for kind, rows in rows_by_kind.items()}

    by_size = {
        kind: rows.sort_values("points", key=abs, ascending=False, kind="stable")
        for kind, rows in rows_by_kind.items()
    }
    table = pd.concat(by_size, names=["kind", "name"]).reset_index()
    return table.assign(game_id=game_id, home=game["home"], away=game["away"], p_home=p_home)[COLUMNS]


def _attribute_to_features(
    model: WinnerModel, matrix: MatchupMatrix, group_points: pd.Series
) -> pd.DataFrame:
    """Return the `group`, `value` and `points` of each feature of `model`, which divide up `group_points`.

    A feature's Shapley value is estimated from one order of unmasking and its reverse, which is exact for pairwise
    interactions. A group's remainder is shared among its features in proportion to their absolute values. A group
    without features, such as `home_ice`, is its own row.
    """
    names = pd.Index(model.columns)
    rows = (
        pd.DataFrame({"group": get_column_groups(names)}, names).dropna().sort_values("group", kind="stable")
    )
    forward = _compute_unmasking_gains(model, matrix, rows.index)
    backward = _compute_unmasking_gains(model, matrix, rows.index[::-1])
    points = 100 * (forward + backward) / 2

    groups = rows["group"]
    remainder = groups.map(group_points) - points.groupby(groups).transform("sum")
    size = points.abs() + np.finfo(float).tiny
    rows["points"] = points + remainder * size / size.groupby(groups).transform("sum")
    rows["value"] = matrix.average_by_game(matrix.features[rows.index]).iloc[0]
    undivided = group_points[~group_points.index.isin(groups)]
    return pd.concat([rows, pd.DataFrame({"group": undivided.index, "points": undivided})])


def _compute_unmasking_gains(model: WinnerModel, matrix: MatchupMatrix, order: pd.Index) -> pd.Series:
    """Return the change in the stack's forecast as each feature is unmasked in `order`, starting with all masked."""
    first_layer = pd.DataFrame(
        {
            name: _predict_each_step(member, matrix.features, order).ravel()
            for name, member in model.members.items()
        }
    )
    return pd.Series(np.diff(_predict_stack_by_step(model, matrix, first_layer)), order)


def _predict_each_step(member: Member, features: pd.DataFrame, order: pd.Index) -> np.ndarray:
    """Return the forecasts of `member` for `features`, with a row for each count of unmasked features of `order`."""
    features = features[list(dict.fromkeys([*member.columns, NEUTRAL_SITE]))]
    unmasking_steps = order.get_indexer(features.columns) + 1  # 0 for a feature that is never masked
    # Only the member's own features change its forecast.
    distinct_steps = np.union1d(0, unmasking_steps)
    forecasts = np.vstack(
        [
            predict_with_masks(member.predict, features, np.less.outer(steps, unmasking_steps))
            for steps in batched(distinct_steps, MASKS_PER_BATCH, strict=False)
        ]
    )
    return forecasts[np.searchsorted(distinct_steps, np.arange(len(order) + 1), "right") - 1]


def _attribute_to_sub_models(model: WinnerModel, matrix: MatchupMatrix) -> pd.DataFrame:
    """Return the `value` and `points` of each sub-model, and the stack's `intercept`.

    A sub-model's points are the change in the stack as its forecast replaces 50%, averaged over one order of the
    sub-models and its reverse.
    """
    names = list(model.members)
    forecasts = np.column_stack([member.predict(matrix.features) for member in model.members.values()])
    is_included = np.tri(len(names) + 1, len(names), k=-1, dtype=bool)
    forward, backward = (
        _predict_stack_by_step(
            model,
            matrix,
            pd.DataFrame(np.where(mask[:, None], forecasts, 0.5).reshape(-1, len(names)), columns=names),
        )
        for mask in (is_included, is_included[:, ::-1])
    )
    points = pd.Series(100 * (np.diff(forward) + np.diff(backward)[::-1]) / 2, names)
    points["intercept"] = 100 * (forward[0] - 0.5)
    values = matrix.average_by_game(model.predict(matrix.features)[names]).iloc[0]
    return pd.DataFrame({"value": values, "points": points})


def _predict_stack_by_step(
    model: WinnerModel, matrix: MatchupMatrix, first_layer: pd.DataFrame
) -> np.ndarray:
    """Return the game's stack forecast at each step. `first_layer` has each step's rows of `matrix` in turn."""
    stack = model.second_layer.ensembles.predict(first_layer, is_neutral(matrix.features).any())["stack"]
    return stack.to_numpy().reshape(-1, len(matrix.probability)) @ matrix.probability
