"""`salad shots backtest`: walk-forward metrics of the expected-goals models, and the player skill adjustment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from salad.cache import Cache
from salad.data.store import load_tables
from salad.data.tables import Tables
from salad.hockey.calendar import Seasons
from salad.numerics.losses import compute_auc, compute_logit_losses
from salad.shots.boosted import BoostedShotModel
from salad.shots.models import ON_GOAL_MODELS, ON_GOAL_PRODUCERS, predict_shot_logits
from salad.shots.producers import PRODUCERS, expected_goals
from salad.shots.selection import mark_if_simulated, select_seasons_with_plays
from salad.shots.table import MISSING_PLAYER_ID, has_goalie_in_net, shot_table
from salad.shots.walk_forward import WalkForwardPredictor
from salad.utils.errors import InputError, suggest_choice
from salad.utils.progress import track_progress
from salad.utils.workspace import Home, Workspace

BACKTEST_MODELS = (*ON_GOAL_MODELS, "boosted", "boosted_skill")
# The `boosted` producer is sized for a nightly run. The model with skill feeds no feature and can take longer.
LARGE_MODEL = BoostedShotModel(rounds=400, learning_rate=0.05, depth=6, most_non_goals=220_000)
LARGE_WINDOW_SHOTS = 420_000

SKILL_HALF_LIFE_DAYS = 1000
SKILL_WINDOW_SEASONS = 5
# Pseudo-counts added to both goals and expected goals. Goalie skill has a much lower variance.
SKILL_PRIOR_GOALS = {"player_id": 25.0, "goalie_id": 250.0}


def backtest_shots(
    seasons: Seasons = None, models: Sequence[str] = BACKTEST_MODELS, home: Home = None
) -> pd.DataFrame:
    """Score each shot model's walk-forward expected goals, season by season.

    Parameters
    ----------
    seasons : int, str or sequence of int, optional
        Start years, such as ``2023`` or ``"2019-2023"``. Default: every season with plays.
    models : sequence of str
        Any of ``empirical``, ``parametric``, ``logistic``, ``boosted`` and ``boosted_skill``, which are the
        default, and ``empirical_paper``.
    home : str or Path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        One row per `season` and `model`. `shots`, `goals`, `expected` and `goals_over_expected` cover every shot
        with a prediction. `auc` and `log_loss` cover the `scored_shots`, which have a location and a goalie in net.
        A simulated league adds the column `data`.

    Examples
    --------
    >>> season = salad.load_tables().list_seasons("events")[0]
    >>> scores = salad.backtest_shots(season, models=["parametric"])
    >>> scores["model"].tolist(), bool(scores["auc"].gt(0.5).all())
    (['parametric'], True)
    """
    choices = {*BACKTEST_MODELS, *PRODUCERS}
    for name in models:
        if name not in choices:
            raise InputError(f"Unknown shot model '{name}'. {suggest_choice(name, choices)}")
    tables = load_tables(home)
    cache = Cache.from_workspace(Workspace.from_home(home))
    selected_seasons = select_seasons_with_plays(tables, seasons)
    producers = [name for name in models if name in PRODUCERS]
    rows = []
    for season in track_progress(selected_seasons, "Replaying shots", len(selected_seasons)):
        shots = shot_table(tables, season, cache)
        by_producer = expected_goals(tables, season, producers, cache)
        for name in dict.fromkeys(models):
            if name in PRODUCERS:
                p_goal = by_producer[name][shots.index].to_numpy(float)
            else:
                p_goal = _predict_with_skill(tables, season, cache)
            rows.append({"season": season, "model": name} | _compute_metrics(shots, p_goal, name))
    return mark_if_simulated(pd.DataFrame(rows), tables)


def _predict_with_skill(tables: Tables, season: int, cache: Cache) -> np.ndarray:
    """Return each unblocked shot's goal probability from `LARGE_MODEL` plus shooter and goalie skill."""
    by_season = []
    for year in range(season - SKILL_WINDOW_SEASONS, season + 1):
        if year in tables.list_seasons("events"):
            shots = shot_table(tables, year, cache)[["date", "goal", "empty_net", "player_id", "goalie_id"]]
            by_season.append(shots.join(expected_goals(tables, year, ["boosted"], cache)))
    recent_shots = pd.concat(by_season, ignore_index=True)
    skill = compute_skill_logits(recent_shots, recent_shots["boosted"].to_numpy(float))

    replay = WalkForwardPredictor(tables, season, cache, LARGE_WINDOW_SHOTS)
    base_logits = predict_shot_logits(replay, LARGE_MODEL, on_goal_only=False)
    season_start_index = len(recent_shots) - len(base_logits)
    return expit(base_logits + skill[season_start_index:])


def _compute_metrics(shots: pd.DataFrame, p_goal: np.ndarray, model: str) -> dict[str, float]:
    """Return the counts and metrics of one row of `backtest_shots`, from the probabilities `p_goal`."""
    has_prediction = ~np.isnan(p_goal)
    if model in ON_GOAL_PRODUCERS:
        has_prediction &= shots["on_goal"].to_numpy()
    is_scored = has_prediction & shots["placed"].to_numpy() & has_goalie_in_net(shots)
    is_goal = shots["goal"].to_numpy()
    goals = is_goal[has_prediction].sum()
    expected = p_goal[has_prediction].sum()
    logits = logit(p_goal[is_scored])
    return {
        "shots": has_prediction.sum(),
        "goals": goals,
        "expected": expected,
        "goals_over_expected": goals / expected if expected else np.nan,
        "scored_shots": is_scored.sum(),
        "auc": compute_auc(logits, is_goal[is_scored]),
        "log_loss": compute_logit_losses(logits, is_goal[is_scored]).mean() if len(logits) else np.nan,
    }


def compute_skill_logits(shots: pd.DataFrame, expected: np.ndarray) -> np.ndarray:
    """Return the shooter's and the goalie's additive effect on each shot's log odds.

    Skill is the shrunk ratio of goals to `expected` goals on earlier dates. It is 0 for an unknown player and for
    an empty net.
    """
    has_goalie = has_goalie_in_net(shots)
    day = (shots["date"] - shots["date"].min()).dt.days.to_numpy()
    # Exponential decay: weights grow with the date, and each sum is divided by its own date's weight.
    weight = 2 ** (day / SKILL_HALF_LIFE_DAYS)
    weighted = pd.DataFrame({"goals": shots["goal"].to_numpy(), "expected": expected}).mul(weight, axis=0)
    weighted[~has_goalie | np.isnan(expected)] = 0.0

    skill = np.zeros(len(shots))
    for id_column, prior in SKILL_PRIOR_GOALS.items():
        player_ids = shots[id_column].to_numpy(int, na_value=MISSING_PLAYER_ID)
        earlier_goals, earlier_expected = _sum_earlier_days(weighted, player_ids, day).T / weight
        skill += (player_ids != MISSING_PLAYER_ID) * np.log(
            (earlier_goals + prior) / (earlier_expected + prior)
        )
    return has_goalie * skill


def _sum_earlier_days(values: pd.DataFrame, player_ids: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return, for each row, the sums of the columns of `values` over the same player's rows on earlier days."""
    by_player_and_day = values.groupby([player_ids, day])
    previous_day_sums = by_player_and_day.sum().groupby(level=0).shift(fill_value=0)
    cumulative_sums = previous_day_sums.groupby(level=0).cumsum()
    return cumulative_sums.to_numpy()[by_player_and_day.ngroup()]
