"""Build one day's slate: the model's forecasts with the books' prices and the advised stakes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from salad.betting import ledger
from salad.betting.advice import Adviser
from salad.betting.bets import load_stored_bets
from salad.betting.price_selection import CURRENT_KINDS, load_current_prices, select_market_prices
from salad.betting.stakes import validate_staked_markets
from salad.betting.voids import find_void_reasons
from salad.config.schema import Config
from salad.config.settings import load_settings
from salad.data.odds.consensus import (
    MORNING_KINDS,
    compute_market_p_home,
    load_market_p_home,
)
from salad.data.odds.prices import DEFAULT_DEVIG
from salad.data.price_views import convert_to_view
from salad.data.store import OpenWorkspace
from salad.data.tables import Tables
from salad.forecast import lineup_summary
from salad.forecast.advice_columns import build_advice_columns
from salad.forecast.blend_weight import load_blend_weight
from salad.forecast.freshness import get_input_times
from salad.forecast.lineup_overrides import LineupOverride
from salad.forecast.player_lines import select_best_player_lines
from salad.forecast.prediction import FIXTURE_COLUMNS, Predictor, get_family_groups
from salad.hockey import calendar
from salad.markets.grid import TOP_SCORE_COUNT, TOTAL_LINES
from salad.training.workers import Workers

COLUMNS_BEFORE_ATTRIBUTIONS = [
    *FIXTURE_COLUMNS,
    *("p_home", "p_away", "home_american", "home_decimal", "away_american", "away_decimal"),
    *("market_p_home", "side", "best_price", "best_decimal", "book", "edge", "stake", "no_stake"),
    *("home_goalies", "home_changes", "away_goalies", "away_changes"),
]
COLUMNS_AFTER_ATTRIBUTIONS = [
    *("p_home_60", "p_overtime", "p_away_60", "p_shootout", "p_home_by_2", "p_away_by_2", "expected_total"),
    *TOTAL_LINES,
    *(f"{kind}_{rank}" for rank in range(1, TOP_SCORE_COUNT + 1) for kind in ("score", "p_score")),
    *("home_goals", "away_goals"),
    *("p_bet", "home_worst_price", "away_worst_price", "amount", "staked", "other_bets"),
    *("home_news", "away_news", "since_last_run", "timing", "goalie_risk"),
    *("player_bets", "advised", "withdrawn", "your_bets", "price_check"),
    *("results_utc", "news_utc", "prices_utc"),
]


@dataclass(frozen=True)
class Slate:
    """The forecasts, prices and stakes for one day's games."""

    games: pd.DataFrame
    """A row for each game, with the columns that `salad forecast` prints."""
    lineups: pd.DataFrame
    """`game_id`, `is_home`, `team`, `player_id`, `name`, `position` (F, D or G) and the `chance` that he plays."""
    prices: pd.DataFrame
    """A row for each price from which the market's probabilities are computed."""
    markets: pd.DataFrame
    """A row for each game, market, line and side, with the columns that `salad markets` prints."""
    news: pd.DataFrame
    """The latest report on each player of the day's teams, with its `source` and the time when it was seen."""
    advised: pd.DataFrame
    """Each stake that an earlier run advised, with its price, its time, and the reason if it is `withdrawn`."""
    own_bets: pd.DataFrame
    """The bets of the day that the user has logged."""
    project_players: Callable[[], pd.DataFrame] = field(repr=False)
    select_best_lines: Callable[[Collection[str], float | None], pd.DataFrame] = field(repr=False)
    """`select_best_player_lines`, bound to this slate."""

    @property
    def players(self) -> pd.DataFrame:
        """Each player's projected counts, computed on first access."""
        return self.project_players()

    @property
    def offers(self) -> pd.DataFrame:
        """The current moneylines, with a row for each game and book."""
        offers = convert_to_view("prices", self.prices[self.prices["market"].eq("moneyline")])
        offers = offers.rename(columns={"first_price": "home_ml", "second_price": "away_ml"})
        return offers[["game_id", "book", "quoted_utc", "home_ml", "away_ml", "timing"]]


def build_empty_slate(tables: Tables) -> pd.DataFrame:
    """Return a slate with no rows and the standard columns, using the dtypes of `tables.calendar`."""
    attribution_columns = [
        f"points_{group}" for group in dict.fromkeys([*get_family_groups().values(), "home_ice"])
    ]
    columns = [*COLUMNS_BEFORE_ATTRIBUTIONS, *attribution_columns, *COLUMNS_AFTER_ATTRIBUTIONS]
    return tables.calendar[FIXTURE_COLUMNS].head(0).reindex(columns=columns)


class Forecaster(Predictor):
    """A `Predictor` that adds prices and stakes, and builds a `Slate` for any lineup overrides."""

    def __init__(self, workspace: OpenWorkspace, config: Config, day: pd.Timestamp, workers: Workers) -> None:
        validate_staked_markets(config.stakes)
        super().__init__(workspace, config, day, workers)
        self.blend_weight = load_blend_weight(
            workspace, config, self.description["model"], self.season, day, workers
        )
        """The model's weight when its probability of a win is blended with the market's."""

    def forecast(
        self,
        changes: Sequence[LineupOverride] = (),
        devig: str = DEFAULT_DEVIG,
        lines: Collection[float] = (),
        own_bets: bool = True,
    ) -> Slate:
        """Return the slate with the lineup overrides in `changes`, without writing to the workspace.

        `devig` is the margin removal method, and `lines` are extra totals or handicaps to price. If `own_bets` is
        false, the slate is for publication: it ignores the user's bets, bankroll, books and fees, names no book, and
        has only the ledger's stakes.
        """
        prices = load_current_prices(self.tables, self.games, calendar.now())
        market_prices = select_market_prices(prices, CURRENT_KINDS)
        prediction = self.predict(changes, self._get_market_p_home(market_prices))

        stake_config = load_settings(self.workspace.root).apply_to_stakes(self.config.stakes)
        logged_bets = load_stored_bets(self.workspace).query("date == @self.day")
        if not own_bets:
            logged_bets = logged_bets[:0]
            stake_config = stake_config.model_copy(update={"bankroll": None, "books": [], "fees": {}})
        earlier_runs = ledger.read_entries(self.workspace, self.day) if self.live else []
        advised = ledger.extract_stakes(earlier_runs)
        advised["void_reason"] = find_void_reasons(advised, self.tables)
        adviser = Adviser(
            self.tables,
            self.day,
            stake_config,
            self.blend_weight,
            advised,
            logged_bets,
            is_public=not own_bets,
        )
        advice = adviser.advise(prediction, prices, devig, lines)

        games = prediction.games.join(build_advice_columns(advice, logged_bets, self.day), on="game_id")
        last_run = earlier_runs[-1] if earlier_runs else None
        games["since_last_run"] = lineup_summary.describe_updates(games, last_run)
        games = games.join(
            get_input_times(self.workspace, self.games, market_prices, self.live), on="game_id"
        )
        games = games[
            [*COLUMNS_BEFORE_ATTRIBUTIONS, *games.filter(like="points_"), *COLUMNS_AFTER_ATTRIBUTIONS]
        ]
        return Slate(
            games=games,
            lineups=prediction.lineups,
            prices=market_prices,
            markets=advice.markets,
            news=prediction.news,
            advised=advice.earlier,
            own_bets=logged_bets,
            project_players=prediction.outlook.players,
            select_best_lines=partial(select_best_player_lines, prediction, advice.markets, stake_config),
        )

    def _get_market_p_home(self, market_prices: pd.DataFrame) -> pd.Series | None:
        """Return `p_home` from `market_prices` (morning prices in a replay), or None without `market_blend`."""
        if not self.config.market_blend:
            return None
        if self.live:
            return compute_market_p_home(market_prices)
        return load_market_p_home(self.tables, self.games["game_id"], *MORNING_KINDS)
