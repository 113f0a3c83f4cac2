"""Aggregates plays and box scores to one row per player and game, or per stint, and estimates three-star selections."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit

from salad.cache import Cache
from salad.data.schemas import STARS
from salad.data.tables import Tables
from salad.features.summaries.team_games import GOALS_PER_SHOT
from salad.hockey.games import SIDE_KEY
from salad.hockey.rules import FULL_STRENGTH, is_minor
from salad.numerics.solvers import fit_ridge_logistic, limit_to_one_thread
from salad.utils.hashing import hash_module_code, hash_values

ON_ICE_MEASURES = ("xg", "corsi", "goals")
# Only offence is counted on the power play, and only defence on the penalty kill.
ON_ICE_DIRECTIONS = {"5v5": ("for", "against"), "pp": ("for",), "pk": ("against",)}
STINT_SKATERS = [f"{side}{slot}" for side in ("home", "away") for slot in range(FULL_STRENGTH)]
_KEY_STRIDE = 1 << 31  # packs a game and a player into one integer


class _PlayerAggregator:
    """Sums per-play values into the rows of `box_scores` of the players involved."""

    def __init__(self, box_scores: pd.DataFrame, plays: pd.DataFrame) -> None:
        self.box_scores = box_scores
        self.plays = plays
        keys = pd.Index(box_scores["game_id"].to_numpy() * _KEY_STRIDE + box_scores["player_id"].to_numpy())
        self._rows = np.flatnonzero(~keys.duplicated())
        self._keys = keys[self._rows]

    def sum_by_role(self, column: str, values: dict[str, pd.Series]) -> pd.DataFrame:
        """Sum each of `values` per player, over the plays whose `column` holds that player's id."""
        player_ids = self.plays[column].to_numpy(np.int64, na_value=0)
        return self._sum_by_player(np.arange(len(self.plays)), player_ids, values)

    def sum_on_ice(self, side: str, values: dict[str, pd.Series]) -> pd.DataFrame:
        """Sum each of `values` per player, over the plays with that player on the ice for `side`."""
        lists = pa.chunked_array(pa.array(self.plays[f"{side}_on_ice"]))
        player_ids = pc.list_flatten(lists).fill_null(0).to_numpy()
        return self._sum_by_player(pc.list_parent_indices(lists).to_numpy(), player_ids, values)

    def _sum_by_player(
        self, play_indices: np.ndarray, player_ids: np.ndarray, values: dict[str, pd.Series]
    ) -> pd.DataFrame:
        """Sum each of `values` over the pairs of `play_indices` and `player_ids`, with NaN for games without any."""
        key_indices = self._keys.get_indexer(
            self.plays["game_id"].to_numpy()[play_indices] * _KEY_STRIDE + player_ids
        )
        has_box_score = key_indices >= 0
        rows = self._rows[key_indices[has_box_score]]
        incidence = sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, play_indices[has_box_score])),
            shape=(len(self.box_scores), len(self.plays)),
        )
        by_play = np.array(list(values.values()), np.float32).T
        sums = pd.DataFrame(incidence @ by_play, columns=list(values))
        game_ids = self.box_scores["game_id"]
        is_involved = np.diff(incidence.indptr) > 0
        return sums.where(game_ids.isin(game_ids[is_involved]), axis=0)


def summarise_skaters(skaters: pd.DataFrame, teams: pd.DataFrame, plays: pd.DataFrame) -> pd.DataFrame:
    """Return one row per skater and game, with the box score, team result, individual and on-ice counts."""
    aggregator = _PlayerAggregator(skaters, plays)
    is_faceoff = plays["event"].eq("faceoff")
    is_minor_penalty = is_minor(plays["penalty_minutes"])
    individual_values = {
        "own_xg": plays["xg"] * plays["goalies_in"],
        "own_goals": plays["goals"] * plays["goalies_in"],
        "attempts": plays["corsi"],
        "minors": is_minor_penalty,
        "faceoffs_won": is_faceoff,
    }
    individual_counts = aggregator.sum_by_role("player_id", individual_values)
    opponent_counts = aggregator.sum_by_role(
        "opponent_id", {"minors_drawn": is_minor_penalty, "faceoffs_lost": is_faceoff}
    )
    first_assist_counts = aggregator.sum_by_role("assist1_id", {"first_assists": pd.Series(1, plays.index)})
    home_on_ice = aggregator.sum_on_ice("home", _build_on_ice_values(plays, for_home=True))
    away_on_ice = aggregator.sum_on_ice("away", _build_on_ice_values(plays, for_home=False))

    box_scores = _add_team_results(skaters, teams).drop(columns="position")
    box_scores["is_defence"] = skaters["position"].eq("D")
    blocks = [box_scores, individual_counts, opponent_counts, first_assist_counts, home_on_ice + away_on_ice]
    return _downcast_counts(pd.concat(blocks, axis=1))


def _build_on_ice_values(plays: pd.DataFrame, for_home: bool) -> dict[str, pd.Series]:
    """Return each play's on-ice seconds and shot counts by situation, for the side that `for_home` selects."""
    advantage = plays["advantage"] if for_home else -plays["advantage"]
    situations = {"5v5": plays["five_on_five"], "pp": advantage > 0, "pk": advantage < 0}
    is_in_direction = {"for": plays["is_home"] == for_home, "against": plays["is_home"] != for_home}
    values = {}
    for situation, mask in situations.items():
        values[f"seconds_{situation}"] = plays["duration"] * mask
        weight = mask * plays["adjustment"] if situation == "5v5" else mask
        for measure in ON_ICE_MEASURES:
            for direction in ON_ICE_DIRECTIONS[situation]:
                values[f"{measure}_{situation}_{direction}"] = (
                    plays[measure] * weight * is_in_direction[direction]
                )
    return values


def summarise_goalies(
    goalies: pd.DataFrame, teams: pd.DataFrame, plays: pd.DataFrame, xg_columns: Sequence[str]
) -> pd.DataFrame:
    """Return one row per goalie and game, with the box score, team result and each of `xg_columns` against."""
    faced = _PlayerAggregator(goalies, plays).sum_by_role(
        "goalie_id", {name: plays[name] for name in xg_columns}
    )
    rows = _add_team_results(goalies, teams)
    rows["goals_against"] = rows["shots_against"] - rows["saves"]
    for name in xg_columns:
        rows[f"{name}_against"] = faced[name].fillna(rows["shots_against"] * GOALS_PER_SHOT)
    return _downcast_counts(rows)


def summarise_stints(games: pd.DataFrame, plays: pd.DataFrame) -> pd.DataFrame:
    """Return one row per five-on-five stint, with its ten skaters, `seconds` and the home side's net `xg`."""
    has_ten_skaters = plays["five_on_five"]
    for side in ("home", "away"):
        skater_count = plays[f"{side}_on_ice"].list.len()
        has_ten_skaters = has_ten_skaters & skater_count.eq(FULL_STRENGTH).fillna(False).to_numpy(bool)
    plays = plays[has_ten_skaters]
    skaters = np.hstack([_stack_skater_ids(plays["home_on_ice"]), _stack_skater_ids(plays["away_on_ice"])])
    game_and_skaters = np.column_stack([plays["game_id"], skaters])
    starts_stint = np.diff(game_and_skaters, axis=0, prepend=0).any(axis=1)

    signed_weight = plays["adjustment"] * np.where(plays["is_home"], 1, -1)
    by_play = pd.DataFrame({"xg": plays["xg"] * signed_weight, "seconds": plays["duration"]})
    stints = by_play.groupby(np.cumsum(starts_stint)).sum().reset_index(drop=True).astype(np.float32)
    stints[STINT_SKATERS] = skaters[starts_stint].astype(np.int32)
    game_dates = games.set_index("game_id")["date"]
    return stints.assign(date=game_dates.loc[plays["game_id"][starts_stint]].to_numpy())


def _stack_skater_ids(on_ice: pd.Series) -> np.ndarray:
    """Convert `on_ice`, a series of lists of five player ids, to an array with five columns."""
    return pc.list_flatten(pa.array(on_ice)).fill_null(0).to_numpy().reshape(-1, FULL_STRENGTH)


def _add_team_results(box_scores: pd.DataFrame, teams: pd.DataFrame) -> pd.DataFrame:
    """Join each row of `box_scores` to its game's date and its team's result in `teams`."""
    results = teams[[*SIDE_KEY, "season", "date", "team"]].assign(
        won=teams["wins_for"],
        team_goals=teams["goals_net_for"] - teams["goals_net_against"],
        team_shots=teams["shots_net_for"] - teams["shots_net_against"],
        team_xg=teams["xg_best_for"] - teams["xg_best_against"],
        team_goals_against=teams["goals_net_against"],
        team_shots_against=teams["shots_net_against"],
    )
    return box_scores.merge(results, on=SIDE_KEY, how="left")


def _downcast_counts(rows: pd.DataFrame) -> pd.DataFrame:
    """Convert the numeric columns of `rows`, except ids and `season`, to float32 to reduce memory use."""
    counts = rows.select_dtypes("number").columns.difference(["game_id", "player_id", "season"])
    return rows.astype(dict.fromkeys(counts, np.float32))


STAR_MAX_TRAINING_GAMES = 1500
STAR_MIN_TRAINING_GAMES = 100
STAR_L2_PENALTY = 1.0
ICE_TIME_UNIT_SECONDS = 600  # puts ice time on the scale of the counts
SHUTOUT_SECONDS = 3000


def predict_expected_stars(tables: Tables, season: int, cache: Cache) -> pd.DataFrame:
    """Return each player's expected three-star selections in each game of `season`, from the box score.

    The model is fitted on earlier seasons. `stars` is NaN if they have fewer than `STAR_MIN_TRAINING_GAMES` games.
    """
    box_scores = _read_box_scores(tables, tables.games[tables.games["season"] == season])
    player_rows = box_scores[[*SIDE_KEY, "player_id"]]
    training_games = _select_star_training_games(tables, season)
    if len(training_games) < STAR_MIN_TRAINING_GAMES or box_scores.empty:
        return player_rows.assign(stars=np.nan)
    key = hash_values("stars", tables.compute_fingerprint(season - 1), hash_module_code(__name__))
    weights = cache.fetch(key, lambda: _fit_star_model(tables, training_games))
    probability = pd.Series(expit(_build_star_predictors(box_scores) @ weights))
    stars = len(STARS) * probability / probability.groupby(box_scores["game_id"]).transform("sum")
    return player_rows.assign(stars=stars.astype(np.float32))


def _select_star_training_games(tables: Tables, season: int) -> pd.DataFrame:
    """Return the latest games before `season` that have both three-star selections and box scores."""
    games = tables.games
    with_stars = games[(games["season"] < season) & games[STARS[0]].notna()].tail(STAR_MAX_TRAINING_GAMES)
    with_box_scores = tables.read("skaters", with_stars["season"].unique(), ["game_id"])["game_id"]
    return with_stars[with_stars["game_id"].isin(with_box_scores)]


def _fit_star_model(tables: Tables, games: pd.DataFrame) -> np.ndarray:
    """Return the coefficients of a logistic regression for a player being one of the three stars in `games`."""
    box_scores = _read_box_scores(tables, games)
    predictors = _build_star_predictors(box_scores)
    star_ids = box_scores[list(STARS)].to_numpy(float, na_value=0)
    is_star = (star_ids == box_scores[["player_id"]].to_numpy()).any(axis=1)
    with limit_to_one_thread():
        return fit_ridge_logistic(
            predictors, is_star.astype(float), np.zeros(predictors.shape[1]), STAR_L2_PENALTY
        )


def _read_box_scores(tables: Tables, games: pd.DataFrame) -> pd.DataFrame:
    """Return the box score of every player with ice time in `games`, with the game's score and stars."""
    seasons = games["season"].unique()
    dressed = pd.concat(
        [tables.read_box_scores("skaters", seasons), tables.read_box_scores("goalies", seasons)]
    )
    return dressed[dressed["toi_seconds"] > 0].merge(games[["game_id", "home_score", "away_score", *STARS]])


def _build_star_predictors(box_scores: pd.DataFrame) -> np.ndarray:
    """Return the design matrix for `box_scores`, with 0 for predictors that do not apply to the position."""
    is_goalie = box_scores["starter"].notna()
    won = (box_scores["home_score"] > box_scores["away_score"]) == box_scores["is_home"]
    goals_against = box_scores["shots_against"] - box_scores["saves"]
    had_shutout = goals_against.eq(0) & (box_scores["toi_seconds"] > SHUTOUT_SECONDS)
    # Goals and assists are discounted in high-scoring games.
    scoring_level = np.sqrt(box_scores["home_score"].astype(float) + box_scores["away_score"])
    predictors = [
        *(box_scores[name] for name in ("goals", "assists", "shots", "plus_minus", "saves")),
        box_scores["goals"] / scoring_level,
        box_scores["assists"] / scoring_level,
        box_scores["toi_seconds"] / ICE_TIME_UNIT_SECONDS * ~is_goalie,
        goals_against,
        had_shutout,
        is_goalie,
        is_goalie & won,
        won,
        box_scores["is_home"],
        np.ones(len(box_scores)),
    ]
    return np.nan_to_num(np.column_stack(predictors).astype(float))
