"""Projects lineups from earlier games and lineup overrides, for forecasts made before puck drop."""

import pandas as pd

from salad.features.history import History
from salad.features.lineups import LineupOverrides, Lineups
from salad.features.projected.skaters import SkaterLineupModel
from salad.features.projected.starters import StartingGoalieModel
from salad.hockey.games import SIDE_KEY, split_into_sides


class LineupProjector:
    """Estimates each skater's probability of dressing, and each goalie's of starting, in `history.season`."""

    def __init__(self, history: History) -> None:
        self.skaters = SkaterLineupModel(history.tables, history.season, history.cache)
        self.starters = StartingGoalieModel(history.tables, history.season, history.cache)

    def __call__(self, games: pd.DataFrame, lineup_overrides: LineupOverrides | None = None) -> Lineups:
        """Project both lineups of each of `games`, from games before `as_of` and `lineup_overrides`."""
        teams = split_into_sides(games)
        lineups = self.project_teams(teams, lineup_overrides)
        return Lineups(
            _key_by_game(lineups.skaters, teams), _key_by_game(lineups.goalies, teams), lineups.minutes
        )

    def project_teams(self, teams: pd.DataFrame, lineup_overrides: LineupOverrides | None = None) -> Lineups:
        """Project a lineup for each row of `teams`. Each player's `side` is that row's index.

        `teams` has `team`, the game `date`, `is_home`, `playoff` and `as_of`. Only games before `as_of` are used.
        """
        lineup_overrides = lineup_overrides or LineupOverrides()
        return Lineups(
            self.skaters(teams, lineup_overrides),
            self.starters(teams, lineup_overrides),
            lineup_overrides.minutes,
        )


def _key_by_game(players: pd.DataFrame, teams: pd.DataFrame) -> pd.DataFrame:
    """Replace the `side` column of `players` by the `game_id` and `is_home` of `teams`, and sort by those."""
    columns = [*SIDE_KEY, *players.columns.drop("side")]
    return players.join(teams[SIDE_KEY], on="side")[columns].sort_values(
        SIDE_KEY, kind="stable", ignore_index=True
    )
