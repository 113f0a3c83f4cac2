"""Projects each skater's shots, goals, assists and blocks, and each goalie's saves, for given lineups.

A team's expected goals come from the game forecast, and its shots and blocks from ridge regressions. A multinomial
regression for each count then distributes them among the skaters.
"""

import numpy as np
import pandas as pd

from salad.config.schema import PlayersConfig
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.matrix import Featurizer
from salad.features.timeline import Timeline
from salad.hockey.games import SIDE_KEY
from salad.players.count_model import (
    COUNTS,
    SCORING_COUNTS,
    PlayerModel,
    load_played_games,
    load_player_model,
)
from salad.players.distributions import compute_p_over
from salad.players.inputs import TEAM_COUNTS, PlayerInputs, build_player_inputs

# Each of these columns is the probability that a statistic exceeds a line.
PROBABILITY_COLUMNS = {
    "p_goal": ("goals", 0.5),
    "p_assist": ("assists", 0.5),
    "p_point": ("points", 0.5),
    "p_shots_over_2_5": ("shots", 2.5),
}
PLAYER_COLUMNS = [
    *SIDE_KEY,
    *("player_id", "position", "chance", "minutes"),
    *(*SCORING_COUNTS, "points", "saves"),
    *PROBABILITY_COLUMNS,
    *("blocks", "games"),
]


def project_counts(
    featurizer: Featurizer,
    games: pd.DataFrame,
    lineups: Lineups,
    goals: pd.DataFrame,
    config: PlayersConfig,
) -> pd.DataFrame:
    """Return the `PLAYER_COLUMNS` of every player in `lineups`, with counts conditional on playing.

    `goals` has each side's expected `goals`, which its skaters' goals sum to when weighted by `chance`. The column
    `games` is the number of the player's earlier games in the history.
    """
    history = featurizer.history
    model = load_player_model(history, config)
    inputs = build_player_inputs(featurizer, games, lineups)

    # One row per skater, with the team's expected counts.
    team_counts = inputs.skaters[SIDE_KEY].merge(goals, how="left")
    by_team = predict_team_counts(history, model, inputs, config.level_half_life)
    team_counts[TEAM_COUNTS] = by_team.to_numpy()[inputs.skaters["side"]]
    team_counts["assists"] = model.assists_per_goal * team_counts["goals"]
    skaters = inputs.skaters.join(team_counts[COUNTS] * model.predict_shares(inputs))
    skaters["position"] = np.where(skaters["is_defence"], "D", "F")

    offence = team_counts.drop_duplicates(SIDE_KEY)
    stopped_shots = offence["shots"] - offence["goals"]
    defence = offence[SIDE_KEY].assign(
        is_home=~offence["is_home"], saves=stopped_shots * model.saves_per_stopped_shot
    )
    goalies = lineups.goalies.merge(defence, how="left").assign(position="G")

    players = pd.concat([skaters, goalies], ignore_index=True)
    players["points"] = players["goals"] + players["assists"]
    players["games"] = _count_earlier_games(history, players, games)
    for column, (statistic, line) in PROBABILITY_COLUMNS.items():
        players[column] = compute_p_over(players[statistic], statistic, line)
    return players[PLAYER_COLUMNS]


def _count_earlier_games(history: History, players: pd.DataFrame, games: pd.DataFrame) -> np.ndarray:
    """Return the number of games in `history` for each of `players` before the `as_of` date in `games`."""
    days = players[["game_id"]].merge(games[["game_id", "as_of"]], how="left")["as_of"]
    skater_games = history.skaters.before(players["player_id"], days).games
    return skater_games + history.goalies.before(players["player_id"], days).games


LEVEL_PRIOR_GAMES = 50
"""The prior strength of the league's recent average in a season's level."""
MEAN_EXCESS_PRIOR_GAMES = 10
"""The prior strength of 0 in a season's mean regression output."""


def predict_team_counts(
    history: History, model: PlayerModel, inputs: PlayerInputs, half_life: float
) -> pd.DataFrame:
    """Return each team's expected `TEAM_COUNTS` in each game of `inputs`.

    The regressions' predictors lag a league-wide trend, so they give only a team's difference from the other teams.
    The level is the mean of the season's earlier games, weighted with `half_life` in league games.
    """
    has_played = history.season in history.tables.list_seasons("skaters")
    expected = pd.DataFrame(np.nan, inputs.teams.index, TEAM_COUNTS)
    played = load_played_games(history) if has_played else None
    for name, regression in model.team_regressions.items():
        earlier = pd.DataFrame({"date": inputs.teams["as_of"][:0], "count": 0.0, "excess": 0.0})
        if played is not None:
            teams = played.inputs.teams
            totals = played.sum_by_team(name)
            excess = regression(played.inputs.team_features[name])
            earlier = pd.DataFrame({"date": teams["as_of"], "count": totals, "excess": excess})
            earlier = earlier[(totals > 0) & ~teams["playoff"]]
        counts, excesses, weight = _sum_earlier_games(
            earlier, inputs.teams["as_of"], history.season, half_life
        )
        level = (counts + LEVEL_PRIOR_GAMES * inputs.teams[name]) / (weight + LEVEL_PRIOR_GAMES)
        mean_excess = excesses / (weight + MEAN_EXCESS_PRIOR_GAMES)
        expected[name] = level * (1 + regression(inputs.team_features[name]) - mean_excess)
    return expected


def _sum_earlier_games(
    team_games: pd.DataFrame, days: pd.Series, season: int, half_life: float
) -> np.ndarray:
    """Return the decayed sums of `count`, `excess` and 1 over `team_games` before each of `days`.

    Each row has a weight of one half, since a game has two.
    """
    league = Timeline(team_games.assign(league=0, season=season, one=1.0), "league")
    window = league.before(pd.Series(0, days.index), days)
    return window.decayed(league.rows[["count", "excess", "one"]].to_numpy(), 2 * half_life, season).T / 2
