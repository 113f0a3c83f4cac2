"""The `team` and `league` features: rates and shares of game counts, over several windows of games."""

from collections.abc import Collection
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from salad.features.family import Family
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.playoff_race import compute_playoff_race
from salad.features.summaries.team_games import (
    BOX_COUNTS,
    BOX_SITUATIONS,
    PLAY_COUNTS,
    SHOT_COUNTS,
    SITUATIONS,
    get_xg_columns,
)
from salad.features.timeline import GameWindow, RatioStatistics

LAST_GAMES = (10, 20)
HALF_LIVES = (6, 12, 45, 90)
SEASON_CARRYOVER = 0.6
PRIOR_GAMES = 6  # of league-average play, added to every decayed window
# Percentages for the team and for its opponents, as (numerator, denominator).
PERCENTAGES = {
    "shooting": ("goals", "shots"),
    "on_target": ("shots", "corsi"),
    "shot_quality": ("xg", "fenwick"),
}
OTHER_XG_SITUATIONS = ("all", "adj", "5v5_adj")  # for the expected goals of any shot model after the first
TIMED_SITUATIONS = ("pp", "pk", "leading", "trailing")


class TeamFamily(Family):
    """Each team's goals, shots, special teams and other counts by situation, and its playoff race."""

    cause = "team"

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.statistics = _build_team_statistics(history.teams.rows, get_xg_columns(history.config.producers))

    def __call__(self, teams: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return every team statistic over every window, for each row of `teams` as of its `as_of` date."""
        return self._compute_features(teams, RatioStatistics.from_terms(self.statistics))

    def compute_subset(self, names: Collection[str], teams: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return only the features in `names`, without summing the other statistics."""
        required = {name.partition(".")[0] for name in names} | {
            "win_pct"
        }  # RatioStatistics needs at least one
        statistics = {name: terms for name, terms in self.statistics.items() if name in required}
        features = self._compute_features(teams, RatioStatistics.from_terms(statistics))
        return features.loc[:, features.columns.isin(names)]

    def _compute_features(self, teams: pd.DataFrame, ratios: RatioStatistics) -> pd.DataFrame:
        """Return `ratios` over every window, with `rebound` and `playoff_race`, for each row of `teams`."""
        season = self.history.season
        window = self.history.teams.before(teams["team"], teams["as_of"])
        average_game = ratios.compute_mean_terms(window.rows["season"] < season)
        windows = ratios.aggregate_season_windows(window, season, LAST_GAMES)
        for half_life in HALF_LIVES:
            sums = window.decayed(ratios.terms, half_life, season, SEASON_CARRYOVER)
            windows[f"decay{half_life}"] = ratios.divide_sums(sums + PRIOR_GAMES * average_game)
        context_features = {
            "rebound": _compute_rebound(window, season),
            "playoff_race": compute_playoff_race(window, season, teams["playoff"]),
        }
        return ratios.to_frame(windows).join(pd.DataFrame(context_features, dtype=np.float32))

    def get_diff_mask(self, names: pd.Index) -> np.ndarray:
        """Return a mask of the differentials and percentages. Including all `names` would add 50% more columns."""
        return names.str.contains(r"_diff60\.|_pct\.|^rebound|^playoff_race")


def _compute_rebound(window: GameWindow, season: int) -> np.ndarray:
    """Return the negated, exponentially weighted goal margin in `season`, with a half-life of one game.

    Conditional on its rating, a team slightly underperforms after a large win and overperforms after a large loss.
    """
    margin = window.rows[["goals_net_for"]].to_numpy() - window.rows[["goals_net_against"]].to_numpy()
    return -window.in_season(season).decayed(margin, half_life=1, season=season)[:, 0] / 2


def _map_counts_to_situations(xg_columns: list[str]) -> dict[str, str]:
    """Map each count, including those of `xg_columns`, to the situation whose hours are its denominator."""
    grids = [
        product(SITUATIONS, (*SHOT_COUNTS, "xg")),
        product(OTHER_XG_SITUATIONS, xg_columns[1:]),
        product(BOX_SITUATIONS, ("goals", "shots")),
    ]
    by_situation = {f"{measure}_{situation}": situation for grid in grids for situation, measure in grid}
    whole_game = (*BOX_COUNTS, *PLAY_COUNTS, "pp_shots", "xg_best", "regulation_wins")
    return by_situation | dict.fromkeys(whole_game, "all")


def _build_team_statistics(
    rows: pd.DataFrame, xg_columns: list[str]
) -> dict[str, tuple[ArrayLike, ArrayLike]]:
    """Return the numerator and denominator of each team statistic for the team summaries in `rows`."""
    columns = {name: values.to_numpy() for name, values in rows.select_dtypes(np.float32).items()}
    counts = _map_counts_to_situations(xg_columns)
    statistics: dict[str, tuple[ArrayLike, ArrayLike]] = {}
    for count, situation in counts.items():
        count_for = columns[f"{count}_for"]
        count_against = columns[f"{count}_against"]
        hours = columns[f"hours_{situation}"]
        statistics[f"{count}_for60"] = (count_for, hours)
        statistics[f"{count}_against60"] = (count_against, hours)
        statistics[f"{count}_diff60"] = (count_for - count_against, hours)
        statistics[f"{count}_share"] = (count_for, count_for + count_against)

    for name, (numerator, denominator) in PERCENTAGES.items():
        for situation in (*SITUATIONS, *BOX_SITUATIONS):
            if f"{numerator}_{situation}" in counts and f"{denominator}_{situation}" in counts:
                for suffix in (f"{situation}_for", f"{situation}_against"):
                    statistics[f"{name}_{suffix}"] = (
                        columns[f"{numerator}_{suffix}"],
                        columns[f"{denominator}_{suffix}"],
                    )

    for situation in TIMED_SITUATIONS:
        statistics[f"time_{situation}"] = (columns[f"hours_{situation}"], columns["hours_all"])
    penalties_killed = columns["minors_for"] - columns["pp_goals_against"]
    statistics["power_play_pct"] = (columns["pp_goals_for"], columns["minors_against"])
    statistics["penalty_kill_pct"] = (penalties_killed, columns["minors_for"])
    statistics["win_pct"] = (columns["wins_for"], 1)
    return statistics


class LeagueFamily(Family):
    """The league's recent goals and shots per team game, which are equal for both sides."""

    cause = "team"

    def __call__(self, teams: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return the league's regular-season goals and shots per team game before each `as_of` in `teams`."""
        rows = self.history.teams.rows
        regular = rows.loc[~rows["playoff"], ["date", "goals_all_for", "goals_all_against", "shots_all_for"]]
        # The shootout winner is credited with a goal, which is 0.5 per team.
        had_shootout = regular["goals_all_for"] == regular["goals_all_against"]
        goals = regular["goals_all_for"] + 0.5 * had_shootout
        return pd.DataFrame(
            {
                "goals": self.history.compute_league_rate(regular, goals, 1, teams["as_of"]),
                "shots": self.history.compute_league_rate(
                    regular, regular["shots_all_for"], 1, teams["as_of"]
                ),
            }
        )

    def get_diff_mask(self, names: pd.Index) -> np.ndarray:
        """Return an all-false mask, because the home-minus-away difference of `names` is always 0."""
        return np.zeros(len(names), bool)
