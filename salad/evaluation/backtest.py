"""The result tables of a backtest: predictions, scores against the market, simulated bets and feature importance."""

from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from salad.betting.blend import PRIOR_WEIGHT, fit_model_weight
from salad.betting.price_selection import select_market_prices
from salad.betting.stakes import validate_staked_markets
from salad.cache import Cache
from salad.config.schema import BASELINES, SCORE_FORECASTS, Config
from salad.data.odds.consensus import (
    MORNING_KINDS,
    PriceKind,
    compute_consensus,
    get_price_kinds,
)
from salad.data.schemas import GAME_MARKET, SELECTION
from salad.data.tables import Tables
from salad.evaluation import bet_simulation
from salad.evaluation.metrics import build_season_leaderboards, compute_paired_gap
from salad.evaluation.price_timing import (
    MARKET_TIMING,
    add_pregame_market,
    list_pregame_games,
    validate_early_features,
)
from salad.evaluation.replay import Replay, compute_simple_baselines, select_blend_training_games
from salad.features.lineups import LineupKind, read_actual_lineups, validate_lineup_kind
from salad.features.matrix import select_fixtures
from salad.features.pregame import PregameFeaturizer
from salad.markets.grid import ScoreGrids, score_grids
from salad.markets.kinds import create_markets
from salad.markets.market import Outlook
from salad.markets.selections import SELECTION_TYPES, add_probabilities, settle_selections
from salad.models.ensembles import ENSEMBLES
from salad.numerics.losses import compute_log_losses
from salad.training.league_games import GameSource, LeagueGames, hash_games
from salad.training.schedule import MIN_TRAINING_GAMES
from salad.training.stored_dataset import select_seasons
from salad.training.trainer import WinnerModel, list_training_seasons
from salad.training.workers import Workers
from salad.utils.errors import InputError, StoreError
from salad.utils.hashing import hash_module_code, hash_values

OPENING_LEAD_DAYS = 1  # an opening line may be posted before the previous night's games
MAX_IMPORTANCE_SET_SIZE = 150  # features; larger sets are excluded from the importance table
SAMPLE_GAMES = 30
REPLAY_TOLERANCE = 1e-5
MARKET_LOSS_COLUMNS = ["game_id", "season", "market", "player_id", "line", "loss"]


def list_testable_seasons(tables: GameSource) -> list[int]:
    """Return the seasons from the third on that follow at least `MIN_TRAINING_GAMES` training games."""
    is_decisive = tables.games["home_score"] != tables.games["away_score"]
    game_counts = is_decisive.groupby(tables.games["season"]).sum()[list_training_seasons(tables)]
    is_testable = game_counts.cumsum() - game_counts >= MIN_TRAINING_GAMES
    return [season for season in tables.seasons[2:] if is_testable[season]] or tables.seasons[2:]


class Backtest:
    """The result tables of one backtest, each computed lazily."""

    def __init__(
        self,
        tables: GameSource,
        config: Config,
        seasons: Sequence[int] | None,
        lineups: LineupKind,
        cache: Cache,
        workers: Workers,
        with_players: bool = False,
        stored_predictions: pd.DataFrame | None = None,
    ) -> None:
        """Fit the models of `seasons`. With `with_players`, `markets` and `bets` include priced player markets.

        With a run's `stored_predictions`, those are the forecasts, and only a table that needs models fits them.
        """
        validate_lineup_kind(lineups)
        if isinstance(tables, LeagueGames) and (with_players or lineups != "actual"):
            raise InputError(
                f"{tables.name} has no players, so projected lineups and players are unavailable."
            )
        self.source = tables
        self.config = config
        self.lineups = lineups
        self.cache = cache
        self.workers = workers
        self.with_players = with_players
        self.stored_predictions = stored_predictions
        self.seasons = select_seasons(tables, seasons, list_testable_seasons(tables))
        if stored_predictions is None:
            validate_staked_markets(config.stakes)
            self.replay = Replay(tables, config, self.seasons, cache, workers)

    @property
    def tables(self) -> Tables:
        """The NHL's tables, which the markets on the score, the players and the bets require."""
        if isinstance(self.source, LeagueGames):
            raise InputError(
                f"Other markets and bets are evaluated for the NHL only, not for {self.source.name}."
            )
        return self.source

    @cached_property
    def replay(self) -> Replay:
        """The models behind `stored_predictions`. Raises `StoreError` unless they still give those predictions."""
        replay = Replay(self.source, self.config, self.seasons, self.cache, self.workers)
        stored = self.forecasts.set_index("game_id").filter(["stack", "expected_total"])
        if not np.allclose(self._predict_games(replay).reindex_like(stored), stored, atol=REPLAY_TOLERANCE):
            raise StoreError("its data or code has changed since it ran")
        return replay

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """A row for each game, with its result, every forecast of its winner, and its expected total."""
        if self.stored_predictions is not None:
            return self.stored_predictions
        forecasts = self._predict_games(self.replay)
        key = hash_values("baselines", hash_games(self.source), self.seasons, hash_module_code(__name__))
        games = self.cache.fetch(key, self._build_game_table)
        return games.join(forecasts.assign(blend=forecasts["p_home"]), on="game_id")

    def _build_game_table(self) -> pd.DataFrame:
        """Return each game's teams and result, and the baselines that no config affects."""
        games = self.replay.games
        games = games[["game_id", "home_win"]].join(compute_simple_baselines(self.source, games))
        games = games.merge(self.source.games[["game_id", "season", "date", "home", "away"]])
        return games if isinstance(self.source, LeagueGames) else add_pregame_market(self.source, games)

    def _predict_games(self, replay: Replay) -> pd.DataFrame:
        """Return the predictions of `replay` for all its games with the backtest's `lineups`, by `game_id`."""
        if self.lineups == "actual":
            return replay.predict_with_actual_lineups()
        return replay.predict_with_projected_lineups(replay.games["game_id"], timings=MORNING_KINDS)

    @cached_property
    def outlook(self) -> Outlook:
        """The forecasts from which the games' markets are priced."""
        return Outlook(score_grids(self.tables, self.forecasts), lambda: self.players)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per game: the result, `p_home`, each sub-model, ensemble and baseline, and the score's forecasts."""
        games = self.forecasts[
            ["game_id", "p_home", "season", "date", "home", "away", "home_win", *self.models]
        ]
        if isinstance(self.source, LeagueGames):
            return games
        games = games.join(self.forecasts.filter([MARKET_TIMING]))
        return games.join(self.outlook.grids.to_frame()[list(SCORE_FORECASTS)])

    @property
    def models(self) -> list[str]:
        """The names of the forecasts that are scored: the sub-models, the ensembles and the baselines."""
        blend = ["blend"] if self.config.market_blend else []
        return [*self.config.models, *ENSEMBLES, *blend, *BASELINES]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Each forecast's scores and its gap to the closing line, pooled and by season."""
        return build_season_leaderboards(self.forecasts, self.models)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The forecast's log loss minus each baseline's and each simpler ensemble's, on the games that both cover."""
        games = self.forecasts
        simpler_ensembles = ENSEMBLES if self.config.market_blend else ENSEMBLES[:-1]
        baselines = [*reversed(BASELINES), *simpler_ensembles]
        gaps = pd.DataFrame(
            [
                compute_paired_gap(games["p_home"], games[baseline], games["home_win"])
                for baseline in baselines
            ]
        )
        gaps.insert(0, "against", baselines)
        return gaps[gaps["games"] > 0].reset_index(drop=True)

    @property
    def markets(self) -> pd.DataFrame:
        """The model's gap to the books in each market that has prices."""
        return bet_simulation.score_markets(self.tables, self.forecasts, self._prices, self.outlook)

    @property
    def market_losses(self) -> pd.DataFrame:
        """The log loss of each game's markets, at the books' main line or else at a standard one, without pushes."""
        if isinstance(self.source, LeagueGames):
            games = self.forecasts
            loss = compute_log_losses(games["p_home"], games["home_win"])
            losses = games.assign(market="moneyline", player_id=pd.NA, line=np.nan, loss=loss)
            return losses[MARKET_LOSS_COLUMNS].astype({"player_id": "Int32"})
        priced = bet_simulation._select_main_lines(
            compute_consensus(select_market_prices(self._prices, bet_simulation.SCORING_PRICE_KINDS))
        )
        selections = pd.concat([priced[SELECTION], self._list_standard_selections()], ignore_index=True)
        lines = selections.drop_duplicates(GAME_MARKET)[[*GAME_MARKET, "line"]]
        selections = selections.merge(lines).drop_duplicates()
        winners = selections[settle_selections(selections, self.tables).eq("won")]
        winners = add_probabilities(winners.merge(self.forecasts[["game_id", "season"]]), self.outlook)
        losses = winners.assign(loss=-np.log(winners["p"] / (1 - winners["p_push"])))
        return losses[MARKET_LOSS_COLUMNS].dropna(subset="loss").reset_index(drop=True)

    def _list_standard_selections(self) -> pd.DataFrame:
        """Return each side of every market of every game, and of every player if `with_players`, at one line."""
        selections = []
        for name, market in create_markets().items():
            if not market.is_player_prop:
                rows = self.forecasts[["game_id"]].assign(player_id=pd.NA)
            elif self.with_players:
                is_goalie = self.players["position"].eq("G")
                rows = self.players.loc[is_goalie == market.for_goalies, ["game_id", "player_id"]]
            else:
                continue
            half_lines = [line for line in market.usual_lines if line % 1] or [np.nan]  # these cannot push
            line = half_lines[(len(half_lines) - 1) // 2]
            selections += [rows.assign(market=name, line=line, side=side) for side in market.sides]
        return pd.concat(selections).astype(SELECTION_TYPES)[SELECTION]

    @cached_property
    def _prices(self) -> pd.DataFrame:
        """The stored prices of the backtest's games."""
        return bet_simulation.load_backtest_prices(self.tables, self.forecasts["game_id"], self.with_players)

    @cached_property
    def blend_weights(self) -> dict[int, float]:
        """The model's weight in the moneyline's blend in each season, fitted on the earlier seasons."""
        games = select_blend_training_games(self.tables, self.seasons[-1])
        if games.empty:
            return dict.fromkeys(self.seasons, PRIOR_WEIGHT)
        graded = self.replay.grade_games(games)
        return {season: fit_model_weight(graded[graded["season"] < season]) for season in self.seasons}

    @cached_property
    def placed_bets(self) -> pd.DataFrame:
        """Every simulated bet, settled.

        Bets at the close use the backtest's `lineups`. Earlier prices use a forecast from the same information:
        the morning's for a pre-game price, and the previous day's for an opening line.
        """
        prices = self._prices
        kinds = get_price_kinds(prices)
        is_player_market = prices["player_id"].notna()
        closing = prices[kinds.eq("close")]
        simulator = bet_simulation.BetSimulator(self.tables, closing, self.config.stakes, self.blend_weights)
        placed = [simulator.place_bets(self.forecasts, self.outlook, "close", closing)]
        if not validate_early_features(self.replay.trainer, self.forecasts):
            return placed[0]
        if len(opening := prices[kinds.eq("open") & ~is_player_market]):
            games, outlook = self._build_projected_outlook(opening, OPENING_LEAD_DAYS, ["open"])
            placed.append(simulator.place_bets(games, outlook, "open", opening))
        if len(pregame := bet_simulation.select_pregame_prices(prices, list_pregame_games(self.forecasts))):
            games, outlook = self._build_projected_outlook(pregame, 0, MORNING_KINDS)
            placed.append(simulator.place_bets(games, outlook, "pregame", pregame))
        return pd.concat(placed, ignore_index=True)

    def _build_projected_outlook(
        self, prices: pd.DataFrame, days_early: int, timings: Sequence[PriceKind]
    ) -> tuple[pd.DataFrame, Outlook]:
        """Return the games in `prices`, and their outlook with projected lineups as of `days_early` days before."""
        if self.lineups == "projected" and days_early == 0:
            return self.forecasts, self.outlook
        games = self.forecasts.loc[
            self.forecasts["game_id"].isin(prices["game_id"]), ["game_id", "season", "date"]
        ]
        games = games.join(
            self.replay.predict_with_projected_lineups(games["game_id"], days_early, timings), on="game_id"
        )
        grids = score_grids(self.tables, games)
        return games, Outlook(grids, cache(partial(self._project_players, games, grids, "projected")))

    @property
    def bet_log(self) -> pd.DataFrame:
        """A row for each placed bet, with its price, book, probabilities, stake and result."""
        return bet_simulation.build_bet_log(self.placed_bets, self.tables)

    @property
    def bets(self) -> pd.DataFrame:
        """The return of the placed bets, for each price, period and staking method."""
        return bet_simulation.summarise_bets_by_market(self.placed_bets)

    @property
    def bets_by_edge(self) -> pd.DataFrame:
        """The return of the placed bets, by the size of their edge."""
        return bet_simulation.summarise_bets_by_edge(self.placed_bets)

    @property
    def bankroll(self) -> pd.DataFrame:
        """The bankroll after each day of placed bets."""
        return bet_simulation.compute_bankroll(self.placed_bets)

    @cached_property
    def players(self) -> pd.DataFrame:
        """The projected counts of each skater and starting goalie in each game's lineup."""
        return self._project_players(self.forecasts, self.outlook.grids, self.lineups)

    def _project_players(self, games: pd.DataFrame, grids: ScoreGrids, kind: LineupKind) -> pd.DataFrame:
        """Return the projected counts of each player in `games`, with lineups of the given `kind`."""
        from salad.players.count_projection import project_counts  # imports numba, which is slow

        goals = grids.compute_skater_goals()
        parts = []
        for season, game_ids in games.groupby("season")["game_id"]:
            projection = PregameFeaturizer(self.tables, season, self.config.features, self.cache)
            season_games = select_fixtures(self.tables, game_ids)
            lineups = (
                read_actual_lineups(self.tables, season_games)
                if kind == "actual"
                else projection.project_lineups(season_games)
            )
            parts.append(
                project_counts(projection.featurizer, season_games, lineups, goals, self.config.players)
            )
        return pd.concat(parts, ignore_index=True)

    @property
    def stack_weights(self) -> pd.DataFrame:
        """Each sub-model's weight in the last stack of each season."""
        weights = {
            period.season: self.replay.get_second_layer(period).ensembles.stack_weights
            for period in self.replay.folds
        }
        return pd.concat(weights, names=["season", "model"]).reset_index(name="weight")

    @property
    def importance(self) -> pd.DataFrame:
        """The feature importance of the last fitted model."""
        period, fold = list(self.replay.folds.items())[-1]
        model = self.replay.get_winner_model(period)
        return compute_feature_importance(
            model, self.replay.trainer.dataset.get_features(model.columns, fold.test)
        )


def compute_feature_importance(model: WinnerModel, games: pd.DataFrame) -> pd.DataFrame:
    """Return the mean absolute change of the stack, in `points`, when each `feature` is imputed.

    It covers sets of up to `MAX_IMPORTANCE_SET_SIZE` features, on a sample of the feature matrix `games`.
    """
    small_sets = [
        member.columns for member in model.members.values() if len(member.columns) <= MAX_IMPORTANCE_SET_SIZE
    ]
    names = list(dict.fromkeys(name for columns in small_sets for name in columns))
    sample_indices = np.unique(np.linspace(0, len(games) - 1, SAMPLE_GAMES).astype(int))
    sample = games.iloc[sample_indices].to_numpy()

    # The first copy of the sample is unchanged, and each later one masks one feature, which the model then imputes.
    copies = np.tile(sample, (len(names) + 1, 1, 1))
    copies[np.arange(1, len(names) + 1), :, games.columns.get_indexer(names)] = np.nan
    features = pd.DataFrame(copies.reshape(-1, games.shape[1]), columns=games.columns, copy=False)
    p_home = model.predict(features)["stack"].to_numpy().reshape(-1, len(sample))
    points = 100 * abs(p_home[1:] - p_home[0]).mean(axis=1)
    importance = pd.DataFrame({"feature": names, "points": points})
    return importance.sort_values("points", ascending=False, ignore_index=True)
