"""The words of odds files, and the parser that turns a header or a cell into `Terms`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import tzinfo
from functools import cache

from salad.importers.phrases import OTHER_LEAGUES, PARTIAL_GAME, WITH_OVERTIME
from salad.markets.market import BaseMarket
from salad.tabular.datetimes import find_timezone
from salad.tabular.tokenizer import Token, Tokenizer, build_phrase_key
from salad.utils.text import normalize_name


def _join_keys(phrases: str) -> str:
    return " ".join(map(build_phrase_key, phrases.split(",")))


# Each table maps a value to its phrases, which are written without spaces.
TEAM_SIDES = {
    "home": "home host h",
    "away": "away visitors visitor visiting vis road guest a v",
    "draw": "draw tie x d",
}
DIRECTIONS = {"over": "over o", "under": "under u"}
_TIMINGS = {
    "open": "open opening opener",
    "close": "close closing",
    "pregame": "pregame morning midday afternoon evening",
}
_TAGS = {
    "price": "odds odd prices price american decimal dec fractional cents",
    "juice": "juice vig",  # the price of a handicap or a total, never of a moneyline
    "line": "lines line threshold",
    "point": "point points",  # a line for The Odds API, but a score for OddsPortal
    "score": "score goals pts",
    "team": "team teams club",
    "opponent": "opponent opp",
    "player": "player players skater athlete",
    "goalie": "goalie goalies goaltender goalkeeper starter",
    # People who are named beside a game but are not bet on.
    "personnel": """coach referee referees ref official officials linesman star stars injury injuries injured ir
        dtd out scratch scratches scratched questionable doubtful absent missing inactive inactives""",
    "name": "name fullname abbrev abbr abbreviation code tricode description participant",
    "id": "id",
    "outcome": "outcome selection side runner label direction homeaway",
    "book": "bookmakers bookmaker sportsbook bookie book provider",
    "source": "source",
    "timing": "timing",
    "market": "markets market prop props stat statistic",
    "bet": "bet betting wager",
    "type": "type category kind",
    "game": "game match matchup event fixture",
    "season": "season regularseason regular playoff playoffs postseason preseason r p rs po",
    "date": "date day",
    "time": "time datetime",
    "start": "commence start starts kickoff faceoff puckdrop scheduled",
    "updated": """updated update snapshot taken fetched fetch scraped scrape timestamp ts quoted quote captured
        capture retrieved collected recorded seen asof downloaded download pulled pull received observed logged
        modified""",
    "first": "first",
    "ordinal": "1st 2nd 3rd second third",
    "period": "period periods segment scope half quarter",
    "partial_game": f"""{_join_keys(PARTIAL_GAME)} period1 period2 period3 1stper 2ndper 3rdper regulartime dnb
        drawnobet powerplay shorthanded evenstrength""",
    "with_overtime": f"{_join_keys(WITH_OVERTIME)} fullgame wholegame",
    "full_time": "ft fulltime",  # 60 minutes at some books, and the whole game at others
    "overtime": "ot so overtime shootout",
    "result": "result final actual decided decision ended finish status",
    "live": "live inplay ingame inprogress inrunning",
    "special": "lay boost boosted promo parlay suspended",
    "other_league": _join_keys(OTHER_LEAGUES),
    "extreme": "min max minimum maximum low high lowest highest worst",
    "estimate": """prob probability implied pct percent fair novig model pred predicted projected projection edge
        ev""",
}
_FILLERS = """latest current at of the is key title win us local nhl hockey icehockey alternate alt main standard
    straight single back prematch value -"""
_BOOKS = """
    pinnacle pinny draftkings dk fanduel fd mgm betmgm caesars czr williamhill williamhillus bovada bodog
    betonline betonlineag betrivers betus betfair betfairexchange betway betvictor betathome bet365 b365 espnbet espn
    pointsbet pointsbetus ballybet hardrock hardrockbet mybookie mybookieag lowvig fanatics barstool wynn westgate
    circa southpoint sugarhouse twinspires fliff heritage 5dimes intertops youwager thescore proline playnow
    sportsinteraction bwin tipico interwetten ladbrokes coral paddypower skybet boylesports 888sport sport888 smarkets
    marathon leovegas mrgreen veikkaus winamax tipsport fortuna neds tab underdog prizepicks kalshi polymarket
    livescorebet prophetx robinhood sporttrade sbr oddsportal vegas consensus average avg median best
"""
# These spell markets, but are also common in free text.
_COMMON_MARKET_WORDS = (
    "goal goals point points pts shot shots save saves assist assists money puck winner wins towin reg"
)
_UNLISTED_BOOK = re.compile(
    r"(?!bet(ter|ween|tors?|size|amount)$|book(ed|ings?|s|count)$|(no|my|best)bet$)"
    r"(.+bet|bet.{2,}|.+book|book.+)"
)
_LETTERED_BOOK = re.compile(r"(?i)(?<![a-z])(book)[ _-]([a-z\d])(?=[ _-]\w)")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[^\W_])(?=[A-Z][a-z])")
_CITY_ZONE = re.compile(r"[A-Z][a-z]+/[A-Z][A-Za-z_]+")
_AT_LEAST = re.compile(r"(?<![\d.])(\d\d?)(?:\+| or more)")
_AT_LEAST_ONE = re.compile(r"anytime|scorer|toscore|^(atgs?|ags)$")
_LINE = re.compile(r"[+-]? ?\d\d?([.,]50?|\.0)")
_SHORT_COMPOUND_PARTS = ("ml", "pl", "ou", "id")
_NUMBERED_SIDES = {"1": "home", "2": "away"}  # as in OddsPortal's `team_1`
_MAX_COMPOUND_LENGTH = 30
_MAX_TEXT_LENGTH = 400
_SINGLE_VALUED = ("side", "direction", "market", "line", "timing", "book", "zone")


@dataclass(frozen=True)
class Terms:
    """What a header or a cell states. A field that it does not state is empty."""

    side: str = ""
    """`home`, `away` or `draw`."""
    direction: str = ""
    """`over` or `under`."""
    market: str = ""
    line: float | None = None
    timing: str = ""
    book: str = ""
    zone: tzinfo | None = None
    unknown: tuple[str, ...] = ()
    """The words that are not in the vocabulary, or that contradict the others."""
    tags: frozenset[str] = frozenset()
    """The keys of `_TAGS`, the `side` and the `direction`, and `market_name`, `line_value`, `timing_name`,
    `book_name` and `unknown` for the other fields. Fillers and time zones have no tag."""
    needs_team: bool = False
    """Whether `market` is on one team, as in "team total", and `side` is empty."""
    mentions_market: bool = False
    """Whether some word is unambiguously a market's name."""
    is_numbered: bool = False
    """Whether `side` is written as 1 or 2."""

    def has_any(self, tags: str) -> bool:
        """Return whether any of the space-separated `tags` is present."""
        return not self.tags.isdisjoint(tags.split())

    def has_only(self, tags: str) -> bool:
        """Return whether no tag is present besides the space-separated `tags`."""
        return self.tags.issubset(tags.split())


class Vocabulary:
    """Parses text with the phrases of this module, the spellings of `markets`, and the book name `source`."""

    def __init__(self, markets: Mapping[str, BaseMarket], source: str | None = None) -> None:
        self.markets = markets
        tables = {
            "book": {book: book for book in _BOOKS.split()}
            | ({source: normalize_name(source)} if source else {}),
            "tag": _TAGS,
            "filler": {"": _FILLERS},
            "side": TEAM_SIDES,
            "direction": DIRECTIONS,
            "timing": _TIMINGS,
        }
        self._phrases = {
            phrase: Token(kind, value, phrase)
            for kind, table in tables.items()
            for value, phrases in table.items()
            for phrase in phrases.split()
        }
        for spelling, names in _index_spellings(markets).items():
            if spelling not in ("team", "teams", "point"):  # in a header these keep their plain meanings
                self._phrases[spelling] = Token("market", names, spelling)
        self._tokenizer = Tokenizer(self._phrases)
        self.parse = cache(self._parse)
        """Return the `Terms` of a header or a cell."""

    def is_book(self, text: str) -> bool:
        """Return whether a cell is exactly the name of a book."""
        terms = self.parse(text)
        return terms.has_only("book_name book") and terms.book not in (
            "",
            "vegas",
        )  # in a cell, Vegas is a team

    def parse_timing(self, text: str) -> str:
        """Return the timing that a cell names, or the cell in lower case if it states anything else."""
        terms = self.parse(text)
        return terms.timing if terms.timing and terms.has_only("timing_name price line") else text.lower()

    def merge_markets(self, names: list[str]) -> list[str]:
        """Deduplicate `names`, and drop a generic market beside a specific one, as "total" is in "total shots"."""
        names = list(dict.fromkeys(names))
        if any(self.markets[name].is_player_prop or self.markets[name].team for name in names):
            names = [name for name in names if name != "total"]
        return [name for name in names if name != "moneyline" or "three_way" not in names]

    def _parse(self, text: str) -> Terms:
        values: dict[str, list] = defaultdict(list)
        market_phrases = []
        for token in self._tokenize(text):
            if token.kind == "market":
                market_phrases.append(token.text)
            if token.value not in values[token.kind]:
                values[token.kind].append(token.value)

        # A lone whole number is a line, as in `over_6`, or a side, as in `team_1`.
        number = values["unknown"][0] if len(values["unknown"]) == 1 else ""
        is_numbered = number in _NUMBERED_SIDES and not values["side"] and not values["direction"]
        if is_numbered:
            values["side"].append(_NUMBERED_SIDES[values["unknown"].pop()])
        elif values["direction"] and re.fullmatch("[0-9]{1,2}", number):
            values["line"].append(float(values["unknown"].pop()))
        if not values["line"] and any(map(_AT_LEAST_ONE.search, market_phrases)):
            values["line"] = [0.5]
            values["direction"] = values["direction"] or ["over"]

        # Both team totals have the same spellings, and the side selects one.
        team = values["side"][0] if values["side"] else "home"
        names = [
            [name for name in group if self.markets[name].team == team] or group for group in values["market"]
        ]
        markets = values["market"] = self.merge_markets([name for group in names for name in group])
        values["unknown"] += [str(value) for field in _SINGLE_VALUED for value in values[field][1:]]
        field_tags = {
            "market_name": "market",
            "line_value": "line",
            "timing_name": "timing",
            "book_name": "book",
        }
        tags = {tag for tag, field in (field_tags | {"unknown": "unknown"}).items() if values[field]}
        is_common = set(market_phrases) <= set(_COMMON_MARKET_WORDS.split())
        return Terms(
            **{field: values[field][0] for field in _SINGLE_VALUED if values[field]},
            unknown=tuple(values["unknown"]),
            tags=frozenset((*tags, *values["tag"], *values["side"][:1], *values["direction"][:1])),
            needs_team=bool(markets and not values["side"] and self.markets[markets[0]].team),
            mentions_market=bool(markets) and ("player" in values["tag"] or not is_common),
            is_numbered=is_numbered,
        )

    def _tokenize(self, text: str) -> Iterator[Token]:
        """Yield tokens whose kinds are `_SINGLE_VALUED`, `tag`, `filler` and `unknown`."""
        if len(text) > _MAX_TEXT_LENGTH:
            yield Token("unknown", "...", "")
        text = (
            unicodedata.normalize("NFKC", text[:_MAX_TEXT_LENGTH]).replace("%", " pct").replace("\u2212", "-")
        )
        for name in _CITY_ZONE.findall(text):
            if zone := find_timezone(name):
                yield Token("zone", zone, name)
                text = text.replace(name, " ")
        text = _AT_LEAST.sub(lambda match: f" over {int(match[1]) - 0.5} ", text)
        text = _LETTERED_BOOK.sub(r"\1\2", re.sub(r"(?<=\d)_(?=5(?!\d))", ".", text))
        for word in re.findall(r"[a-z0-9]+", text.lower()):
            # The tokenizer would split a name such as bet99 at its digits.
            if not word.isalpha() and _UNLISTED_BOOK.fullmatch(word) and not self._starts_with_book(word):
                yield Token("book", word, word)
                text = re.sub(word, " ", text, flags=re.IGNORECASE)

        words = re.sub(r"[^\w.,+-]|\+(?!\d)", " ", _CAMEL_CASE_BOUNDARY.sub(" ", text))
        for token in self._tokenizer.tokenize(words):
            if token.kind == "number":
                is_line = _LINE.fullmatch(token.text)
                yield (
                    token._replace(kind="line") if is_line else Token("unknown", token.text.strip("+- "), "")
                )
            elif token.kind == "unknown":
                for word in token.text.split():
                    yield from self._classify_unlisted(word)
            elif token.kind == "book" and token.value == token.text:  # keep the spaces of the name as written
                written = re.search(r"[\W_]*".join(token.text), text.lower())
                yield token._replace(value=re.sub(r"[\W_]+", " ", written[0]) if written else token.value)
            else:
                yield token

    def _starts_with_book(self, word: str) -> bool:
        return any(word.startswith(key) for key, token in self._phrases.items() if token.kind == "book")

    def _classify_unlisted(self, word: str) -> list[Token]:
        """Return the tokens of a word that is not a phrase: a compound, a time zone, a book or `unknown`."""
        if parts := self._split_compound(word):
            return [self._phrases.get(part, Token("unknown", part, part)) for part in parts]
        if zone := find_timezone(word):
            return [Token("zone", zone, word)]
        return [Token("book" if _UNLISTED_BOOK.fullmatch(word) else "unknown", word, word)]

    def _split_compound(self, word: str) -> list[str]:
        """Split a word such as `homeodds` or `bwinh` into phrases, or return an empty list."""
        for length in range(len(word) if len(word) <= _MAX_COMPOUND_LENGTH else 0, 1, -1):
            first = word[:length]
            rest = word[length:]
            if first not in _SHORT_COMPOUND_PARTS and (length < 3 or first not in self._phrases):
                continue
            if not rest:
                return [first]
            if rest in ("h", "a", "d") and first in self._phrases and self._phrases[first].kind == "book":
                return [first, rest]
            if others := self._split_compound(rest):
                return [first, *others]
        return []


def _index_spellings(markets: Mapping[str, BaseMarket]) -> dict[str, tuple[str, ...]]:
    """Map the key of each spelling, and of its plural, to the markets that have it."""
    names_by_key = defaultdict(list)
    for name, market in markets.items():
        for key in {
            build_phrase_key(re.sub(r"[^\w]", " ", spelling)) for spelling in (name, *market.spellings)
        }:
            names_by_key[key].append(name)
    plurals = {f"{key}s": names for key, names in names_by_key.items() if len(key) > 5}
    return {key: tuple(names) for key, names in (plurals | names_by_key).items()}
