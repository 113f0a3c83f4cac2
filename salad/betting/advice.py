"""One day's advice: stakes net of earlier advice and the user's bets, withdrawals, and goalie risk."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from salad.betting.blend import blend_probabilities, get_model_weights
from salad.betting.price_selection import CURRENT_KINDS, price_selections
from salad.betting.stakes import (
    POSITION,
    compute_stakes,
    compute_worst_prices,
    find_player_exclusions,
    get_positions,
)
from salad.config.schema import StakesConfig
from salad.data.odds.prices import fair_american
from salad.data.schemas import SELECTION
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.markets.grid import score_grids
from salad.markets.kinds import MARKETS
from salad.markets.market import Outlook
from salad.markets.selections import add_probabilities, format_labels, list_default_selections

MARKET_COLUMNS = [
    *("game_id", "home", "away", "market", "line", "side", "bet"),
    *("p", "p_push", "fair_american", "fair_decimal", "worst_price", "market_p", "p_bet"),
    *("best_price", "best_decimal", "book", "edge", "stake", "amount", "staked", "no_stake"),
    *("timing", "player_id", "goalie_risk", "price_check"),
]
ADVICE_COLUMNS = [*SELECTION, "bet", "price", "book", "stake", "amount", "issued_utc", "withdrawn"]
_SIDE_ORDER = {"home": 0, "over": 0, "draw": 1}
_NO_GAME = 0  # the `game_id` of a bet without a game, such as a parlay
MIN_START_PROBABILITY = 0.1  # for a goalie to be named in `goalie_risk`


class GameForecasts(Protocol):
    """The model's output for one day, as staking requires it."""

    @property
    def games(self) -> pd.DataFrame:
        """`game_id`, `start_utc`, `home`, `away` and `missing_data`: the reason that a game gets no edge, or ""."""

    @property
    def outlook(self) -> Outlook:
        """The score grids and player projections."""

    @property
    def predict_by_starter(self) -> Callable[[], pd.DataFrame]:
        """Returns each possible starter's `game_id`, `name` and `chance`, with his `p_home` and `expected_total`."""


class Advice(NamedTuple):
    """The stakes that one run advises, and those that earlier runs advised."""

    markets: pd.DataFrame
    """A row for each selection, with the `MARKET_COLUMNS`. Its `stake` is what to place now."""
    earlier: pd.DataFrame
    """A row for each stake that an earlier run advised, with the `ADVICE_COLUMNS`."""


@dataclass(frozen=True)
class Adviser:
    """Computes stakes from one day's forecasts and prices."""

    tables: Tables
    day: pd.Timestamp
    settings: StakesConfig
    weight: float
    """The model's weight when its probability of a win is blended with the market's."""
    advised: pd.DataFrame
    """The stakes that earlier runs advised for the day, as the ledger gives them."""
    placed: pd.DataFrame
    """The user's own bets of the day."""
    is_public: bool = False
    """Whether the advice is published. It then names no book, and has no stake but those in the ledger."""

    def advise(
        self, prediction: GameForecasts, prices: pd.DataFrame, devig: str, lines: Collection[float]
    ) -> Advice:
        """Price and stake each default, offered or previously advised selection, and each of `lines`."""
        selections = self._build_selections(prediction, prices, devig, lines)
        earlier = _review_advice(self.advised, selections, self.settings, self.weight)
        exposure = _compute_exposure(earlier, self.placed, self.settings)
        rows = compute_stakes(selections, self.settings, self.weight, exposure)
        if self.is_public:
            rows["no_stake"] = rows["no_stake"].mask(rows["stake"] > 0, "not advised")
            rows = rows.assign(stake=0.0, book=rows["book"].where(rows["book"].isna(), ""), suspect_book="")
            earlier = earlier.assign(book="")

        bankroll = self.settings.bankroll or np.nan
        fair = rows["p"] / (1 - rows["p_push"])
        rows = rows.assign(
            bet=format_labels(rows, self.tables),
            fair_american=np.round(fair_american(fair)),
            fair_decimal=1 / fair,
            worst_price=compute_worst_prices(rows, self.settings, self.weight),
            amount=rows["stake"] * bankroll,
        )
        rows["price_check"] = _describe_suspect_prices(rows)
        lacks_data = rows["missing_data"].ne("") | rows["player_exclusion"].eq("too few games")
        rows.loc[lacks_data, ["edge", "p_bet", "worst_price"]] = np.nan
        rows["goalie_risk"] = _find_goalie_risks(self.tables, prediction, rows, self.settings, self.weight)

        earlier = earlier.merge(rows[[*SELECTION, "bet"]])
        earlier["amount"] = earlier["stake"] * bankroll
        return Advice(_sort_for_display(rows, prediction.games)[MARKET_COLUMNS], earlier[ADVICE_COLUMNS])

    def _build_selections(
        self, prediction: GameForecasts, prices: pd.DataFrame, devig: str, lines: Collection[float]
    ) -> pd.DataFrame:
        """Return the selections to advise on, with their probabilities, prices and `exclusion` reasons."""
        games = prediction.games[["game_id", "home", "away", "missing_data"]]
        games = games.assign(date=self.day, exclusion=self._find_game_exclusions(prediction.games))
        defaults = list_default_selections(games["game_id"].to_numpy(), lines)
        always_listed = pd.concat([defaults, self.advised[SELECTION]]).drop_duplicates()
        now = calendar.now() if self.day >= calendar.today() else None
        priced = price_selections(prices, CURRENT_KINDS, self.settings, devig, now)

        selections = games.merge(always_listed.merge(priced, how="outer", on=SELECTION))
        player_exclusions = find_player_exclusions(selections, prediction.outlook)
        return add_probabilities(selections, prediction.outlook).assign(
            is_stale=selections["is_stale"].eq(True),
            player_exclusion=player_exclusions,
            exclusion=selections["exclusion"].mask(selections["exclusion"].eq(""), player_exclusions),
        )

    def _find_game_exclusions(self, games: pd.DataFrame) -> np.ndarray:
        """Return, for each game, the reason that it gets no stake, or "" if there is none."""
        if self.tables.simulated:
            return np.full(len(games), "simulated")
        return np.where(games["start_utc"] <= calendar.now(), "started", games["missing_data"])


def _describe_suspect_prices(rows: pd.DataFrame) -> pd.Series:
    """Return, for each selection, its `suspect_price` with the book and the fault, or "" if it has none."""
    suspects = rows.dropna(subset="suspect_price")
    texts = [
        f"{row.bet} {row.suspect_price:+.0f} {row.suspect_book}".rstrip() + f" ({row.fault})"
        for row in suspects.itertuples()
    ]
    return pd.Series(texts, suspects.index, dtype="str").reindex(rows.index, fill_value="")


def _sort_for_display(rows: pd.DataFrame, games: pd.DataFrame) -> pd.DataFrame:
    """Sort selections by game, market, player and line, with the home side or the over first."""
    ranked = rows.assign(
        game_rank=pd.Index(games["game_id"]).get_indexer(rows["game_id"]),
        market_rank=pd.Index(list(MARKETS)).get_indexer(rows["market"]),
        side_rank=rows["side"].map(_SIDE_ORDER).fillna(len(_SIDE_ORDER)),
    )
    order = ["game_rank", "market_rank", "player_id", "line", "side_rank"]
    return ranked.sort_values(order, ignore_index=True)


def _review_advice(
    advised: pd.DataFrame, selections: pd.DataFrame, settings: StakesConfig, weight: float
) -> pd.DataFrame:
    """Return the ledger's `advised` stakes with `withdrawn`: the reason that each is no longer advised, or "".

    `selections` has their current probabilities and prices. Advice remains valid while it has an edge at its own price
    or at a better current one, so a shortened price alone does not withdraw it.
    """
    current = advised[SELECTION].merge(selections, how="left").set_axis(advised.index)
    p = current["p"] / (1 - current["p_push"])
    market_p = current["market_p"].fillna(advised["market_p"])  # the line may no longer be on offer
    p_bet = blend_probabilities(p, market_p, get_model_weights(advised, weight))
    best_decimal = np.fmax(advised["decimal"], current["best_decimal"])
    is_void = advised["void_reason"].ne("")
    reasons = {
        "the player may not play": current["player_exclusion"].eq("may not play"),
        "the market now disagrees too much": (p - market_p).abs() > settings.max_disagreement,
        "its edge is gone": p_bet * best_decimal <= 1,
    }
    return advised.assign(
        withdrawn=advised["void_reason"].where(is_void, np.select(list(reasons.values()), list(reasons), "")),
        will_be_void=is_void | current["p"].isna(),
    )


def _compute_exposure(advised: pd.DataFrame, placed: pd.DataFrame, settings: StakesConfig) -> pd.DataFrame:
    """Return the stake on each position: the larger of the `advised` stakes and the user's `placed` bets.

    Withdrawn advice counts, because the user may have followed it, unless the bet will be void. Without a bankroll,
    the user's bets mark their positions but count toward no cap.
    """
    fractions = placed["stake"] / settings.bankroll if settings.bankroll else 0.0
    placed = placed.assign(game_id=placed["game_id"].fillna(_NO_GAME), stake=fractions)
    by_advice = _sum_by_position(advised[~advised["will_be_void"]])
    by_user = _sum_by_position(placed)
    combined = pd.concat({"advice": by_advice, "user": by_user}, axis=1)
    return pd.DataFrame({"stake": combined.max(axis=1), "is_own_bet": combined["user"].notna()}).reset_index()


def _sum_by_position(bets: pd.DataFrame) -> pd.Series:
    return get_positions(bets).assign(stake=bets["stake"]).groupby(POSITION)["stake"].sum()


def _find_goalie_risks(
    tables: Tables, prediction: GameForecasts, markets: pd.DataFrame, settings: StakesConfig, weight: float
) -> pd.Series:
    """Return, for each staked row of `markets`, the goalies whose start would reduce its edge below `min_edge`.

    Each scenario equals a what-if with that goalie confirmed, at the same prices. Other rows get "".
    """
    has_stake = (markets["stake"] > 0) | (markets["staked"] > 0)
    staked = markets[has_stake & (markets["edge"] >= settings.min_edge) & markets["player_id"].isna()]
    risks = pd.Series("", markets.index, dtype="str")
    if staked.empty:
        return risks
    starters = prediction.predict_by_starter()
    is_uncertain = starters["chance"].between(MIN_START_PROBABILITY, 1, inclusive="left")
    starters = starters[is_uncertain & starters["game_id"].isin(staked["game_id"])].reset_index(drop=True)
    if starters.empty:
        return risks

    # Each scenario is priced as a separate game, whose `game_id` is the starter's row index.
    grids = replace(score_grids(tables, starters), game_id=np.arange(len(starters)))
    scenarios = staked.reset_index(names="row").merge(
        starters[["game_id", "name"]].reset_index(names="starter")
    )
    scenarios = scenarios.assign(game_id=scenarios["starter"], is_stale=False, exclusion="")
    scenarios = compute_stakes(
        add_probabilities(scenarios, prediction.outlook._replace(grids=grids)), settings, weight
    )
    names = scenarios[scenarios["edge"] < settings.min_edge].groupby("row")["name"].agg(" or ".join)
    risks[names.index] = [f"no bet if {name} starts" for name in names]
    return risks
