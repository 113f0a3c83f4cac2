"""Features with projected lineups: for games before puck drop, and for teams on a date without a game."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from salad.cache import Cache
from salad.data.tables import Tables
from salad.features.config import FeatureConfig
from salad.features.history import History
from salad.features.lineups import LineupOverrides, Lineups
from salad.features.matrix import Featurizer, MatchupMatrix
from salad.features.user_features import UserFeatures
from salad.hockey.rules import SKATERS_DRESSED


class PregameFeaturizer:
    """Projects lineups for the games of one `season`, and computes their built-in and user features.

    Methods take `games` in the format of `select_fixtures`.
    """

    def __init__(self, tables: Tables, season: int, config: FeatureConfig, cache: Cache) -> None:
        self.history = History(tables, season, config, cache)
        self.featurizer = Featurizer(self.history)
        self.user_features = UserFeatures(config.functions, config.files, tables, config.market)

    def project_lineups(
        self, games: pd.DataFrame, lineup_overrides: LineupOverrides | None = None
    ) -> Lineups:
        """Project the lineups of `games` from earlier games and `lineup_overrides`."""
        return self.featurizer.lineup_projector(games, lineup_overrides)

    def build_matrix(
        self, games: pd.DataFrame, lineups: Lineups, required: Collection[str] | None = None
    ) -> MatchupMatrix:
        """Return the built-in and user features of `games`. Features not in `required` may be omitted."""
        return self.add_user_features(games, self.featurizer(games, lineups, required))

    def add_user_features(self, games: pd.DataFrame, matrix: MatchupMatrix) -> MatchupMatrix:
        """Return `matrix` with the user features of `games` appended."""
        by_game = self.user_features(games, lambda: self.history).set_axis(games["game_id"])
        if by_game.columns.empty:
            return matrix
        by_row = by_game.loc[matrix.game_id].reset_index(drop=True)
        return replace(matrix, features=matrix.features.join(by_row))


FULL_REST = pd.Timedelta(days=7)  # long enough for the previous game to cause no fatigue


def assign_rested_dates(rows: pd.DataFrame, day: pd.Timestamp) -> pd.DataFrame:
    """Return `rows` with `as_of` set to `day`, and `date` set `FULL_REST` later."""
    return rows.assign(as_of=day, date=day + FULL_REST)


class TeamSnapshot:
    """The projected lineups and ratings of `teams`, which are franchise codes, from the games before `day`.

    Each lineup is projected for a regular-season home game with full rest.
    """

    def __init__(self, featurizer: Featurizer, teams: Sequence[str], day: pd.Timestamp) -> None:
        self.featurizer = featurizer
        self.day = day
        self.teams = assign_rested_dates(
            pd.DataFrame({"team": teams, "is_home": True, "playoff": False}), day
        )

    def project_lineups(self, lineup_overrides: LineupOverrides | None = None) -> Lineups:
        """Project each team's lineup. Every row has its `team`, and that team's index as `side`."""
        lineups = self.featurizer.lineup_projector.project_teams(self.teams, lineup_overrides)
        return Lineups(
            skaters=lineups.skaters.join(self.teams["team"], on="side"),
            goalies=lineups.goalies.join(self.teams["team"], on="side"),
            minutes=lineups.minutes,
        )

    def compute_ratings(self, lineups: Lineups) -> pd.DataFrame:
        """Return one row per team, in order, with its `rating` features and the value of its `lineups`.

        `skater_war` and `goalie_war` are in wins per 82 games. `skater_goals`, from the skaters' forecast ratings,
        and `goalie_goals` are in goals per game above replacement.
        """
        # These modules import numba, which a caller with cached features does not need.
        from salad.features.families.roster import FORECAST_RATING_FEATURE, WAR_GOALS_FEATURE
        from salad.features.skater_ratings import WINS_PER_GOAL_PER_GAME

        ratings = self.featurizer.get_family("rating").compute_features(self.teams)
        skaters = assign_rested_dates(lineups.skaters, self.day)
        roster = self.featurizer.get_family("roster").compute_features(
            skaters, len(self.teams), lineups.minutes
        )
        goalies = assign_rested_dates(lineups.goalies, self.day)
        candidate_war = self.featurizer.get_family("goalie").compute_features(goalies)["war"]
        goalie_war = (candidate_war * goalies["chance"]).groupby(goalies["side"]).sum()
        return ratings.assign(
            skater_war=roster[WAR_GOALS_FEATURE] * WINS_PER_GOAL_PER_GAME,
            goalie_war=goalie_war,
            skater_goals=roster[FORECAST_RATING_FEATURE] * SKATERS_DRESSED / WINS_PER_GOAL_PER_GAME,
            goalie_goals=goalie_war / WINS_PER_GOAL_PER_GAME,
        )
