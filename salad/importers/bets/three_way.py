"""Finds bets that look like moneylines, but that a sheet's other rows show to be legs of a three-way market."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta

from salad.data.odds.prices import PLAUSIBLE_TOTALS
from salad.importers.bets.bet import OTHER_MARKET, Bet, compute_placement_gap, convert_price_to_decimal
from salad.importers.bets.parser import BetParser

_MIN_TWO_WAY_SUM = 0.9  # both teams' implied probabilities sum to about 0.8 over 60 minutes
_MAX_LEG_GAP = timedelta(minutes=5)
_PAYOUT_TOLERANCE = 0.02  # relative
_AMBIGUOUS_LEG = "it may be a leg of a three-way bet, so it needs 'in 60' or 'incl OT'"


def resolve_three_way_legs(bets: Iterable[Bet], parser: BetParser) -> None:
    """Move the legs among `bets` to the three-way market in place, and make each possible leg an unparsed bet."""
    bets_by_game = defaultdict(list)
    for bet in bets:
        if bet.market in ("moneyline", "three_way") and not bet.live:
            bets_by_game[bet.game_id].append(bet)
    for game_bets in bets_by_game.values():
        for bet, is_certain in list(_find_legs(game_bets, parser)):
            if is_certain:
                game = parser.games.games_by_id[bet.game_id or 0]
                bet.market = "three_way"
                bet.bet = parser.markets[bet.market].label(str(bet.side), 0, game._asdict())
            else:
                bet.market = OTHER_MARKET
                bet.bet = bet.written
                bet.side = None
                bet.doubt = _AMBIGUOUS_LEG


def _find_legs(bets: list[Bet], parser: BetParser) -> Iterator[tuple[Bet, bool]]:
    """Yield each moneyline among one game's `bets` that may be a leg, and whether that is certain."""
    draws = [bet for bet in bets if bet.side == "draw"]
    for bet in bets:
        kinds = {token.kind for token in parser.tokenize(bet.written)}
        if bet.market != "moneyline" or "no_draw" in kinds:
            continue
        # A bet that names the moneyline may hedge a three-way one, so that one is no evidence against it.
        peers = [other for other in bets if other.market == "moneyline" or "market" not in kinds]
        opposites = [
            other
            for other in peers
            if other.side not in (bet.side, "draw") and _sum_implied(bet, other) < _MIN_TWO_WAY_SUM
        ]
        sums = [_sum_implied(bet, other, draw) for other in opposites for draw in draws]
        if any(_MIN_TWO_WAY_SUM <= total <= PLAUSIBLE_TOTALS[1] for total in sums):
            yield bet, True
        elif any(_are_linked(bet, other) for other in peers if other in opposites or other in draws):
            yield bet, False


def _sum_implied(*bets: Bet) -> float:
    return sum(1 / _get_decimal(bet) for bet in bets)


def _get_decimal(bet: Bet) -> float:
    return convert_price_to_decimal(bet.price or math.nan)


def _are_linked(first: Bet, second: Bet) -> bool:
    """Return whether two bets were placed together, or have different stakes that are sized for equal payouts."""
    gap = compute_placement_gap(first, second)
    payouts = [bet.stake * _get_decimal(bet) for bet in (first, second)]
    is_hedged = first.stake != second.stake and math.isclose(*payouts, rel_tol=_PAYOUT_TOLERANCE)
    return is_hedged or (gap is not None and gap <= _MAX_LEG_GAP)
