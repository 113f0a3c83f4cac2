"""Predict one day's lineups, winners, scores and player counts, and attribute each forecast to feature groups."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import comb

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from salad.config.schema import Config
from salad.data.odds.prices import fair_american
from salad.data.store import OpenWorkspace
from salad.features.families import FAMILIES
from salad.features.lineups import LineupOverrides, Lineups
from salad.features.matrix import MatchupMatrix, select_fixtures
from salad.features.pregame import PregameFeaturizer
from salad.forecast import lineup_summary
from salad.forecast.lineup_overrides import LineupOverride, load_saved_overrides, select_active_overrides
from salad.forecast.player_news import NO_ROSTER_WARNING, REPORT_COLUMNS, DayNews, is_live_day
from salad.hockey.games import SIDE_KEY, split_into_sides
from salad.markets.grid import ScoreGrids, score_grids
from salad.markets.market import Outlook
from salad.models import totals
from salad.players.count_projection import project_counts
from salad.training.stored_model import load_or_train_model
from salad.training.trainer import WinnerModel
from salad.training.workers import Workers

FIXTURE_COLUMNS = ["game_id", "start_utc", "home", "away"]
MIN_TEAM_GAMES = 5
log = logging.getLogger("salad")


@dataclass(frozen=True)
class Prediction:
    """The model's forecasts for one day's games, without prices or stakes."""

    games: pd.DataFrame
    """A row for each game: its probabilities, fair prices, attributions and lineup text. `missing_data` is
    `damaged data`, `unknown lineup` or `unknown team` if the game must not be staked, and otherwise ""."""
    lineups: pd.DataFrame
    """Each candidate player, with his name and his probability of playing as `chance`."""
    news: pd.DataFrame
    """The reports on the players of the day's teams."""
    outlook: Outlook
    predict_by_starter: Callable[[], pd.DataFrame]
    """Returns each goalie's `game_id`, `name`, `chance`, and `p_home` and `expected_total` if he starts."""
    matrix: MatchupMatrix
    """The features from which the forecasts were computed."""


class Predictor:
    """The model and feature history for one `day`, loaded once and reused for each set of lineup overrides."""

    def __init__(self, workspace: OpenWorkspace, config: Config, day: pd.Timestamp, workers: Workers) -> None:
        self.workspace = workspace
        self.tables = workspace.tables
        self.config = config
        self.day = day
        self.live = is_live_day(self.tables, day)
        """Whether rosters and stored news apply. False for a replay of a past day."""
        game_ids = self.tables.calendar["game_id"][self.tables.calendar["date"] == day]
        self.games = select_fixtures(self.tables, game_ids)
        self.season = int(self.games["season"].iloc[0])
        self.model, self.description = load_or_train_model(workspace, config, day, workers)
        self.projection = PregameFeaturizer(self.tables, self.season, config.features, workspace.cache)

    @cached_property
    def day_news(self) -> DayNews:
        """The rosters and feed reports for `day`."""
        return DayNews(self.tables, self.day, self.live)

    def predict(
        self, lineup_overrides: Sequence[LineupOverride], market_p_home: pd.Series | None
    ) -> Prediction:
        """Forecast the day's games with `lineup_overrides`. A config with `market_blend` requires `market_p_home`."""
        reports, combined_overrides = self._collect_news(lineup_overrides)
        lineups = self.projection.project_lineups(self.games, combined_overrides)
        winner = self.model.winner
        matrix = self.projection.build_matrix(self.games, lineups, [*winner.columns, *totals.INPUTS])
        pair_forecasts = winner.predict(matrix.features).assign(
            total=self.model.totals.predict(matrix.features)
        )
        games = self._build_game_table(matrix, pair_forecasts, market_p_home)
        grids = score_grids(self.tables, games)
        games = games.drop(columns="expected_total").merge(grids.to_frame().drop(columns="p_home"))

        players = lineup_summary.build_lineup_table(self.tables, self.games, lineups)
        appearances = self.projection.featurizer.lineup_projector.skaters.appearances.by_player.rows
        skater_games = appearances[["game_id", "team", "player_id"]]
        lineup_text = lineup_summary.describe_lineups(
            self.projection.history, self.games, players, reports, skater_games
        )
        games = games.join(lineup_text, on="game_id").assign(missing_data=self._flag_missing_data(lineups))
        outlook = Outlook(grids, cache(partial(self._project_players, lineups, grids)))
        predict_by_starter = partial(self._predict_by_starter, lineups, matrix, pair_forecasts, market_p_home)
        return Prediction(games, players, reports, outlook, predict_by_starter, matrix)

    def _collect_news(
        self, lineup_overrides: Sequence[LineupOverride]
    ) -> tuple[pd.DataFrame, LineupOverrides]:
        """Return the reports on the day's teams, and the projection's input, from the feeds and `lineup_overrides`."""
        if not self.live and not lineup_overrides:
            return pd.DataFrame(columns=[*REPORT_COLUMNS, "name"]).astype({"team": "str"}), LineupOverrides()
        saved = load_saved_overrides(self.workspace, self.day)
        resolved = self.day_news.resolve_overrides(select_active_overrides(lineup_overrides, self.day))
        reports = self.day_news.select_reports(resolved, saved if self.live else saved[:0])
        day_reports = reports[reports["team"].isin(self.day_news.playing_teams)].reset_index(drop=True)
        day_reports["name"] = lineup_summary.get_player_names(self.tables, day_reports["player_id"])
        return day_reports, self.day_news.build_lineup_overrides(reports)

    def _build_game_table(
        self, matrix: MatchupMatrix, pair_forecasts: pd.DataFrame, market_p_home: pd.Series | None
    ) -> pd.DataFrame:
        """Return each game's win probabilities, fair prices, attributions and expected total.

        `pair_forecasts` has a row for each row of `matrix`, that is, for each pair of starting goalies.
        """
        forecasts = matrix.average_by_game(pair_forecasts)
        attributions = compute_attributions(self.model.winner, matrix)
        p_home = self._blend_with_market(forecasts["stack"], market_p_home)
        if market_p_home is not None:
            attributions["points_market"] = 100 * (p_home - forecasts["stack"])
        predictions = attributions.assign(p_home=p_home, p_away=1 - p_home, expected_total=forecasts["total"])
        games = self.games[FIXTURE_COLUMNS].join(predictions, on="game_id")
        for side in ("home", "away"):
            games[f"{side}_american"] = np.round(fair_american(games[f"p_{side}"]))
            games[f"{side}_decimal"] = 1 / games[f"p_{side}"]
        return games

    def _blend_with_market(self, stack: pd.Series, market_p_home: pd.Series | None) -> pd.Series:
        """Return `stack` blended with `market_p_home` by game id, or unchanged if `market_p_home` is None."""
        if market_p_home is None:
            return stack
        return self.model.winner.second_layer.blend_with_market(stack, market_p_home.reindex(stack.index))

    def _predict_by_starter(
        self,
        lineups: Lineups,
        matrix: MatchupMatrix,
        pair_forecasts: pd.DataFrame,
        market_p_home: pd.Series | None,
    ) -> pd.DataFrame:
        """Return `p_home` and `expected_total` conditional on each goalie in `lineups` starting."""
        # The matrix lists a game's pairs by home goalie and then by away goalie, each in the lineups' order.
        goalies = (
            split_into_sides(self.games)[SIDE_KEY]
            .merge(lineups.goalies, how="left")
            .reset_index(names="goalie")
        )
        home_goalies = goalies[goalies["is_home"]]
        pairs = home_goalies.merge(goalies[~goalies["is_home"]], on="game_id", suffixes=("_home", "_away"))
        weighted = pair_forecasts[["stack", "total"]].mul(matrix.probability, axis=0)
        sums = pd.concat(
            weighted.groupby(pairs[f"goalie_{side}"].to_numpy()).sum() for side in ("home", "away")
        )

        starters = goalies.join(sums.div(goalies["chance"], axis=0)).dropna(subset="player_id")
        p_home = self._blend_with_market(starters.set_index("game_id")["stack"], market_p_home)
        return starters[["game_id", "chance"]].assign(
            name=lineup_summary.get_player_names(self.tables, starters["player_id"].astype(int)),
            p_home=p_home.to_numpy(),
            expected_total=starters["total"],
        )

    def _flag_missing_data(self, lineups: Lineups) -> np.ndarray:
        """Return each game's `missing_data` reason or "", given `lineups`, and log a warning for each reason."""
        if damage := self.tables.describe_damaged_inputs():
            log.warning("%s Until then, no game gets an edge or a stake.", damage)
            return np.full(len(self.games), "damaged data")
        teams = split_into_sides(self.games)
        past = self.projection.history.teams.before(teams["team"], teams["as_of"])
        has_roster = teams["team"].isin(self.day_news.squads["team"] if self.live else ())
        uses_last_season_lineup = (past.in_season(self.season).games == 0) & ~has_roster
        is_unrated = past.games < MIN_TEAM_GAMES
        warnings = {
            NO_ROSTER_WARNING: uses_last_season_lineup & (past.games > 0),
            "too few games to be rated": is_unrated,
        }
        for message, mask in warnings.items():
            if mask.any():
                log.warning(
                    "%s: %s. Their games get no edge or stake.", ", ".join(teams["team"][mask]), message
                )

        complete_sides = (
            lineups.skaters[SIDE_KEY].drop_duplicates().merge(lineups.goalies[SIDE_KEY].drop_duplicates())
        )
        lacks_players = ~pd.MultiIndex.from_frame(teams[SIDE_KEY]).isin(
            pd.MultiIndex.from_frame(complete_sides)
        )
        by_side = {"unknown lineup": lacks_players | uses_last_season_lineup, "unknown team": is_unrated}
        by_game = [np.asarray(mask).reshape(2, -1).any(axis=0) for mask in by_side.values()]
        return np.select(by_game, list(by_side), "")

    def _project_players(self, lineups: Lineups, grids: ScoreGrids) -> pd.DataFrame:
        """Return the projected counts of the players in `lineups`, given `grids`, by game, away team first."""
        rows = project_counts(
            self.projection.featurizer,
            self.games,
            lineups,
            grids.compute_skater_goals(),
            self.config.players,
        )
        rows = lineup_summary.add_names_and_teams(self.tables, self.games, rows)
        rows = rows.sort_values(["is_home", "points", "chance"], ascending=[True, False, False])
        rows = self.games[["game_id"]].merge(rows)
        return rows[list(dict.fromkeys(["game_id", "team", "player_id", "name", *rows.columns]))]


def get_family_groups() -> dict[str, str]:
    """Return the attribution group, such as `goalie` or `rest`, of each feature family."""
    return {name: str(family.cause) for name, family in FAMILIES.items()}


def get_column_groups(columns: pd.Index) -> pd.Index:
    """Return the attribution group of each feature in `columns`, or NaN for one that is never masked."""
    return columns.str.split(".").str[1].map(get_family_groups() | {"extra": "extra", "market": "extra"})


def compute_attributions(model: WinnerModel, matrix: MatchupMatrix) -> pd.DataFrame:
    """Return each feature group's Shapley value for `model` on the games of `matrix`, as `points_GROUP` columns.

    The unit is percentage points of `p_home`. `points_home_ice` is the forecast with every group masked, minus 50%.
    """
    group_by_column = get_column_groups(matrix.features.columns)
    groups = group_by_column.dropna().unique().tolist()
    columns_by_group = np.array([group_by_column == group for group in groups])

    # Subset n holds the groups whose bits are set in n, so the first is empty.
    subsets = (np.arange(2 ** len(groups))[:, None] >> np.arange(len(groups))) & 1
    masks = ((1 - subsets) @ columns_by_group).astype(bool)
    forecasts = predict_with_masks(lambda rows: model.predict(rows)["stack"], matrix.features, masks)

    points = dict.fromkeys(get_family_groups().values(), np.zeros(len(matrix.features)))
    for group_index, group in enumerate(groups):
        points[group] = _compute_shapley_value(group_index, subsets, forecasts)
    points["home_ice"] = forecasts[0] - 0.5
    return 100 * matrix.average_by_game(pd.DataFrame(points)).add_prefix("points_")


def predict_with_masks(
    predict: Callable[[pd.DataFrame], ArrayLike], features: pd.DataFrame, masks: np.ndarray
) -> np.ndarray:
    """Return `predict` of `features` for each row of `masks`, with the masked columns set to NaN and so imputed."""
    variants = np.where(masks[:, None], np.float32(np.nan), features.to_numpy())
    stacked = pd.DataFrame(variants.reshape(-1, features.shape[1]), columns=features.columns, copy=False)
    return np.reshape(np.asarray(predict(stacked)), (len(masks), -1))


def _compute_shapley_value(group_index: int, subsets: np.ndarray, forecasts: np.ndarray) -> np.ndarray:
    """Return the Shapley value of the group at `group_index`, given the `forecasts` for each row of `subsets`."""
    group_count = subsets.shape[1]
    without_group = np.flatnonzero(subsets[:, group_index] == 0)
    with_group = without_group + 2**group_index
    weights = [1 / (group_count * comb(group_count - 1, size)) for size in subsets[without_group].sum(axis=1)]
    return weights @ (forecasts[with_group] - forecasts[without_group])
