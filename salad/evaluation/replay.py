"""Walk-forward predictions of past seasons, by the model in use on each game's date and by the baselines."""

import functools
import logging
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from salad.betting.blend import LAST_TUNED_SEASON
from salad.cache import Cache
from salad.config.schema import Config
from salad.data.odds.consensus import PriceKind, load_market_p_home
from salad.data.tables import Tables
from salad.evaluation.metrics import RIDGE_BASELINE
from salad.features.matrix import select_fixtures
from salad.models.config import UNCHANGED_PRESET, FeatureSetConfig, SubModelConfig
from salad.training.feature_matrix import build_projected_matrices
from salad.training.folds import FoldRunner
from salad.training.league_games import GameSource, LeagueGames
from salad.training.schedule import Period, group_by_period
from salad.training.trainer import Trainer
from salad.training.workers import Workers

_RIDGE_FEATURES = [
    "diff.team.{goals_all,shots_all,xg_best,pim}_diff60.{decay12,decay45}",
    "diff.roster.{goals,assists,shots,minutes,plus_minus,pim,xg_5v5_diff,corsi_5v5_diff}.{decay25,decay100}",
    "diff.roster.age",
    "diff.goalie.{saved_above_expected.decay30,saved_above_expected.decay120,start_share.last40}",
    "diff.rest.{days,back_to_back,games_in_6_days}",
    "diff.rating.elo",
    "game.neutral_site",
]
GRADED_COLUMNS = ["game_id", "season", "date", "p_home", "market_p_home", "home_win"]
log = logging.getLogger("salad")


def build_ridge_config(config: Config) -> Config:
    """Return the config of the baseline ridge on 33 plain features, with the folds and shot models of `config`."""
    ridge_values = {"kind": "ridge", "set": RIDGE_BASELINE, "target": "margin", "season_weight": 0.9}
    ridge = SubModelConfig.model_validate(ridge_values, context=UNCHANGED_PRESET)  # imports no estimator
    features = config.features.model_copy(update={"exclude": []})
    return config.model_copy(
        update={
            "models": {RIDGE_BASELINE: ridge},
            "sets": {RIDGE_BASELINE: FeatureSetConfig(features=_RIDGE_FEATURES)},
            "features": features,
        }
    )


def load_moneyline_probabilities(
    tables: GameSource, game_ids: Iterable[int], *timings: PriceKind
) -> pd.Series:
    """Return the market's probability of a home win for each of `game_ids`, at the first of `timings` that it has."""
    if isinstance(tables, LeagueGames):
        closing_line = tables.games.set_index("game_id")["closing_line"].reindex(pd.Index(game_ids))
        return closing_line if "close" in timings else closing_line * np.nan
    return load_market_p_home(tables, game_ids, *timings)


def compute_simple_baselines(tables: GameSource, games: pd.DataFrame) -> pd.DataFrame:
    """Return `coin_flip`, `home_win_rate` (over earlier seasons), `opening_line` and `closing_line` for `games`."""
    margin = tables.games["home_score"] - tables.games["away_score"]
    home_wins = margin[margin != 0].gt(0).groupby(tables.games["season"])
    earlier_rate = (home_wins.sum().cumsum() / home_wins.size().cumsum()).shift()
    return pd.DataFrame(
        {
            "coin_flip": 0.5,
            "home_win_rate": games["season"].map(earlier_rate),
            "opening_line": load_moneyline_probabilities(tables, games["game_id"], "open").to_numpy(),
            "closing_line": load_moneyline_probabilities(tables, games["game_id"], "close").to_numpy(),
        }
    )


def select_blend_training_games(tables: Tables, season: int) -> pd.DataFrame:
    """Return the games of the priced seasons after `LAST_TUNED_SEASON` and before `season`.

    The result has `market_p_home` and `home_win`. The first two stored seasons have no forecasts, and are excluded.
    """
    seasons = [other for other in tables.seasons[2:] if LAST_TUNED_SEASON < other < season]
    games = tables.games[tables.games["season"].isin(seasons)]
    games = games[["game_id", "season", "date"]].assign(
        market_p_home=load_market_p_home(tables, games["game_id"], "close").to_numpy(),
        home_win=(games["home_score"] > games["away_score"]).astype(int),
    )
    season_has_prices = games.groupby("season")["market_p_home"].transform("count") > 0
    return games[season_has_prices]


class Replay:
    """The models of some stored seasons, fitted on the refit schedule, and their forecasts of those seasons."""

    def __init__(
        self, tables: GameSource, config: Config, seasons: Sequence[int], cache: Cache, workers: Workers
    ) -> None:
        self.tables = tables
        self.config = config
        self.cache = cache
        self.workers = workers
        self.trainer = Trainer.from_tables(Period(max(seasons) + 1), tables, config, cache, workers)
        self.trainer.schedule.get_training_rows(
            Period(min(seasons))
        )  # raises if the first season has too little history
        self.folds = {
            period: fold for period, fold in self.trainer.schedule.folds.items() if period.season in seasons
        }
        self.games = self.trainer.games[self.trainer.games["season"].isin(seasons)]
        self.get_second_layer = functools.cache(self.trainer.fit_second_layer)
        self.get_winner_model = functools.cache(self.trainer.fit_winner_model)
        self._baseline = FoldRunner(self.trainer.dataset, build_ridge_config(config), cache, workers)
        self._first_layers = self._predict_all_folds()

    def _predict_all_folds(self) -> dict[Period, pd.DataFrame]:
        """Return each period's sub-model predictions. All fits run in one batch, to keep the workers in use."""
        schedule = self.trainer.schedule
        inner_folds = [fold for period in self.folds for fold in schedule.get_first_layer_folds(period)]
        all_folds = [*self.folds.values(), *inner_folds]
        if self.config.first_layer == "season_held_out":
            log.info(
                "This config cross-validates inside each test season's past: up to %d fits of each of %d sub-models, "
                "where a walk-forward first layer takes %d.",
                len({fold.train.tobytes() for fold in all_folds}),
                len(self.config.models),
                len(schedule.folds),
            )
        return dict(zip(self.folds, self.trainer.runner.predict_folds(all_folds), strict=False))

    def predict_with_actual_lineups(self) -> pd.DataFrame:
        """Return the predictions for all games with their actual lineups, indexed by `game_id`."""
        games = self.trainer.games
        neutral = games["neutral"].to_numpy()
        parts = [
            self.get_second_layer(period).ensembles.predict(self._first_layers[period], neutral[fold.test])
            for period, fold in self.folds.items()
        ]
        if self.config.market_blend:
            parts = [
                self._add_p_home(period, part.set_axis(games["game_id"][part.index]), ["close"]).set_axis(
                    part.index
                )
                for period, part in zip(self.folds, parts, strict=True)
            ]
        baseline = pd.concat(self._baseline.predict_folds(list(self.folds.values())))
        forecasts = pd.concat(parts).join([baseline, games[["game_id", "elo"]]], how="inner")
        if isinstance(self.tables, Tables):
            totals = [self.trainer.predict_totals(period, fold.test) for period, fold in self.folds.items()]
            forecasts["expected_total"] = np.concatenate(totals)
        return forecasts.assign(p_home=forecasts.get("p_home", forecasts["stack"])).set_index("game_id")

    def predict_with_projected_lineups(
        self, game_ids: pd.Series, days_early: int = 0, timings: Sequence[PriceKind] = ()
    ) -> pd.DataFrame:
        """Return the predictions for `game_ids` as of `days_early` days before each game, indexed by `game_id`.

        With `market_blend`, the market price is that of the first of `timings` that a game has.
        """
        from salad.features.families.rating import ELO_INPUTS, predict_elo_baseline  # imports numba

        assert isinstance(self.tables, Tables), "only the NHL's tables have lineups"
        games = select_fixtures(self.tables, game_ids, days_early)
        games_by_period = {
            period: games.iloc[rows] for period, rows in group_by_period(self.config, games, "as_of").items()
        }
        specs = [*self.trainer.runner.specs.values(), *self._baseline.specs.values()]
        columns = {column for spec in specs for column in spec.columns} | {
            *self.trainer.totals_columns,
            *ELO_INPUTS,
        }
        matrices = build_projected_matrices(
            self.tables,
            self.config.features,
            list(games_by_period.values()),
            sorted(columns),
            self.cache,
            self.workers,
        )
        parts = []
        for period, matrix in zip(games_by_period, matrices, strict=True):
            baseline = self._baseline.fit_members(self.trainer.schedule.get_training_rows(period))[
                RIDGE_BASELINE
            ]
            forecasts = self.get_winner_model(period).predict(matrix.features)
            forecasts[RIDGE_BASELINE] = baseline.predict(matrix.features)
            forecasts["elo"] = predict_elo_baseline(matrix.features)
            forecasts["expected_total"] = self.trainer.fit_totals_model(period).predict(matrix.features)
            parts.append(self._add_p_home(period, matrix.average_by_game(forecasts), timings))
        return pd.concat(parts)

    def grade_games(self, games: pd.DataFrame) -> pd.DataFrame:
        """Return the `GRADED_COLUMNS` of `games`, with the stack's projected-lineup prediction as `p_home`."""
        p_home = self.predict_with_projected_lineups(games["game_id"])["stack"].rename("p_home")
        return games.join(p_home, on="game_id")[GRADED_COLUMNS]

    def _add_p_home(
        self, period: Period, forecasts: pd.DataFrame, timings: Sequence[PriceKind]
    ) -> pd.DataFrame:
        """Return `forecasts` with `p_home`: the stack, blended with the price at `timings` under `market_blend`."""
        market = (
            load_moneyline_probabilities(self.tables, forecasts.index, *timings)
            if self.config.market_blend
            else None
        )
        return forecasts.assign(
            p_home=self.get_second_layer(period).blend_with_market(forecasts["stack"], market)
        )
