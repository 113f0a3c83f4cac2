"""Splits text into known phrases, teams, players and numbers. No word is dropped."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import pandas as pd

from salad.hockey.calendar import FIRST_SEASON
from salad.hockey.player_names import PlayerIndex, normalize_surname
from salad.hockey.teams import get_team_spellings
from salad.utils.text import tokenize_name

_MAX_NAME_WORDS = 4
_ASCII_EQUIVALENTS = str.maketrans(
    {"\u00bd": ".5", "\u2212": "-", "\u2013": "-", "\u2014": "-", "\u2019": None, "'": None, "\u00f8": "o"}
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_LEXEME = re.compile(
    r"""
      [0-9]+(?:\.[0-9]+)?u\b                    # a stake in units, which is not an under
    | [+-]\ [0-9]+(?:[.,][0-9]+)?(?![0-9.+]|\ ?(?:way|min|or\ ))   # a sign that is detached from its number
    | [+-]?(?:[0-9]+(?:[.,][0-9]+)?|(?<![a-z])\.[0-9]+)(?:\+(?![0-9]))?
    | [^\W0-9_]+
    | (?<![a-z0-9])- | -(?![a-z])               # a dash, but not a hyphen
    | [^\w\s,.:()\[\]"-]
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"([+-]?) ?([0-9]{0,6}(?:[.,][0-9]+)?)(\+?)")
_PLAYER_ID = re.compile(r"[0-9]{7,10}")
_BIRTH_YEAR_OR_POSITION = re.compile(r"[0-9]{4}|[cdfglr]|[lr]w")
_TEAM_SEPARATORS = ("@", "at", "v", "vs", "/")


class Token(NamedTuple):
    """One phrase of a text. The tokenizer's own kinds are `team`, `player`, `number` and `unknown`."""

    kind: str
    value: Any
    """A franchise code, a frozenset of player ids, a float, or the value that the phrase table gives."""
    text: str


def split_lexemes(text: str) -> list[str]:
    """Split `text` into lower-case words, numbers and symbols. Only spaces and plain punctuation are dropped."""
    if not text.isascii() or "'" in text:
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.translate(_ASCII_EQUIVALENTS)))
    return _LEXEME.findall(text.lower())


def build_phrase_key(phrase: str) -> str:
    """Return the lookup key of `phrase`, which is the same for "money line" and "moneyline"."""
    return "".join(split_lexemes(phrase))


class Tokenizer:
    """A longest-match tokenizer. A player's name takes precedence over a phrase inside it.

    `phrases` maps each `build_phrase_key` to its token, and its "at least" is also emitted before a count such as
    `3+`. Teams are recognized if `teams` is given, which maps the workspace's codes to franchises, and players if
    `players` is given, which is the table for a `PlayerIndex`.
    """

    def __init__(
        self,
        phrases: Mapping[str, Token],
        teams: Mapping[str, str] | None = None,
        players: pd.DataFrame | None = None,
    ) -> None:
        franchises = (
            {}
            if teams is None
            else get_team_spellings(FIRST_SEASON) | {code.lower(): teams[code] for code in teams}
        )
        self._teams = {key: Token("team", team, key) for key, team in franchises.items()}
        self._phrases = self._teams | dict(phrases)
        self._prefixes = {key[:length] for key in self._phrases for length in range(1, len(key) + 1)}
        names = [] if players is None else players["name"].tolist()
        self._name_words = {normalize_surname(word) for name in names for word in tokenize_name(name)}
        self._player_index = None if players is None else PlayerIndex(players)
        self.tokenize = cache(self._tokenize)
        """Return the tokens of a text. Consecutive unknown words form one `unknown` token."""
        self.find_players = cache(self._find_players)
        """Return the ids of the players that a lower-case name can refer to."""

    def _tokenize(self, text: str) -> list[Token]:
        lexemes = split_lexemes(text)
        tokens: list[Token] = []
        start = 0
        while start < len(lexemes):
            token, end = self._match_phrase(lexemes, start)
            if token is None or (end == start + 1 and self._is_name_word(lexemes, end)):
                token, end = self._match_player(lexemes, start, min_words=2 if token else 1) or (token, end)
            if token:
                tokens.append(token)
            else:
                self._append_literal(tokens, lexemes[start])
            start = end
        return tokens

    def _match_phrase(self, lexemes: Sequence[str], start: int) -> tuple[Token | None, int]:
        """Return the longest phrase or team at index `start`, if any, and the index after it."""
        longest = ""
        end = start + 1
        key = ""
        for index in range(start, len(lexemes)):
            if key and lexemes[index] == "-":  # as in "Match Odds - Regular Time"
                continue
            key += lexemes[index]
            if key not in self._prefixes:
                break
            if key in self._phrases:
                longest = key
                end = index + 1
        token = self._phrases.get(longest)
        if token and token.kind != "team" and longest in self._teams:  # WIN is also Winnipeg
            is_first_of_several = start == 0 and end < len(lexemes)
            if is_first_of_several or (start > 0 and lexemes[start - 1] in _TEAM_SEPARATORS):
                return self._teams[longest], end
        return token, end

    def _is_name_word(self, lexemes: Sequence[str], index: int) -> bool:
        return index < len(lexemes) and normalize_surname(lexemes[index]) in self._name_words

    def _match_player(self, lexemes: Sequence[str], start: int, min_words: int) -> tuple[Token, int] | None:
        """Return the longest player name at index `start`, and the index after it."""
        if not self._name_words or not (lexemes[start].isalpha() or _PLAYER_ID.fullmatch(lexemes[start])):
            return None
        for end in range(min(start + _MAX_NAME_WORDS, len(lexemes)), start + min_words - 1, -1):
            last = lexemes[end - 1]
            can_end_name = (
                last not in self._phrases if len(last) == 1 else self._is_name_word(lexemes, end - 1)
            )
            name = " ".join(lexemes[start:end])
            if (end > start + 1 and not can_end_name) or not self.find_players(name):
                continue
            if end < len(lexemes) and _BIRTH_YEAR_OR_POSITION.fullmatch(lexemes[end]):
                tagged_name = f"{name} ({lexemes[end]})"
                if self.find_players(tagged_name):
                    return Token("player", self.find_players(tagged_name), tagged_name), end + 1
            return Token("player", self.find_players(name), name), end
        return None

    def _find_players(self, name: str) -> frozenset[int]:
        # The index ignores symbols and other alphabets, which must not be absorbed into a name.
        if self._player_index is None or not re.fullmatch(r"[a-z0-9 ]+( \(\w+\))?", name):
            return frozenset()
        return frozenset(self._player_index.find_candidates(name))

    def _append_literal(self, tokens: list[Token], lexeme: str) -> None:
        """Append a `number` or an `unknown` token for `lexeme`."""
        number = _NUMBER.fullmatch(lexeme)
        if number and number[2] and not (number[1] and number[3]):
            sign, digits, plus = number.groups()
            if plus:
                tokens.append(self._phrases.get("atleast", Token("unknown", None, ""))._replace(text=plus))
            tokens.append(Token("number", float(sign + digits.replace(",", ".")), lexeme))
        elif tokens and tokens[-1].kind == "unknown":
            tokens[-1] = Token("unknown", None, f"{tokens[-1].text} {lexeme}")
        else:
            tokens.append(Token("unknown", None, lexeme))
