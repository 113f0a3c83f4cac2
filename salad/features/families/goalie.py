"""The `goalie` features: the starting goalie's save statistics, WAR, workload and rest."""

import numpy as np
import pandas as pd

from salad.features.config import key_by_feature_name
from salad.features.family import Family
from salad.features.history import History
from salad.features.lineups import Lineups
from salad.features.skater_ratings import WINS_PER_GOAL_PER_GAME
from salad.features.timeline import RatioStatistics
from salad.hockey.games import SIDE_KEY

LAST_GAMES = (5, 10, 20)
# The prior strength, in replacement-level games, for each half-life in games.
PRIOR_GAMES = {10: 10, 30: 20, 120: 35}
REPLACEMENT_GAMES = 15  # goalies with fewer games in a season define replacement level
WORKLOAD_GAMES = (10, 40)
EXPERIENCED_GAMES = 100
FULL_REST_DAYS = 14


class GoalieFamily(Family):
    """The features of a candidate starter: save rates, WAR, share of team starts and days of rest."""

    cause = "goalie"
    per = "starter"

    def __init__(self, history: History) -> None:
        super().__init__(history)
        rows = history.goalies.rows
        self.ratios = RatioStatistics.from_terms(_build_goalie_statistics(history))
        games_in_season = rows.groupby(["player_id", "season"])["game_id"].transform("size")
        is_replacement = (rows["season"] < history.season) & (games_in_season < REPLACEMENT_GAMES)
        self.replacement_game = self.ratios.compute_mean_terms(is_replacement)
        starts = rows.query("starter").drop_duplicates(SIDE_KEY)
        self.starter_ids = history.teams.rows[SIDE_KEY].merge(starts, how="left")["player_id"].to_numpy()

    def __call__(self, goalies: pd.DataFrame, lineups: Lineups) -> pd.DataFrame:
        """Return the features of each row of `goalies`. They do not depend on `lineups`."""
        return self.compute_features(goalies)

    def compute_features(self, goalies: pd.DataFrame) -> pd.DataFrame:
        """Return the features of each `player_id` starting for `team` on `date`, as of `as_of`."""
        season = self.history.season
        window = self.history.goalies.before(goalies["player_id"], goalies["as_of"])
        windows = self.ratios.aggregate_season_windows(window, season, LAST_GAMES)
        for half_life, prior_games in PRIOR_GAMES.items():
            sums = window.decayed(self.ratios.terms, half_life, season)
            windows[f"decay{half_life}"] = self.ratios.divide_sums(sums + prior_games * self.replacement_game)
        features = self.ratios.to_frame(windows)

        days_off = window.count_days_since_latest(goalies["date"])
        features["days_off"] = np.log(np.fmin(days_off, FULL_REST_DAYS))
        features["back_to_back"] = days_off == 1
        features["experience"] = np.log1p(window.last(EXPERIENCED_GAMES).games)
        features["age"] = self.history.get_ages(goalies["player_id"], goalies["date"])
        features["war"] = self._estimate_goals_saved(features) * WINS_PER_GOAL_PER_GAME

        team_window = self.history.teams.before(goalies["team"], goalies["as_of"])
        for game_count in WORKLOAD_GAMES:
            goalie_indices, team_game_indices = team_window.last(game_count).list_row_indices()
            is_starter = (
                self.starter_ids[team_game_indices] == goalies["player_id"].to_numpy()[goalie_indices]
            )
            features[f"start_share.last{game_count}"] = (
                np.bincount(goalie_indices, is_starter, len(goalies)) / game_count
            )

        is_known = pd.Series(goalies["player_id"].notna().to_numpy())
        return features.astype(np.float32).where(is_known, axis=0)

    def _estimate_goals_saved(self, features: pd.DataFrame) -> pd.Series:
        """Estimate goals saved above replacement per game from `features`, adjusted for age and rest."""
        weights = self.history.config.weights["goalie"]
        replacement = pd.Series(self.ratios.divide_sums(self.replacement_game), self.ratios.names).fillna(0)
        goals_saved = 0
        for name, weight in key_by_feature_name(weights["saving"]).items():
            statistic = name.partition(".")[0]
            goals_saved += weight * (features[name] - replacement[statistic]).fillna(0)
        age_penalty = weights["goals_lost_per_year"] * (features["age"] - weights["prime_age"]).fillna(0)
        fatigue_penalty = weights["goals_lost_back_to_back"] * features["back_to_back"]
        return goals_saved - age_penalty - fatigue_penalty


def _build_goalie_statistics(history: History) -> dict[str, tuple[pd.Series, pd.Series]]:
    """Return the numerator and denominator of each goalie statistic for every game in `history`."""
    rows = history.goalies.rows
    hours = rows["toi_seconds"] / 3600
    goals_against = rows["goals_against"]
    even_strength_goals_against = rows["ev_shots_against"] - rows["ev_saves"]

    def compute_goals_saved(goals: pd.Series, exposure: pd.Series) -> pd.Series:
        """Return `exposure` times the league's goal rate, minus `goals`."""
        return exposure * history.compute_league_rate(rows, goals, exposure) - goals

    return {
        "save_pct": (rows["saves"], rows["shots_against"]),
        "ev_save_pct": (rows["ev_saves"], rows["ev_shots_against"]),
        "pk_save_pct": (rows["pk_saves"], rows["pk_shots_against"]),
        "goals_against60": (goals_against, hours),
        "shots_against60": (rows["shots_against"], hours),
        "saved_above_average": (compute_goals_saved(goals_against, rows["shots_against"]), hours),
        "ev_saved_above_average": (
            compute_goals_saved(even_strength_goals_against, rows["ev_shots_against"]),
            hours,
        ),
        "saved_above_expected": (compute_goals_saved(goals_against, rows["xg_against"]), hours),
        "win_pct": (rows["won"] * rows["starter"], rows["starter"].astype(float)),
        "stars": (rows["stars"], hours),
    }
