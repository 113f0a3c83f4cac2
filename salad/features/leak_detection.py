"""Detects target leakage in user features, by truncating the history and by a correlation test.

A function must return the same values when later games are removed from its history.

The residuals of a game's counts are mostly noise, so no pre-game feature correlates strongly with them. A feature
that contains such a count does. If the count is inside a moving average, so does the feature's first difference.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy.special import ndtri

from salad.data.schemas import UNBLOCKED
from salad.data.tables import GAME_TABLES, Tables
from salad.features.history import History
from salad.features.summaries import SummaryKind
from salad.hockey.games import SIDE_KEY, get_opponent_values
from salad.hockey.rules import REGULATION_PERIODS
from salad.utils.errors import ConfigError

SAMPLE_DATE_QUANTILES = (0.1, 0.45, 0.8)  # of the season's game dates


class TruncatedHistory(History):
    """A view of `full_history` without the results of `day` or any later date."""

    def __init__(self, full_history: History, day: pd.Timestamp) -> None:
        self.full_history = full_history
        self.day = day
        self.season = full_history.season
        self.config = full_history.config
        self.cache = full_history.cache

    def load_summaries(self, kind: SummaryKind, since: int = 0) -> pd.DataFrame:
        """Return the game summaries of `kind` for the games before `day`."""
        rows = self.full_history.load_summaries(kind, since)
        return rows[rows["date"] < self.day].reset_index(drop=True)

    @cached_property
    def tables(self) -> Tables:  # type: ignore[override]
        """The tables as of the start of `day`, with the rest of the season in `schedule`."""
        tables = self.full_history.tables
        earlier_ids = tables.games["game_id"][tables.games["date"] < self.day]
        is_earlier = pc.field("game_id").isin(earlier_ids.to_numpy())
        played = {name: tables.read_arrow(name, [self.season]).filter(is_earlier) for name in GAME_TABLES}
        calendar = tables.calendar
        upcoming = calendar[(calendar["date"] >= self.day) & (calendar["season"] == self.season)]
        return tables.truncate_at_season(self.season, played).merge_frames({"schedule": upcoming})


def reject_lookahead(
    label: str,
    compute: Callable[[pd.DataFrame, History], pd.DataFrame],
    values: pd.DataFrame,
    teams: pd.DataFrame,
    history: History,
) -> None:
    """Raise `ConfigError` if the result of `compute` changes on sample dates when `history` is truncated.

    `values` is the result of `compute(teams, history)` with the full history.
    """
    days = teams["as_of"].drop_duplicates().sort_values()
    sample_indices = [int(share * len(days)) for share in SAMPLE_DATE_QUANTILES]
    for day in days.iloc[sample_indices].unique():
        is_sample_day = teams["as_of"] == day
        day_teams = teams[is_sample_day].reset_index(drop=True)
        full_values = values[is_sample_day]
        truncated_values = compute(day_teams, TruncatedHistory(history, day)).reindex(columns=values.columns)
        differs = ~np.isclose(truncated_values, full_values, rtol=1e-4, atol=1e-6, equal_nan=True)
        if differs.any():
            row, column = np.argwhere(differs)[0]
            raise ConfigError(
                f"The feature '{values.columns[column]}' of {label} leaks: for {day_teams['team'].iloc[row]} on "
                f"{day:%Y-%m-%d} it is {full_values.iat[row, column]:.4g}, but {truncated_values.iat[row, column]:.4g} "
                "when later games are hidden. Read earlier games only through a timeline's `before(...)`."
            )


NEAR_NET_MIN_X = 65  # feet from centre ice, which is about where the faceoff dots are
MAJOR_MINUTES = 5
MIN_OCCURRENCES = 25  # per season, to estimate a count's group means
_PLAY_COLUMNS = [*SIDE_KEY, "period", "event", "shot_type", "x", "penalty_minutes"]
# Groupings that explain part of a count. A team's home games also share its arena's scorer bias.
_FIXED_EFFECTS = (["team", "is_home"], ["opponent", "is_home"], ["playoff", "month"])


def compute_game_counts(tables: Tables, teams: pd.DataFrame, summaries: pd.DataFrame) -> pd.DataFrame:
    """Return one row per side in `teams` and one column per count, with NaN where it is not recorded.

    `summaries` holds the team summaries of those finished games, which supply most of the counts.
    """
    by_season = [
        _compute_season_counts(tables, season, summaries[summaries["season"] == season])
        for season in teams["season"].unique()
    ]
    return pd.concat(by_season).reindex(pd.MultiIndex.from_frame(teams[SIDE_KEY])).set_axis(teams.index)


def _compute_season_counts(tables: Tables, season: int, summaries: pd.DataFrame) -> pd.DataFrame:
    """Return the counts of every side in `season`, indexed by `game_id` and `is_home`."""
    summaries = summaries.set_index(SIDE_KEY)
    summary_counts = summaries.filter(regex="_for$|^hours_").rename(
        columns=lambda name: name.removesuffix("_for")
    )
    summary_counts = summary_counts.drop(columns="minors")  # 0 where penalty minutes are missing
    decided_in = tables.games.set_index("game_id")["decided_in"]
    decisions = pd.DataFrame({"overtime": decided_in.ne("REG"), "shootout": decided_in.eq("SO")})
    empty_net_goals = (summary_counts["goals_all"] - summary_counts["goals_net"]).rename("empty_net_goals")
    other_counts = pd.concat(
        [empty_net_goals, _compute_box_score_counts(tables, season), _compute_play_counts(tables, season)],
        axis=1,
    )
    counts = summary_counts.join(other_counts).join(decisions, on="game_id")
    return counts.astype(np.float32)


def _compute_box_score_counts(tables: Tables, season: int) -> pd.DataFrame:
    """Return the box score counts of each side in `season` that the team summaries omit."""
    skaters = tables.read_box_scores("skaters", [season]).groupby(SIDE_KEY)
    goalies = tables.read_box_scores("goalies", [season])
    maxima = skaters[["goals", "assists", "shots", "toi_seconds"]].max().add_prefix("highest_")
    return maxima.assign(
        plus_minus=skaters["plus_minus"].sum(min_count=1),
        goalies_used=goalies[goalies["toi_seconds"] > 0].groupby(SIDE_KEY).size(),
    )


def _compute_play_counts(tables: Tables, season: int) -> pd.DataFrame:
    """Count each side's events in `season` by type and period, its shots by type, and some rare events."""
    plays = tables.read("events", [season], _PLAY_COLUMNS)
    plays["period"] = plays["period"].clip(upper=REGULATION_PERIODS + 1)
    by_period = plays.groupby([*SIDE_KEY, "event", "period"]).size().unstack(["event", "period"])
    by_period.columns = [f"{event}_count_in_period_{period}" for event, period in by_period.columns]
    by_type = plays.groupby([*SIDE_KEY, "shot_type"]).size().unstack().add_suffix("_shots")

    is_goal = plays["event"].eq("goal")
    indicators = plays[SIDE_KEY].assign(
        first_goal=is_goal & is_goal.groupby(plays["game_id"]).cumsum().eq(1),
        shots_near_the_net=plays["event"].isin(UNBLOCKED) & plays["x"].ge(NEAR_NET_MIN_X),
        penalties=plays["event"].eq("penalty"),
        major_penalties=plays["penalty_minutes"].ge(MAJOR_MINUTES),
    )
    counts = indicators.groupby(SIDE_KEY).sum().join(by_period).join(by_type).fillna(0).astype(float)

    is_recorded = plays.groupby(SIDE_KEY)[["x", "shot_type", "penalty_minutes"]].count() > 0
    counts.loc[~is_recorded["x"], "shots_near_the_net"] = np.nan
    counts.loc[~is_recorded["shot_type"], by_type.columns] = np.nan
    counts.loc[~is_recorded["penalty_minutes"], "major_penalties"] = np.nan
    return counts


def compute_residuals(counts: pd.DataFrame, teams: pd.DataFrame) -> pd.DataFrame:
    """Return one season's `counts` after subtracting the group means of `_FIXED_EFFECTS`.

    `counts` is aligned with `teams`. A column with fewer than `MIN_OCCURRENCES` non-zero values becomes NaN.
    """
    is_rare = counts.abs().gt(0).sum() < MIN_OCCURRENCES
    counts = counts * np.where(is_rare, np.nan, 1).astype(np.float32)
    teams = teams.assign(month=teams["date"].dt.month)
    for columns in _FIXED_EFFECTS:
        groups = teams.groupby(columns).ngroup()
        counts = counts - counts.groupby(groups).transform("mean")
    return counts


MAX_LOOKAHEAD_GAMES = 10  # half the width of the largest detectable centred window
SEASON_START_GAMES = 3  # of a team's season: enough for a lag of one or two games to have reached it
MIN_SEASON_GAMES = 12  # so that the first games have little influence on the season mean
_MAX_CORRELATION = 0.9999  # keeps Fisher's transform finite


class _Threshold(NamedTuple):
    """The maximum `correlation` of a valid feature with a count, and the evidence required to report a leak."""

    correlation: float
    standard_errors: float
    """The margin by which the sample correlation must exceed `correlation`."""
    rows: int
    """The minimum effective sample size, which excludes coincidences between two rare events."""


# For a residual of the same game. The closing line and the best ratings are below this threshold.
POOLED_GAME_THRESHOLD = _Threshold(correlation=0.15, standard_errors=5, rows=16)
# Stricter within one season, to allow for multiple comparisons and for partial seasons.
SINGLE_SEASON_GAME_THRESHOLD = POOLED_GAME_THRESHOLD._replace(standard_errors=6)
# For the team's season mean. It is high because playing style and scorer bias persist between seasons.
SEASON_MEAN_THRESHOLD = _Threshold(correlation=0.95, standard_errors=3, rows=5)
SEASON_RESULT_THRESHOLD = SEASON_MEAN_THRESHOLD._replace(correlation=0.8)
RESULT_COUNTS = ["wins", "goals_all"]


class _CorrelationSums(NamedTuple):
    """Sufficient statistics for the pairwise-complete correlations between two sets of columns."""

    rows: np.ndarray
    products: np.ndarray
    squared_products: np.ndarray
    left_totals: np.ndarray
    right_totals: np.ndarray
    left_squares: np.ndarray
    right_squares: np.ndarray

    @classmethod
    def from_arrays(cls, left: np.ndarray, right: np.ndarray) -> _CorrelationSums:
        """Compute the sums from the approximately centred arrays `left` and `right`, ignoring NaN."""
        left_known = np.isfinite(left).astype(np.float32)
        right_known = np.isfinite(right).astype(np.float32)
        left = np.where(left_known, left, 0)
        right = np.where(right_known, right, 0)
        return cls(
            rows=left_known.T @ right_known,
            products=left.T @ right,
            squared_products=np.square(left).T @ np.square(right),
            left_totals=left.T @ right_known,
            right_totals=left_known.T @ right,
            left_squares=np.square(left).T @ right_known,
            right_squares=left_known.T @ np.square(right),
        )

    def add_sums(self, other: _CorrelationSums | None) -> _CorrelationSums:
        """Return the sums over the rows of both `self` and `other`."""
        return self if other is None else _CorrelationSums(*map(np.add, self, other, strict=True))

    def compute_scores(self, threshold: _Threshold) -> np.ndarray:
        """Return each correlation's Fisher z-score minus that allowed by `threshold`. A positive score is a leak."""
        with np.errstate(all="ignore"):
            covariation = self.products - self.left_totals * self.right_totals / self.rows
            left_variation = self.left_squares - np.square(self.left_totals) / self.rows
            right_variation = self.right_squares - np.square(self.right_totals) / self.rows
            correlation = np.abs(covariation) / np.sqrt(left_variation * right_variation)
            z_difference = np.arctanh(np.minimum(correlation, _MAX_CORRELATION)) - np.arctanh(
                threshold.correlation
            )
            scores = z_difference * np.sqrt(self.rows - 3) - threshold.standard_errors
            effective_rows = np.square(covariation) / self.squared_products
        return np.where(effective_rows >= threshold.rows, scores, -np.inf)


def find_leaking_features(
    features: pd.DataFrame, teams: pd.DataFrame, counts: pd.DataFrame
) -> dict[str, str]:
    """Map the name of each leaking column of `features` to a description of the count that it contains.

    `teams` holds both sides of finished games. `features` and `counts` are aligned with it.
    """
    season_scores = _score_season_leakage(features, teams, counts, SEASON_MEAN_THRESHOLD)
    result_scores = _score_season_leakage(features, teams, counts[RESULT_COUNTS], SEASON_RESULT_THRESHOLD)
    game_scores = _score_game_leakage(features, teams, counts)
    return (
        _describe_best_matches(season_scores, "its whole season's")
        | _describe_best_matches(result_scores, "its whole season's")
        | _describe_best_matches(game_scores, "its own game's")
    )


def _describe_best_matches(scores: pd.DataFrame, prefix: str) -> dict[str, str]:
    """Map each feature with a positive value in `scores` to `prefix` and its highest-scoring count."""
    leaking = scores[scores.max(axis=1) > 0]
    return {name: f"{prefix} {count.replace('_', ' ')}" for name, count in leaking.idxmax(axis=1).items()}


def _score_game_leakage(features: pd.DataFrame, teams: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """Score `features` against the same game's `counts`, taking the maximum of per-season and pooled scores."""
    scores = np.full((features.shape[1], counts.shape[1]), -np.inf)
    pooled = None
    for _, season_teams in teams.groupby("season"):
        rows = season_teams.index
        transforms = np.hstack(list(_generate_transforms(features.loc[rows], season_teams)), dtype=np.float32)
        residuals = compute_residuals(_stack_side_combinations(counts.loc[rows]), season_teams)
        sums = _CorrelationSums.from_arrays(transforms, residuals.to_numpy(np.float32))
        pooled = sums.add_sums(pooled)
        scores = np.fmax(
            scores, _max_over_blocks(sums.compute_scores(SINGLE_SEASON_GAME_THRESHOLD), scores.shape)
        )
    if pooled is not None:
        scores = np.fmax(scores, _max_over_blocks(pooled.compute_scores(POOLED_GAME_THRESHOLD), scores.shape))
    return pd.DataFrame(scores, features.columns, counts.columns)


def _score_season_leakage(
    features: pd.DataFrame, teams: pd.DataFrame, counts: pd.DataFrame, threshold: _Threshold
) -> pd.DataFrame:
    """Score `features` in each team's first games of a season against its season means of `counts`."""
    regular = teams[~teams["playoff"]].sort_values("date")
    games_played = regular.groupby(["season", "team"])["date"].transform("size")
    regular = regular[games_played >= MIN_SEASON_GAMES]
    team_season = [regular["season"], regular["team"]]
    averages = _stack_side_combinations(counts).loc[regular.index].groupby(team_season).mean()
    first_games = regular.groupby(team_season).head(SEASON_START_GAMES).index
    initial_features = features.loc[first_games].groupby(team_season).last()
    sums = _CorrelationSums.from_arrays(_centre_by_season(initial_features), _centre_by_season(averages))
    scores = _max_over_blocks(sums.compute_scores(threshold), (features.shape[1], counts.shape[1]))
    return pd.DataFrame(scores, features.columns, counts.columns)


def _centre_by_season(by_team: pd.DataFrame) -> np.ndarray:
    """Subtract the season mean from `by_team`, which is indexed by season and team."""
    return (by_team - by_team.groupby(level="season").transform("mean")).to_numpy(float)


def _stack_side_combinations(counts: pd.DataFrame) -> pd.DataFrame:
    """Return four column blocks of `counts`: the side's, the opponent's, their difference and their sum."""
    own = counts.to_numpy()
    opponents = get_opponent_values(own)
    return pd.DataFrame(np.hstack([own, opponents, own - opponents, own + opponents]), counts.index)


def _max_over_blocks(blocks: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the elementwise maximum over the sub-arrays of `shape` that tile `blocks`."""
    height, width = shape
    return blocks.reshape(-1, height, blocks.shape[1] // width, width).max(axis=(0, 2))


def _generate_transforms(features: pd.DataFrame, teams: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield the normal scores of each transform of one season's `features` that could expose a leaked count.

    A moving average may be the team's, the opponent's, or the difference or sum of the two.
    """
    sorted_features = features.loc[teams["date"].sort_values().index]
    differences = _to_normal_scores(sorted_features.groupby(teams["team"]).diff())
    opponent_differences = _to_normal_scores(sorted_features.groupby(teams["opponent"]).diff())
    transforms = [_to_normal_scores(features), differences, opponent_differences]
    for sign in (-1, 1):
        transforms.append(_to_normal_scores(_compute_pair_innovations(features, teams, sign)))
    # A centred window includes a count several games early, so lagged differences are tested too.
    team_differences = differences.groupby(teams["team"])
    transforms += [team_differences.shift(games) for games in range(1, MAX_LOOKAHEAD_GAMES + 1)]
    for transform in transforms:
        yield transform.reindex(teams.index).to_numpy()


def _compute_pair_innovations(features: pd.DataFrame, teams: pd.DataFrame, sign: int) -> pd.DataFrame:
    """Return the one-step prediction errors of `features`, modelled as a home value plus `sign` times an away value.

    Each team's value is estimated online, as in Elo: both teams receive half of each game's error.
    """
    games = teams[teams["is_home"]]
    home_features = features.loc[games.index]
    values = (home_features - home_features.mean()).to_numpy(float)
    codes = pd.Index(teams["team"].unique())
    home = codes.get_indexer(games["team"])
    away = codes.get_indexer(games["opponent"])
    estimates = np.zeros((len(codes), features.shape[1]))
    errors = np.empty_like(values)
    for day_rows in games.groupby("date").indices.values():
        errors[day_rows] = values[day_rows] - (estimates[home[day_rows]] + sign * estimates[away[day_rows]])
        correction = np.nan_to_num(errors[day_rows]) / 2
        estimates[home[day_rows]] += correction
        estimates[away[day_rows]] += sign * correction
    return pd.DataFrame(errors, games.index, features.columns)


def _to_normal_scores(values: pd.DataFrame) -> pd.DataFrame:
    """Replace each column of `values` by the centred normal quantiles of its ranks, for robustness to outliers."""
    scores = ndtri(values.rank() / (values.count() + 1))
    return scores - scores.mean()
