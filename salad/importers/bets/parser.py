"""Parses a bet's text as a selection, and matches it to exactly one game and at most one player."""

from datetime import date, datetime, timedelta
from itertools import chain
from typing import NamedTuple

from salad.data.tables import Tables
from salad.importers.bets.bet import OTHER_MARKET, Bet, BetParseError, is_same_price
from salad.importers.bets.grammar import GOAL_WORDS, BetParts, BetTerms, Grammar, reject_unknown_tokens
from salad.importers.bets.vocabulary import build_phrase_table
from salad.markets.kinds import create_markets
from salad.markets.kinds.games import TeamTotal
from salad.markets.kinds.players import PlayerMarket
from salad.tabular.matching import Game, PlayerMatcher
from salad.tabular.tokenizer import Token, Tokenizer

MAX_BET_LENGTH = 300  # characters
_MIN_GAME_DURATION = timedelta(hours=2, minutes=15)
MAX_GAME_DURATION = timedelta(hours=4)
_MATCHUP_LOOKAHEAD_DAYS = 7
_TEAM_LOOKAHEAD_DAYS = 2
_MAX_LISTED_NAMES = 5


class BetText(NamedTuple):
    """The words of one bet, which a sheet may spread over several cells."""

    words: tuple[str, ...]
    game: tuple[str, ...] = ()
    """Cells whose teams only identify the game."""
    line: tuple[str, ...] = ()
    """Cells from a line column."""


class GameHint(NamedTuple):
    """The dates and ids that identify a bet's game."""

    day: date
    game_id: int | None = None
    placed: datetime | None = None
    """The timezone-aware time at which the bet was placed."""
    is_placement_date: bool = False
    """Whether `day` is only the day on which the bet was placed, so that the game may be later."""
    may_be_previous_day: bool = False
    """Whether the time is early morning in an unknown zone, so that the game may be on the previous date."""


class ParsedBet(NamedTuple):
    """A bet's selection, with the flags and prices in its text."""

    game: Game
    market: str
    line: float | None
    side: str
    player_id: int | None
    label: str
    may_be_long_shot: bool
    """False for a pre-game bet on one of a game's main lines."""
    live: bool
    free: bool
    prices: list[float]
    """Any prices among the words, as they were written."""

    def build_bet(self, text: str, price: float, stake: float, book: str) -> Bet:
        """Return a bet on this selection, or raise `BetParseError` if `prices` contradicts `price`."""
        for number in self.prices:
            if not is_same_price(number, price):
                raise BetParseError(f"its {number:g} is neither a line nor its price")
        return Bet(
            date=self.game.date,
            game_id=self.game.game_id,
            bet=self.label,
            market=self.market,
            line=self.line,
            side=self.side,
            player_id=self.player_id,
            price=price,
            stake=stake,
            book=book,
            live=self.live,
            free=self.free,
            written=text,
        )


class _Candidate(NamedTuple):
    """A game, and optionally a player, that match a bet's terms."""

    game: Game
    player_id: int | None


class BetParser:
    """Parses bets against one snapshot of the tables."""

    def __init__(self, tables: Tables) -> None:
        self.markets = create_markets()
        self._players = PlayerMatcher(tables)
        self.games = self._players.games
        self._tokenizer = Tokenizer(build_phrase_table(self.markets), self.games.franchises, tables.players)
        self._grammar = Grammar(self.markets)
        self._names = tables.players["name"].to_dict()
        self._goalies = set(tables.players.index[tables.players["position"] == "G"])

    def tokenize(self, text: str) -> list[Token]:
        """Return the tokens of one cell."""
        # Commas are dropped, but "to score, 2+ shots" is two bets and "to score 2+ shots" is one.
        return self._tokenizer.tokenize(text.lower().replace("score,", "score;"))

    def parse(self, text: BetText, hint: GameHint) -> ParsedBet:
        """Return the selection that accounts for every token of `text`, or raise `BetParseError`."""
        parts = self._collect_parts(text)
        terms = self._grammar.resolve_terms(parts, line_is_signed=bool(text.line))
        game, player_id = self._select_candidate(self._find_candidates(terms, hint), terms, hint)
        name, side, line = self._resolve_selection(terms, game)
        names = {"home": game.home, "away": game.away, "player": self._names.get(player_id, "")}
        market = self.markets[name]
        is_live = "live" in parts.flags or (hint.placed is not None and game.has_started(hint.placed))
        return ParsedBet(
            game=game,
            market=name,
            line=line,
            side=side,
            player_id=player_id,
            label=market.label(side, line or 0, names),
            may_be_long_shot=is_live or market.is_player_prop or line not in (None, *market.usual_lines),
            live=is_live,
            free="free" in parts.flags,
            prices=parts.prices,
        )

    def try_parse(self, text: BetText, hint: GameHint) -> ParsedBet | None:
        """Return the result of `parse`, or None if it raises `BetParseError`."""
        try:
            return self.parse(text, hint)
        except BetParseError:
            return None

    def _collect_parts(self, text: BetText) -> BetParts:
        cells = [*text.words, *text.line, *text.game]
        if max(map(len, cells), default=0) > MAX_BET_LENGTH:
            raise BetParseError(f"it is over {MAX_BET_LENGTH} characters long")
        tokens = _orient_handicap(list(map(self.tokenize, cells)), len(text.words))
        all_tokens = list(chain.from_iterable(tokens))
        reject_unknown_tokens(all_tokens)
        if not any(token.kind == "player" for token in all_tokens):
            self._retag_keyword_as_player(tokens, all_tokens)
        parts = BetParts()
        for index, cell_tokens in enumerate(tokens):
            parts.add_tokens(cell_tokens, is_game_column=index >= len(cells) - len(text.game))
        return parts

    def _retag_keyword_as_player(self, cells: list[list[Token]], all_tokens: list[Token]) -> None:
        """In a player prop, retag the first keyword that is also a surname, such as Point or Nash, as a player."""
        counts = [token for token in all_tokens if token.kind == "market" and self._is_player_market(token)]
        for number, tokens in enumerate(cells if counts else ()):
            for index, token in enumerate(tokens):
                players = self._tokenizer.find_players(token.text)
                has_another_count = len(counts) > (token in counts)
                may_be_a_team_total = token.kind == "team" and all(
                    count.text in GOAL_WORDS for count in counts
                )
                if players and has_another_count and not may_be_a_team_total:
                    cells[number] = [
                        *tokens[:index],
                        Token("player", players, token.text),
                        *tokens[index + 1 :],
                    ]
                    return

    def _is_player_market(self, market: Token) -> bool:
        return all(self.markets[name].is_player_prop for name in market.value)

    def _find_candidates(self, terms: BetTerms, hint: GameHint) -> list[_Candidate]:
        """Return each game, in date order, that has the teams of `terms` and one of its players."""
        if hint.game_id is not None:
            games = [self.games.games_by_id[hint.game_id]]
        elif terms.teams or terms.players:
            games = self.games.find_games(*_get_date_range(terms, hint), min(terms.teams, default=None))
        else:
            raise BetParseError("it names no team, game or player")
        games = [game for game in games if terms.teams.issubset(game.teams)]
        if hint.is_placement_date:  # the same teams may meet again within days, in the other city
            games = [game for game in games if game.teams[1] not in terms.hosts]
            if hint.placed:
                games = [game for game in games if hint.placed < game.start + MAX_GAME_DURATION]
        if not terms.players:
            return [_Candidate(game, None) for game in games]

        market = self.markets[terms.markets[0]]
        for_goalies = isinstance(market, PlayerMarket) and market.for_goalies
        players = [player for player in terms.players if (player in self._goalies) == for_goalies]
        if not players:
            raise BetParseError(f"that market is for {'goalies' if for_goalies else 'skaters'}")
        teams = {
            _Candidate(game, player): team
            for game in games
            for player in players
            if (team := self._players.find_team(player, game))
        }
        return [candidate for candidate, team in teams.items() if team == terms.team] or list(teams)

    def _select_candidate(self, candidates: list[_Candidate], terms: BetTerms, hint: GameHint) -> _Candidate:
        """Return the first of `candidates`. Raise `BetParseError` if there is none or the choice is ambiguous."""
        if not candidates:
            raise BetParseError(self._describe_missing_game(terms, hint))
        players = {candidate.player_id for candidate in candidates}
        if len(players) > 1:
            choices = sorted(f"{self._names[player]} (id {player})" for player in players)
            raise BetParseError(f"it could be on {' or '.join(choices[:_MAX_LISTED_NAMES])}")
        first = candidates[0].game
        if len(candidates) > 1:
            dates = f"the game of {first.date} or that of {candidates[1].game.date}"
            if hint.may_be_previous_day and first.date < hint.day:
                raise BetParseError(f"without --timezone, it could be on {dates}")
            if hint.placed and hint.placed > first.start + _MIN_GAME_DURATION:
                raise BetParseError(f"it could be on {dates}")
        return candidates[0]

    def _describe_missing_game(self, terms: BetTerms, hint: GameHint) -> str:
        subject = " against ".join(sorted(terms.teams))
        if terms.players:
            player = self._names[min(terms.players)] if len(terms.players) == 1 else "that player"
            subject = f"{player} ({subject})" if subject else player
        if hint.game_id is not None:
            return f"game {hint.game_id} does not have {subject}"
        return f"{subject} has no game {'soon after' if hint.is_placement_date else 'on'} {hint.day}"

    def _resolve_selection(self, terms: BetTerms, game: Game) -> tuple[str, str, float | None]:
        """Return the market, side and line in a game, with a handicap as the home team's."""
        venue = terms.venue
        if terms.team and not terms.players:
            venue = "home" if terms.team == game.teams[0] else "away"
        if terms.venue and (venue != terms.venue or game.teams[1] in terms.hosts):
            raise BetParseError(f"it has home and away the wrong way round for {game.away} @ {game.home}")

        for name in terms.markets:
            market = self.markets[name]
            if isinstance(market, TeamTotal) and venue not in (None, market.team):
                continue
            side = terms.side or str(venue)
            if side == "away" and terms.line:
                return name, side, -terms.line
            return name, side, terms.line
        raise BetParseError("its team and its market disagree on home and away")


def _orient_handicap(cells: list[list[Token]], word_count: int) -> list[list[Token]]:
    """Rewrite an exchange's title such as `Spread: Oilers (-1.5)` for the other team, if another cell is that team.

    Only the first `word_count` of `cells` can name the team that is backed.
    """
    backed = {
        tokens[0].value for tokens in cells[:word_count] if [token.kind for token in tokens] == ["team"]
    }

    def orient_cell(tokens: list[Token]) -> list[Token]:
        if [token.kind for token in tokens] != ["market", "team", "number"] or backed <= {tokens[1].value}:
            return tokens
        market, opponent, line = tokens
        return [market, Token("versus", None, "vs"), opponent, line._replace(value=-line.value)]

    return list(map(orient_cell, cells))


def _get_date_range(terms: BetTerms, hint: GameHint) -> tuple[date, date]:
    """Return the first and the last of the league's dates on which a bet's game could be."""
    days_before = 1 if hint.may_be_previous_day or (hint.is_placement_date and hint.placed) else 0
    days_after = 0
    if hint.is_placement_date:
        days_after = _MATCHUP_LOOKAHEAD_DAYS if len(terms.teams) == 2 else _TEAM_LOOKAHEAD_DAYS
    return hint.day - timedelta(days_before), hint.day + timedelta(days_after)


def build_unparsed_bet(text: str, hint: GameHint, price: float | None, stake: float, book: str) -> Bet:
    """Return a bet without a selection, which only the user or its sheet can settle."""
    return Bet(
        date=hint.day,
        game_id=hint.game_id,
        bet=text,
        market=OTHER_MARKET,
        line=None,
        side=None,
        player_id=None,
        price=price,
        stake=stake,
        book=book,
        written=text,
    )
