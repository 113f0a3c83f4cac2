"""The pre-game inputs of the player model: each skater's rates and each team's shot features."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from salad.features.families.roster import compute_minutes_ratio, project_minutes
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.matrix import Featurizer
from salad.features.timeline import Timeline
from salad.hockey.games import SIDE_KEY, get_opponent_values, split_into_sides
from salad.hockey.rules import SKATERS_DRESSED
from salad.hockey.teams import get_franchises

# The skater rates that are log-transformed, each with the offset that is added to avoid log(0).
LOG_OFFSETS = {
    **{f"shots.decay{games}": 0.15 for games in (8, 25, 100)},
    **{f"{name}.decay{games}": 0.04 for name in ("goals", "assists", "own_xg") for games in (25, 100)},
    **{f"attempts.decay{games}": 0.3 for games in (8, 25, 100)},
    **{f"{name}.decay{games}": 1.0 for name in ("minutes", "minutes_pp") for games in (2, 8, 25, 100)},
    "minutes_5v5.decay8": 1.0,
    "minutes_pk.decay25": 1.0,
    "pp_goals.decay100": 0.01,
    "first_assists.decay100": 0.03,
    "hits.decay25": 0.2,
    **{f"blocks.decay{games}": 0.15 for games in (8, 25, 100)},
}
# The features that predict a team's shots, and the families that build them.
TEAM_FEATURES = [
    "roster.shot_volume.decay25",
    "roster.corsi_5v5_diff.decay8",
    "rating.attempts_offence",
    "rating.shots_offence",
    "rest.fatigue",
]
OPPONENT_FEATURES = [
    "roster.team_shots_allowed.decay25",
    "roster.corsi_5v5_diff.decay100",
    "roster.blocks.decay100",
    "rating.attempts_defence",
    "rating.shots_defence",
    "rest.fatigue",
]
INPUT_FAMILIES = ("roster", "rating", "rest", "league")
HALF_LIFE_GAMES = 35
PRIOR_GAMES = 5  # the prior strength, in league-average games
DEFAULT_TEAM_COUNTS = {
    "shots": 30.0,
    "blocks": 14.5,
}  # per team game, used if the league average is unknown
TEAM_COUNTS = list(DEFAULT_TEAM_COUNTS)


class PlayerInputs(NamedTuple):
    """The inputs of the player model for some games, with one row per skater or per team in each game."""

    skaters: pd.DataFrame
    """The lineups' skaters, with projected `minutes` and `side`, a row index into `teams`."""
    skater_features: pd.DataFrame
    """The predictors of each skater's share of the team's counts."""
    teams: pd.DataFrame
    """Each team's `as_of`, whether it is a `playoff` game, and the league's recent average of each of `TEAM_COUNTS`."""
    team_features: dict[str, pd.DataFrame]
    """The predictors of each of `TEAM_COUNTS`."""


def build_player_inputs(featurizer: Featurizer, games: pd.DataFrame, lineups: Lineups) -> PlayerInputs:
    """Build the player model's inputs for `games` and `lineups`, from results before each game."""
    teams = split_into_sides(games)
    by_family = [
        featurizer.get_family(name)(teams, lineups).add_prefix(f"{name}.") for name in INPUT_FAMILIES
    ]
    features = pd.concat(by_family, axis=1)
    team_features = features[TEAM_FEATURES].assign(
        arena=_estimate_arena_shot_bias(featurizer.history, teams),
        is_home=teams["is_home"].astype(float),
        playoff=teams["playoff"].astype(float),
    )
    opponent_columns = [f"opponent.{name}" for name in OPPONENT_FEATURES]
    team_features[opponent_columns] = get_opponent_values(features[OPPONENT_FEATURES].to_numpy())
    # Blocks depend on the opponent's shots, so their predictors include the opponent's shot features.
    opponent_features = pd.DataFrame(
        get_opponent_values(team_features.to_numpy()), columns="facing." + team_features.columns
    )
    features_by_count = {"shots": team_features, "blocks": team_features.join(opponent_features)}
    league = teams[["as_of", "playoff"]].assign(
        shots=features["league.shots"], blocks=_compute_league_blocks(featurizer.history, teams)
    )

    skaters = lineups.skaters.merge(teams[[*SIDE_KEY, "as_of"]].reset_index(names="side"))
    skater_ratings = featurizer.get_family("roster").skater_ratings
    ratings = skater_ratings(skaters)
    skaters["minutes"] = project_minutes(skaters, ratings, lineups.minutes)
    is_defence = skaters["is_defence"].astype(float)
    allowed_to_defencemen = _estimate_defence_shot_excess(featurizer.history, teams)
    # An ice time override scales all of the skater's per-game rates.
    rates = ratings[list(LOG_OFFSETS)].mul(compute_minutes_ratio(skaters, ratings, lineups.minutes), axis=0)
    log_rates = np.log(rates + pd.Series(LOG_OFFSETS))
    skater_features = log_rates.assign(
        tonight=np.log(skaters["minutes"] + 1),
        age=ratings["age"],
        value=skater_ratings.compute_war_components(ratings, skaters).sum(axis=1),
        is_defence=is_defence,
        defence_goals=is_defence * ratings["goals.decay100"],
        defence_allowed=is_defence * allowed_to_defencemen[skaters["side"]],
    )
    return PlayerInputs(
        skaters, skater_features.astype(np.float32), league.fillna(DEFAULT_TEAM_COUNTS), features_by_count
    )


def _compute_league_blocks(history: History, teams: pd.DataFrame) -> np.ndarray:
    """Return the league's recent blocked shots per team game, as of each row of `teams`."""
    games = history.skaters.rows
    return SKATERS_DRESSED * history.compute_league_rate(games, games["blocks"], 1, teams["as_of"])


def _estimate_arena_shot_bias(history: History, teams: pd.DataFrame) -> np.ndarray:
    """Return the arena's recorded shots per game minus the league's, for each row of `teams`."""
    games = history.teams.rows
    shots = games["shots_all_for"] + games["shots_all_against"]
    excess = games[["team", "date"]].assign(excess=shots - history.compute_league_rate(games, shots, 1))
    return _average_recent_excess(
        history, excess[games["is_home"]], get_franchises(teams["home"], teams["season"]), teams["as_of"]
    )


def _estimate_defence_shot_excess(history: History, teams: pd.DataFrame) -> np.ndarray:
    """Return the opponent's shots allowed to defencemen above the league share, for each row of `teams`."""
    games = history.teams.rows
    shots_against = games["shots_all_against"]
    from_defencemen = games["defence_shots_against"]
    expected_shots = shots_against * history.compute_league_rate(games, from_defencemen, shots_against)
    excess = games[["team", "date"]].assign(excess=from_defencemen - expected_shots)
    return _average_recent_excess(history, excess, teams["opponent"], teams["as_of"])


def _average_recent_excess(
    history: History, games: pd.DataFrame, teams: pd.Series, as_of: pd.Series
) -> np.ndarray:
    """Return the exponentially weighted mean of `games["excess"]` for `teams` before `as_of`, shrunk toward 0."""
    window = Timeline(games.dropna(subset="excess"), "team").before(teams, as_of)
    excess_and_ones = np.column_stack([window.rows["excess"], np.ones(len(window.rows))])
    total, count = window.decayed(excess_and_ones, HALF_LIFE_GAMES, history.season).T
    return total / (count + PRIOR_GAMES)
