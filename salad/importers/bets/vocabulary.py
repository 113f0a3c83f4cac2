"""The phrases that a bet's text may contain, besides names and numbers. Markets and sides come from the registry."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from salad.importers.phrases import OTHER_LEAGUES, PARTIAL_GAME, WITH_OVERTIME
from salad.markets.market import BaseMarket
from salad.tabular.tokenizer import Token, build_phrase_key


class Bound(NamedTuple):
    """A comparison with an integer count, such as "3 or more", which implies a side and a line."""

    side: str
    includes_count: bool
    follows_count: bool


PARLAY = "a parlay"
OTHER_LEAGUE = "a bet on another league"
OVERTIME = "a bet on overtime"

# Each entry is a kind of token, its value, and its phrases with commas between them.
_PHRASES: list[tuple[str, Any, str]] = [
    ("at", None, "@, at"),
    ("versus", None, "/, v, vs, versus, against, to beat"),
    ("dash", None, "-, ;"),
    ("side", "over", "o, ov, higher, >"),
    ("side", "under", "u, un, lower, <"),
    ("side", "draw", "tie, x"),
    ("bound", Bound("over", includes_count=True, follows_count=False), "at least"),
    ("bound", Bound("over", includes_count=True, follows_count=True), "or more, plus"),
    ("bound", Bound("over", includes_count=False, follows_count=False), "more than"),
    ("bound", Bound("under", includes_count=True, follows_count=False), "at most"),
    ("bound", Bound("under", includes_count=True, follows_count=True), "or fewer, or less"),
    ("bound", Bound("under", includes_count=False, follows_count=False), "fewer than, less than"),
    ("margin", None, "by, win by, wins by, to win by, winning margin"),
    ("answer", True, "yes"),
    ("answer", False, "no, not"),
    (
        "no_draw",
        None,
        f"""{WITH_OVERTIME}, 2 way, two way, inc ot/so, incl ot/so, inc ot and so, incl ot and so,
        incl overtime and penalties, incl overtime and shootout,
        including overtime and shootout, including overtime and shootouts, including overtime and penalties,
        including overtime and penalty shootout""",
    ),
    ("of_a_player", None, "player, player prop, player props, by the player, goalie, skater"),
    ("live", None, "live, live bet, live betting, in play, in game, in running"),
    ("free", None, "free bet, bonus bet, free play"),
    (
        "filler",
        None,
        """a, an, the, record, to record, to have, to get, to make, to cover, line, lines, game, full game, match,
        main, standard, straight, straight bet, single, singles, sides, prop, props, team prop, game prop, custom,
        alt, alternate, alternative, milestones, betting, pre game, pre match, boost, boosted, odds boost,
        profit boost, buy, nhl, hockey, ice hockey""",
    ),
    # An unsupported phrase is rejected like an unknown word, but with a specific reason, and is also detected in
    # unknown columns.
    (
        "unsupported",
        PARLAY,
        """|, +, &, parlay, parlays, parlayed, sgp, sgpx, leg, legs, multi, multiple, acca, accumulator, combo,
        treble, teaser, round robin, bet builder""",
    ),
    (
        "unsupported",
        "a bet on part of a game",
        f"""{PARTIAL_GAME}, period, periods, 1st, 2nd, 3rd, q1, q2, q3, q4, first half, second half, first period,
        second period, third period, first 5, first 10""",
    ),
    ("unsupported", OVERTIME, "ot, overtime, shootout"),
    (
        "unsupported",
        "a bet on more than one game",
        "future, futures, outright, series, to advance, grand salami",
    ),
    (
        "unsupported",
        "a kind of bet that Salad does not settle",
        """other, lay, sell, draw no bet, dnb, double chance, each way, first goal, last goal, first scorer,
        power play points, ppp, correct score, both teams to score, btts, preseason""",
    ),
    (
        "unsupported",
        "a bet that did not run its course",
        "void, voided, cancelled, refunded, cash out, cashed out",
    ),
    ("unsupported", OTHER_LEAGUE, OTHER_LEAGUES),
]
_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six")


def build_phrase_table(markets: Mapping[str, BaseMarket]) -> dict[str, Token]:
    """Return the token of each known phrase, by its `build_phrase_key`."""
    markets_by_spelling = defaultdict(set)
    for name, market in markets.items():
        for spelling in (name.replace("_", " "), *market.spellings):
            markets_by_spelling[spelling].add(name)
    markets_by_spelling.pop("total goals", None)  # read as two words, it fits a player's goals as well
    tokens = [Token("market", frozenset(names), text) for text, names in markets_by_spelling.items()]
    tokens += [Token("side", side, side) for market in markets.values() for side in market.sides]
    for count, word in enumerate(_NUMBER_WORDS, start=1):
        tokens.append(Token("number", float(count), word))
    for kind, value, phrases in _PHRASES:
        tokens += [Token(kind, value, " ".join(phrase.split())) for phrase in phrases.split(",")]

    by_key = {build_phrase_key(token.text): token for token in tokens}
    # These would be misleading as the spellings of a column of odds, so no market has them.
    synonyms = {"win": "to win", "o/u": "o u", "over/under": "over under", "under/over": "over under"}
    return by_key | {word: by_key[build_phrase_key(spelling)] for word, spelling in synonyms.items()}
