"""The registry of the markets that Salad prices, imports and settles, in display order."""

from salad.markets.kinds.players import PlayerMarket
from salad.markets.market import BaseMarket
from salad.utils.errors import InputError, suggest_choice
from salad.utils.registry import Registry
from salad.utils.text import normalize_name

MARKETS = Registry[type[BaseMarket]](
    moneyline="salad.markets.kinds.games:Moneyline",
    three_way="salad.markets.kinds.games:ThreeWay",
    puck_line="salad.markets.kinds.games:PuckLine",
    total="salad.markets.kinds.games:Total",
    home_total="salad.markets.kinds.games:HomeTotal",
    away_total="salad.markets.kinds.games:AwayTotal",
    player_shots="salad.markets.kinds.players:Shots",
    player_goals="salad.markets.kinds.players:Goals",
    player_assists="salad.markets.kinds.players:Assists",
    player_points="salad.markets.kinds.players:Points",
    player_saves="salad.markets.kinds.players:Saves",
    player_blocks="salad.markets.kinds.players:Blocks",
)


def create_markets() -> dict[str, BaseMarket]:
    """Return one instance of each registered market, by name."""
    return {name: market_class() for name, market_class in MARKETS.items()}


def create_player_markets() -> dict[str, PlayerMarket]:
    """Return one instance of each registered player market, by name."""
    return {name: market for name, market in create_markets().items() if isinstance(market, PlayerMarket)}


def resolve_player_market(spelling: str) -> str:
    """Return the name of the player market that `spelling` denotes, such as `SOG`, or raise `InputError`."""
    markets = create_player_markets()
    for name, market in markets.items():
        if normalize_name(spelling) in map(normalize_name, (name, *market.spellings)):
            return name
    statistics = [market.statistic for market in markets.values()]
    raise InputError(f"'{spelling:.40}' is not a statistic. {suggest_choice(spelling, statistics)}")
