"""Log loss, Brier score and accuracy, and paired differences with their intervals."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from salad.betting.blend import LAST_TUNED_SEASON
from salad.betting.returns import Z_95
from salad.hockey.calendar import format_seasons
from salad.numerics.losses import compute_log_losses
from salad.numerics.solvers import fit_constrained_logistic

Z_80 = 0.84
MIN_INTERVAL_GAMES = 30  # with fewer, the normal approximation is unreliable
MIN_PRICED_FRACTION = 0.5  # with fewer closing lines, a gap is not representative of all games
POOLED = "all"
MARKET = "closing_line"
RIDGE_BASELINE = "ridge_33"
_SLOPE_PENALTY = 1e-6  # keeps a slope finite on separable samples


class Gap(NamedTuple):
    """One forecast's log loss minus another's on the games that both cover, with a 95% interval."""

    games: int
    gap: float
    gap_low: float
    gap_high: float

    @property
    def detectable(self) -> float:
        """The minimum detectable gain in log loss, at 80% power.

        Nearly identical forecasts give a narrow interval, but a real gain changes each game's loss with a variance of
        about twice the gain, which gives a lower bound.
        """
        if not self.games:
            return np.nan
        standard_errors = Z_95 + Z_80
        interval_bound = (self.gap_high - self.gap) / Z_95 * standard_errors
        return np.fmax(interval_bound, 2 * standard_errors**2 / self.games)

    @property
    def finding(self) -> Literal["too few", "same", "better", "worse", "unclear"]:
        """The classification of the gap. It is "better" or "worse" only if the interval excludes zero."""
        if self.games < MIN_INTERVAL_GAMES:
            return "too few"
        if self.gap_low == self.gap_high == 0:
            return "same"
        return "better" if self.gap_high < 0 else "worse" if self.gap_low > 0 else "unclear"


def compute_paired_gap(p_home: ArrayLike, other: ArrayLike, home_win: ArrayLike) -> Gap:
    """Return the log loss of `p_home` minus that of `other`, on the games that both cover."""
    return summarise_differences(compute_log_losses(p_home, home_win) - compute_log_losses(other, home_win))


def label_season_ranges(seasons: pd.Series) -> pd.Series:
    """Label each of `seasons` with its range, such as 2011-2019, splitting after `LAST_TUNED_SEASON`."""
    is_later = seasons > LAST_TUNED_SEASON
    labels = {}
    for later, span in seasons.groupby(is_later):
        labels[later] = format_seasons(list(range(span.min(), span.max() + 1)))
    return is_later.map(labels).astype("str")


def summarise_differences(differences: ArrayLike) -> Gap:
    """Return the mean of the non-missing `differences`, with its 95% confidence interval."""
    values = np.asarray(differences, float)
    values = values[~np.isnan(values)]
    mean = values.mean() if len(values) else np.nan
    half_width = Z_95 * values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return Gap(len(values), mean, mean - half_width, mean + half_width)


def compute_calibration_slope(p_home: pd.Series, home_win: pd.Series) -> float:
    """Return the logistic slope of `home_win` on the logit of `p_home`. Below 1 indicates overconfidence."""
    logits = np.log(p_home / (1 - p_home)).to_numpy()[:, None]
    equal_weights = np.ones(len(logits))
    prior = np.array([0, 1.0])
    _, slope = fit_constrained_logistic(logits, home_win.to_numpy(), equal_weights, prior, _SLOPE_PENALTY)
    return slope


def is_priced(predictions: pd.DataFrame) -> bool:
    """Return whether at least `MIN_PRICED_FRACTION` of `predictions` have a closing line."""
    return predictions[MARKET].notna().mean() >= MIN_PRICED_FRACTION


def select_scored_games(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `predictions` that have a closing line, or all rows if most lack one."""
    return predictions.dropna(subset=MARKET) if is_priced(predictions) else predictions


def mask_sparse_gaps(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `scores` with NaN for each gap that covers under `MIN_PRICED_FRACTION` of its row's games.

    If every gap is masked, the gap columns are dropped.
    """
    if "gap_games" not in scores:
        return scores
    gap_columns = [*Gap._fields[1:], "gap_games"]
    is_sparse = scores["gap_games"].astype(float) < MIN_PRICED_FRACTION * scores["games"]
    if is_sparse.all():
        return scores.drop(columns=gap_columns)
    return scores.assign(**{name: scores[name].mask(is_sparse) for name in gap_columns})


def build_leaderboard(predictions: pd.DataFrame, models: Sequence[str]) -> pd.DataFrame:
    """Return a row for each of `models`, with its scores on `predictions` and its gap to the closing line."""
    games = select_scored_games(predictions)
    rows = [{"model": model} | _score_model(games, model) for model in models if games[model].notna().any()]
    return pd.DataFrame(
        rows, columns=["model", "games", "log_loss", "brier", "accuracy", *Gap._fields[1:], "gap_games"]
    )


def _score_model(games: pd.DataFrame, model: str) -> dict[str, float]:
    """Return the leaderboard row of `model`, computed on the `games` where its prediction is not NaN."""
    columns = np.array([games[name] for name in (model, MARKET, "home_win")], float)  # series are slower
    p_home, market, home_win = columns[:, ~np.isnan(columns[0])]
    is_correct = (np.sign(p_home - 0.5) * (2 * home_win - 1) + 1) / 2  # a prediction of 0.5 scores 0.5
    gap = compute_paired_gap(p_home, market, home_win)
    return gap._asdict() | {
        "games": len(p_home),
        "log_loss": compute_log_losses(p_home, home_win).mean(),
        "brier": ((p_home - home_win) ** 2).mean(),
        "accuracy": is_correct.mean(),
        "gap_games": gap.games,
    }


def build_season_leaderboards(predictions: pd.DataFrame, models: Sequence[str]) -> pd.DataFrame:
    """Return the pooled leaderboard, whose `season` is "all", then each season's."""
    scopes = {POOLED: predictions} | {str(season): games for season, games in predictions.groupby("season")}
    leaderboards = {scope: build_leaderboard(games, models) for scope, games in scopes.items()}
    return pd.concat(leaderboards, names=["season"]).reset_index("season").reset_index(drop=True)
