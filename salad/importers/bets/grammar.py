"""Resolves a bet's tokens to a market, side and line, without reference to the schedule.

Books write the parts in any order and often repeat them, so all parts must agree. Order matters only within a
matchup, such as `COL @ TOR`, and within a count, such as `3 or more`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from salad.importers.bets.bet import BetParseError
from salad.importers.bets.vocabulary import Bound
from salad.markets.kinds.games import TeamTotal
from salad.markets.kinds.players import PlayerMarket
from salad.markets.market import BaseMarket
from salad.tabular.loader import MAX_QUOTED_LENGTH
from salad.tabular.tokenizer import Token

_MIN_AMERICAN_PRICE = 100

_PADDING = Token("filler", None, "")
MAX_TEAM_TOTAL = 4.5
"""Above this line, "TOR over" is taken for the game's total. Up to it, the team's own goals may be meant."""
_MAX_UNSIGNED_HANDICAP = 3.5  # a higher number in a column of lines may be the game's total
_VENUES = frozenset(("home", "away"))
GOAL_WORDS = ("goal", "goals", "goals scored", "to score")
"""Without a player, these spellings of his market only say what is counted."""
_OPPOSITE = {"over": "under", "under": "over"}


@dataclass(slots=True)
class BetParts:
    """The tokens of one bet, grouped by kind and not yet validated against each other."""

    teams: set[str] = field(default_factory=set)
    """Every team that is named."""
    subjects: set[str] = field(default_factory=set)
    """The teams that are named outside a matchup, and not as an opponent."""
    hosts: set[str] = field(default_factory=set)
    """The teams that are written as playing at home."""
    subject_tokens: list[Token] = field(default_factory=list)
    """The tokens of the text in which a subject is named."""
    has_matchup_beside_subject: bool = False
    players: list[frozenset[int]] = field(default_factory=list)
    """For each name, the ids of the matching players."""
    markets: list[Token] = field(default_factory=list)
    sides: set[str] = field(default_factory=set)
    numbers: list[Token] = field(default_factory=list)
    """The numbers without a bound."""
    counts: list[tuple[Bound, float]] = field(default_factory=list)
    """The numbers that have a bound, such as "3 or more"."""
    prices: list[float] = field(default_factory=list)
    answers: list[bool] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    """The kinds of the remaining tokens, such as `live` and `margin`."""

    def add_tokens(self, tokens: Sequence[Token], is_game_column: bool = False) -> None:
        """Add the tokens of one cell, or raise `BetParseError`. With `is_game_column`, no team is a subject."""
        padded = [_PADDING, *tokens, _PADDING, _PADDING]
        matchup_indices = _find_matchup_indices(padded)
        for index, token in enumerate(tokens, start=1):
            match token.kind:
                case "team":
                    self.teams.add(token.value)
                    is_opponent = padded[index - 1].kind in ("at", "versus")
                    if not (is_game_column or is_opponent or index in matchup_indices):
                        self.subjects.add(token.value)
                        self.subject_tokens += tokens
                        self.has_matchup_beside_subject |= bool(matchup_indices)
                case "at" | "versus":
                    self._add_link(token, padded[index + 1])
                case "player":
                    self.players.append(token.value)
                case "market":
                    self._add_market(token, padded[index + 1 : index + 4])
                case "side":
                    self.sides.add(token.value)
                case "number":
                    self._add_number(padded[index - 1], token, padded[index + 1])
                case "bound":
                    count = padded[index - 1 if token.value.follows_count else index + 1]
                    if count.kind != "number":
                        raise BetParseError(f"'{token.text}' has no number")
                    self.counts.append((token.value, count.value))
                case "answer":
                    self.answers.append(token.value)
                case _:
                    self.flags.add(token.kind)

    def _add_link(self, link: Token, following: Token) -> None:
        """Add a token such as `@` or `vs`, which must precede a team or a price."""
        if following.kind == "team":
            if link.kind == "at":
                self.hosts.add(following.value)
        elif not (link.kind == "at" and following.kind == "number"):
            raise BetParseError(f"no team follows '{link.text}'")

    def _add_market(self, market: Token, following: Sequence[Token]) -> None:
        # In "to score 2+ points", the verb does not mean goals.
        kinds = [token.kind for token in following]
        is_before_a_count = sorted(kinds[:2]) == ["bound", "number"] and kinds[2:] == ["market"]
        if market.text == "to score" and is_before_a_count and not following[2].value & market.value:
            self.flags.add("of_a_player")
        else:
            self.markets.append(market)

    def _add_number(self, previous: Token, number: Token, following: Token) -> None:
        if previous.kind == "bound" and not previous.value.follows_count:
            return
        if following.kind == "bound" and following.value.follows_count:
            return
        is_a_line = abs(number.value) < _MIN_AMERICAN_PRICE and (number.value * 4).is_integer()
        if is_a_line and previous.kind != "at":
            self.numbers.append(number)
        else:
            self.prices.append(number.value)


def _convert_count_to_line(bound: Bound, count: float) -> float:
    """Return the line that is equivalent to a count: 2.5 for "3 or more", and 3.5 for "more than 3"."""
    if bound.side == "over":
        return math.ceil(count) - 0.5 if bound.includes_count else math.floor(count) + 0.5
    return math.floor(count) + 0.5 if bound.includes_count else math.ceil(count) - 0.5


def reject_unknown_tokens(tokens: Sequence[Token]) -> None:
    """Raise `BetParseError` for the first unsupported token, or else for the first unknown one."""
    rejected = [token for token in tokens if token.kind in ("unsupported", "unknown")]
    for token in rejected:
        if token.kind == "unsupported":
            raise BetParseError(f"it is {token.value}")
    if rejected:
        raise BetParseError(f"{rejected[0].text[:MAX_QUOTED_LENGTH]!r} is not a team, a player or a market")


def _find_matchup_indices(tokens: Sequence[Token]) -> set[int]:
    """Return the indices of the teams that form a matchup. A dash links teams only if no other token does."""
    if sum(token.kind == "team" for token in tokens) < 2:
        return set()
    for links in (("at", "versus"), ("dash",)):
        matchup_indices = set()
        for index, token in enumerate(tokens):
            if token.kind in links and token.text != "to beat":
                first = tokens[index - 1]
                second = tokens[index + 1]
                if first.kind == second.kind == "team" and first.value != second.value:
                    matchup_indices |= {index - 1, index + 1}
        if matchup_indices:
            return matchup_indices
    return set()


class BetTerms(NamedTuple):
    """A bet's market, side and line, before it is matched to a game."""

    markets: tuple[str, ...]
    """The market, or the home and the away market between which the team's venue decides."""
    side: str | None
    """The side, or None if it is the team."""
    line: float | None
    """The line. A handicap is that of the team that is backed."""
    team: str | None
    venue: str | None
    """Whether the bet's team is written as `home` or `away`."""
    teams: frozenset[str]
    hosts: frozenset[str]
    players: frozenset[int]
    """The ids of the candidate players. Empty for a game market."""


class Grammar:
    """Resolves `BetParts` to `BetTerms`, for one set of markets."""

    def __init__(self, markets: Mapping[str, BaseMarket]) -> None:
        self.markets = markets
        self._game_markets = [name for name, market in markets.items() if not market.is_player_prop]
        self._player_markets = frozenset(markets) - set(self._game_markets)
        self._team_totals = frozenset(name for name in markets if isinstance(markets[name], TeamTotal))
        # The first market of each shape is its default, such as the moneyline for a team without a line.
        self._defaults_by_shape: dict[tuple, str] = {}
        for name in self._game_markets:
            self._defaults_by_shape.setdefault(self._get_shape(name), name)

    def resolve_terms(self, parts: BetParts, line_is_signed: bool = False) -> BetTerms:
        """Return the terms that agree with all of `parts`, or raise `BetParseError`.

        With `line_is_signed`, as in a sheet's line column, an unsigned handicap is positive.
        """
        if len(parts.teams) > 2:
            raise BetParseError("it names more than two teams")
        players = frozenset.intersection(*parts.players) if parts.players else frozenset()
        if parts.players and not players:
            raise BetParseError("it names more than one player")
        venue = _get_single(parts.sides & _VENUES, "side")
        side = _get_single((parts.sides - _VENUES) | {bound.side for bound, _ in parts.counts}, "side")
        team = next(iter(parts.subjects)) if len(parts.subjects) == 1 else None

        line = _resolve_line(parts, side, line_is_signed)
        if "margin" in parts.flags:
            if side != "over" or line is None or players:
                raise BetParseError("a winning margin needs a team and a least number, as in 'TOR by 2+'")
            side = None
            line = -line
        if players:
            markets = self._resolve_player_market(parts)
            side, line = self._apply_implied_line(parts, markets[0], side, line)
        else:
            markets = self._resolve_game_markets(parts, side, line, names_a_team=bool(team or venue))
        side = _apply_answers(parts, side, line)
        self._validate_terms(parts, markets, side, line, names_a_team=bool(team or venue))
        return BetTerms(
            markets, side, line, team, venue, frozenset(parts.teams), frozenset(parts.hosts), players
        )

    def _get_shape(self, name: str) -> tuple[tuple[str, ...], bool]:
        market = self.markets[name]
        return market.sides[:2], market.has_line

    def _resolve_named_markets(self, tokens: list[Token]) -> frozenset[str]:
        """Return the markets that match all `tokens`. A default market is overridden by another of its shape.

        So "Total Shots" is the market on shots, and "Moneyline 3-way" is the three-way market.
        """
        named = {token.value for token in tokens}
        if len(named) > 1:
            specific = {names for names in named if names.isdisjoint(self._defaults_by_shape.values())}
            overridden = {
                self._defaults_by_shape.get(self._get_shape(name)) for names in specific for name in names
            }
            named = {names for names in named if names.isdisjoint(overridden)}
        markets = frozenset.intersection(*named) if named else frozenset()
        if named and not markets:
            raise BetParseError("it names more than one market")
        return markets

    def _resolve_player_market(self, parts: BetParts) -> tuple[str, ...]:
        markets = self._resolve_named_markets(parts.markets) & self._player_markets
        if len(markets) != 1:
            raise BetParseError("it does not say which of the player's counts it is on")
        return (next(iter(markets)),)

    def _apply_implied_line(
        self, parts: BetParts, name: str, side: str | None, line: float | None
    ) -> tuple[str | None, float | None]:
        """Fill in the side and line that a spelling such as "anytime goal" implies."""
        market = self.markets[name]
        if not isinstance(market, PlayerMarket):
            return side, line
        spellings = [token.text for token in parts.markets if token.text in market.at_least_one]
        if spellings and line in (None, 0.5):
            return side or "over", 0.5
        for spelling in spellings:
            may_have_a_line = spelling == "to score" or f"{spelling}s" == market.statistic
            if not may_have_a_line and not parts.counts:
                raise BetParseError(f"'{spelling}' takes no line")
        return side, line

    def _resolve_game_markets(
        self, parts: BetParts, side: str | None, line: float | None, names_a_team: bool
    ) -> tuple[str, ...]:
        """Return the market that a bet without a player names, or else the first that fits its side and line."""
        tokens = [token for token in parts.markets if token.text not in GOAL_WORDS]
        if "margin" in parts.flags:  # "to win the game by 2+" is no moneyline
            tokens = [token for token in tokens if token.text != "to win"]
        if "of_a_player" in parts.flags or any(token.value <= self._player_markets for token in tokens):
            raise BetParseError("it is on a player's count, but names no player")
        if line is None and len(tokens) < len(parts.markets):
            raise BetParseError("it is on goals, but has no line")

        markets = self._resolve_named_markets(tokens) or self._find_default_market(side, line)
        is_default_total = markets == {self._defaults_by_shape.get((("over", "under"), True))}
        if is_default_total and names_a_team and line is not None and _is_team_total(parts, line):
            markets = self._team_totals
        return tuple(sorted(markets))

    def _find_default_market(self, side: str | None, line: float | None) -> frozenset[str]:
        with_side = [name for name in self._game_markets if (side or "home") in self.markets[name].sides]
        with_line = [name for name in with_side if self.markets[name].has_line == (line is not None)]
        return frozenset((with_line or with_side)[:1])

    def _validate_terms(
        self,
        parts: BetParts,
        markets: tuple[str, ...],
        side: str | None,
        line: float | None,
        names_a_team: bool,
    ) -> None:
        """Raise `BetParseError` unless the market has this side and this line."""
        market = self.markets[markets[0]]
        title = "team total" if len(markets) > 1 else markets[0].replace("_", " ")
        is_on_a_team = side is None and market.is_between_teams and names_a_team
        if not (is_on_a_team or side in market.sides):
            raise BetParseError(f"it does not say which side of the {title} it is on")
        if (is_on_a_team or markets[0] in self._team_totals) and len(parts.subjects) > 1:
            raise BetParseError("it backs two teams")
        if len(markets) > 1 and not names_a_team:
            raise BetParseError("a team total needs one team, as in 'TOR team over 3.5'")
        if not market.accepts_line(math.nan if line is None else line):
            needs = "a line in whole or half numbers, of a likely size" if market.has_line else "no line"
            raise BetParseError(f"a {title} bet takes {needs}")
        if "no_draw" in parts.flags and "draw" in market.sides:
            raise BetParseError("it is both with and without overtime")


def _get_single(values: set, description: str) -> str | None:
    """Return the only element of `values`, or None if it is empty. Raise `BetParseError` if there are several."""
    if len(values) > 1:
        raise BetParseError(f"it has more than one {description}")
    return next(iter(values), None)


def _resolve_line(parts: BetParts, side: str | None, line_is_signed: bool) -> float | None:
    """Return the one line that the numbers give. Without a side such as `over`, it is a handicap."""
    lines = {_convert_count_to_line(bound, count) for bound, count in parts.counts}
    counts = {count for _, count in parts.counts}  # a column of lines may repeat the 3 of "3+"
    is_margin = "margin" in parts.flags
    for number in parts.numbers:
        is_after_a_dash = number.text.startswith("- ")
        line = abs(number.value) if side and (is_after_a_dash or is_margin) else number.value
        if line not in counts:
            lines.add(line)
    if len(lines) > 1:
        raise BetParseError("it has more than one line")
    has_implied_plus = line_is_signed and max(lines, default=0) <= _MAX_UNSIGNED_HANDICAP
    has_sign = has_implied_plus or any(number.text[0] in "+-" for number in parts.numbers)
    if lines and not (side or has_sign or is_margin):
        raise BetParseError("its number needs a sign, or over or under")
    return next(iter(lines), None)


def _apply_answers(parts: BetParts, side: str | None, line: float | None) -> str | None:
    """Return the side after any yes or no. A no turns "2+ goals" into under 1.5."""
    if all(parts.answers):
        return side
    is_negatable = side in _OPPOSITE and line is not None and line % 1 != 0
    if side is None or not is_negatable or len(parts.answers) > 1 or parts.sides & _OPPOSITE.keys():
        raise BetParseError("it is not clear what its 'no' denies")
    return _OPPOSITE[side]


def _is_team_total(parts: BetParts, line: float) -> bool:
    """Return whether an over or under that names one team is a team total rather than a game total."""
    spellings = {token.text for token in parts.markets}
    has_venue = not parts.sides.isdisjoint(_VENUES)
    if "to score" in spellings or (has_venue and line <= MAX_TEAM_TOTAL):
        return True
    if any(spelling.startswith(("game", "match")) for spelling in spellings):
        return False
    if parts.counts and spellings and spellings.issubset(GOAL_WORDS):
        return True
    if line > MAX_TEAM_TOTAL and not (has_venue or parts.has_matchup_beside_subject):
        return False
    names_market = any(token.kind == "market" for token in parts.subject_tokens)
    if line <= MAX_TEAM_TOTAL and parts.has_matchup_beside_subject:
        return True
    if line < MAX_TEAM_TOTAL and names_market:
        return True
    raise BetParseError(
        "it may be on the team's goals or the game's, so it needs 'team total' or 'game total'"
    )
