"""Declares the columns of a bet sheet. To support another source, add an alias or one entry of `LAYOUTS`."""

import re
from functools import partial

from salad.importers.bets.bet import parse_status
from salad.tabular.columns import IGNORE, Column, Layout, Role, Schema
from salad.tabular.numbers import parse_flag, parse_price

PRICE_ROLES = ("boosted_price", "price", "american", "decimal")
TEXT_ROLES = ("player", "team", "bet", "side", "market")
"""The roles whose cells are parsed together as the text of a bet."""
_PERCENTAGE = re.compile(r".*%|0[.,]\d+|(\d\d?|100)(\.0)?")


def _holds_statuses(column: Column) -> bool:
    """Return whether a column holds results. 0 and 1 count only if there is no other value."""
    share = column.compute_share(lambda text: not text.isdigit() and parse_status(text))
    return share >= 0.5 or column.counts.keys() <= {"0", "1"}


def _lacks_amounts(column: Column) -> bool:
    return _holds_statuses(column) or not column.has_type("amount")


def _holds_percentages(column: Column) -> bool:
    """Return whether a column has boosts such as 50%, 50 or 0.5, and neither prices nor flags."""
    has_only_flags = all(parse_flag(value) is not None for value in column.counts)
    return not has_only_flags and column.compute_share(_PERCENTAGE.fullmatch) >= 0.5


# Several columns may share a role. Where a row needs one value, it is the first that is present, in alias order.
_role = partial(Role, is_repeatable=True)
ROLES = [
    _role(
        "start",
        """start time, start, start utc, start date, event start, event start date, event time, commence time,
        game time, game start, puck drop, time""",
        "datetime",
    ),
    _role("date", "game date, event date, match date, date, day, date time, game day", "datetime"),
    _role(
        "placed",
        """time placed iso, time placed, placed, placed at, date placed, placed date, placed on, bet date,
        bet placed, date accepted, accepted date, created at, timestamp""",
        "datetime",
    ),
    _role(
        "price",
        """price, odds, odds taken, price taken, bet odds, my odds, contract price, price cents, avg price,
        average price, entry price, fill price, original odds, original price, base odds""",
        "price",
    ),
    _role(
        "boost", "boost pct, boost percent, profit boost, odds boost", "number", accepts=_holds_percentages
    ),
    _role(
        "boosted_price",
        """boosted odds, boost price, boost odds, odds boosted, price boosted, enhanced odds, enhanced price,
        odds after boost, price after boost, boosted line, boosted, boost, odds boost""",
        "price",
        accepts=lambda column: column.compute_share(lambda text: abs(parse_price(text)) > 0),
    ),
    _role("american", "american odds, odds american, us odds, odds us", "price"),
    _role("decimal", "decimal odds, odds decimal, dec odds", "price"),
    _role(
        "stake",
        """money wagered, amount, risk, risked, wager, wagered, staked, bet amount, stake amount, wager amount,
        amount wagered, amount bet, bet size, size""",
        "amount",
    ),
    _role("units", "units wagered, units risked, units staked, stake units, unit", "amount"),
    _role(
        "result",
        "status, bet result, bet status, win, won, w l, w l p, win loss, hit, grade",
        accepts=_lacks_amounts,
    ),
    _role("result", "outcome", accepts=_holds_statuses),
    _role(
        "profit",
        "money net, net, net profit, bet profit, profit loss, p l, pnl, net result, win loss",
        "amount",
    ),
    _role("unit_profit", "units net, net units, units won, profit units", "amount"),
    _role("payout", "return, returns, returned", "amount"),
    _role("potential", "to win, potential payout, potential return, potential profit", "amount"),
    _role(
        "bet",
        """selection, pick, description, bet info, pick desc, bet name, bet description, details, bet details,
        play, wager""",
    ),
    _role("bet", "outcome", accepts=_lacks_amounts),
    _role("player", "player name"),
    _role("player_id"),
    _role("team", "team or player, bet on, team bet"),
    _role("side", "over under, o u, direction"),
    _role("market", "market name, market type, type, bet type, wager type, prop, prop type, stat"),
    _role("period", "segment, scope, derivative, per, prd, part, game part"),
    _role("line", "point, handicap, odds spread total, alt line, bet line", "line"),
    # The home team's handicap, whichever side was bet.
    _role("home_team_line", type="line"),
    # Some sheets give these lines for every game, whatever was bet.
    _role("spare_line", "total, spread, puck line, points", "line"),
    _role("game_id"),
    _role("game", "match, matchup, event, event name, event match, fixture, teams, opponent, opp"),
    _role("home", "home team"),
    _role("away", "away team, visitor"),
    _role("league", "leagues, sport, sports, competition, sport league"),
    _role("book", "bookmaker, sportsbook, bookie, site"),
    _role("ticket", "bet id, ticket, ticket id, ticket number, bet number, bet no, slip id, wager id"),
    # The `note` column of `salad bets list`.
    _role("listing_note"),
    _role(IGNORE, "id, clv, ev, closing line, time settled, time settled iso"),
]

_LISTING_COLUMNS = {name: name for name in ("game_id", "market", "side", "decimal", "stake")} | {
    "line": "home_team_line",
    "price": "american",
    "clv": IGNORE,
}
LAYOUTS = [
    # `salad bets list`, with and without notes.
    Layout(_LISTING_COLUMNS | {"note": "listing_note"}),
    Layout(_LISTING_COLUMNS),
    # Pikkit.
    Layout({"time_placed_iso": "placed", "odds": "decimal"}),
]

SCHEMA = Schema(
    ROLES,
    required={
        "price": (*PRICE_ROLES, "line"),  # some bettors call the price the line
        "stake": ("stake", "units"),
        "date": ("date", "start", "placed", "game_id"),
    },
    hint="Name it with --column, as in --column 'HEADER=price'. A header needs a date, a price and a stake",
    layouts=LAYOUTS,
    allows_overlong_rows=True,
)
