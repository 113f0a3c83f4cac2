"""Resolving a player's name, as a user or a feed spells it, to a `player_id`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import NamedTuple

import pandas as pd

from salad.utils.errors import InputError
from salad.utils.text import tokenize_name

# The spelling functions take lower-case tokens without accents, as `tokenize_name` returns them.
# Each line holds the forms of one given name. A short form may be on several lines, so Alex can stand for
# Alexander or Alexei although those two never stand for each other.
_GIVEN_NAMES = """
    alexander alexandre alexandr alexandar alex sasha
    alexei aliaksei alex
    alexis alex
    andrew andy drew
    anthony tony
    benjamin ben benny
    bradley brad
    callan cal
    calvin cal
    cameron cam
    charles charlie chuck
    christopher chris
    daniel dan danny
    david dave
    dmitri dimitri dima
    douglas doug dougie
    edward ed eddie ted teddy
    emmanuel manny
    frederick frederic fredrik fred freddy freddie
    gabriel gabe
    gerald gerry
    gregory greg
    gustav gus
    harrison harry
    jacob jake
    james jim jimmy
    janis jj
    jeffrey jeff
    john johnny
    jonathan jonathon johnathan jon jonny johnny
    joseph joe joey
    joshua josh
    kenneth ken kenny
    kristopher kris
    lucas luke
    martin marty
    matthew matt matty
    maxim max
    maxime max
    maxwell max
    michael micheal mike mikey
    mitchell mitch
    nathan nathaniel nate
    nicholas nicolas nick nicky
    niklas nick
    nikolai nick
    oliver ollie
    patrick pat
    peter pete
    philip phil
    raymond ray
    richard rich rick ricky
    robert rob robby robbie bob bobby
    ronald ron ronnie
    samuel sam sammy
    scott scotty scottie
    steven stephen steve
    stuart stu
    theodore theo ted teddy
    thomas tom tommy
    timothy tim
    tobias toby
    vincent vince vinny vinnie
    vladimir vlad
    vladislav vlad
    vyacheslav slava
    william will willie bill billy
    zachary zachery zach zack
"""

# Patterns, with their replacements, that undo the differences between ways of writing a name in Latin letters.
_TRANSLITERATIONS = (
    (r"(?<=[^aeiou])yo", "e"),  # Grebyonkin, Grebenkin
    (r"(?<![^aeiou])ye", "e"),  # Yegor, Egor; Nikolayev, Nikolaev
    (r"ks", "x"),  # Maksim, Maxim
    (r"(i[ijy]|y)$", "i"),  # Vasilevskiy, Vasilevsky, Vasilevski
    (r"([aou])e", r"\1"),  # Stuetzle, Stützle
)
# Only given names get these, because they would make one surname of Anderson and Andersson.
_GIVEN_NAME_VARIANTS = (
    (r"ph", "f"),  # Philip, Filip
    (r"c(?!h)", "k"),  # Eric, Erik
    (r"(?<=.)[jy]", "i"),  # Nikolaj, Nikolai
    (r"(.)\1", r"\1"),  # Matthew, Mathew
)

MAX_LISTED_PLAYERS = 12
MAX_NAME_LENGTH = 100
# Sources disagree on which forward position a player has, so only the role is compared.
_ROLES = {"G": "goalie", "D": "defence"} | dict.fromkeys(("F", "C", "L", "R", "W", "LW", "RW"), "forward")
_PLAYER_ID = re.compile(r"\s*([0-9]{1,10})([.,]0+)?\s*")  # a spreadsheet may add decimals
_NAME_AND_TAG = re.compile(r"(.*)\((.*)\)\s*")

# Letters that sources write in either way. They only propose spellings, which the rules of matching must accept.
_INTERCHANGEABLE_LETTERS = (
    *(("x", "ks"), ("f", "ph"), ("k", "c"), ("t", "tt"), ("l", "ll"), ("i", "j")),
    *(("e", "ye"), ("e", "yo"), ("i", "y"), ("i", "iy"), ("y", "iy"), ("i", "ii"), ("y", "ii")),
    *(("a", "ae"), ("o", "oe"), ("u", "ue")),
)


@lru_cache(maxsize=50_000)
def normalize_surname(surname: str) -> str:
    """Return a key that is equal for the usual transliterations of `surname`."""
    return _apply_replacements(surname, _TRANSLITERATIONS)


def is_same_given_name(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether two given names are variants, such as Mike and Michael, or P.O and Pierre-Olivier."""
    if _matches_initials(first, second) or _matches_initials(second, first):
        return True
    first_key = _normalize_given_name("".join(first))
    second_key = _normalize_given_name("".join(second))
    if first_key == second_key:
        return len(first_key) > 1  # two people easily share an initial
    return any(first_key in forms and second_key in forms for forms in _get_given_name_groups())


def may_be_same_given_name(first: Sequence[str], second: Sequence[str]) -> bool:
    """Return whether one given name can abbreviate the other, such as Quin for Quintin or J.T. for Jonathan."""
    shorter, longer = sorted(["".join(first), "".join(second)], key=len)
    if _is_initials(shorter) and not _is_initials(longer):
        return longer[0] == shorter[0]
    return longer.startswith(shorter)


def _is_initials(given_name: str) -> bool:
    return len(given_name) == 2 and given_name not in ("al", "bo", "ed", "jo", "ty")


def _matches_initials(letters: Sequence[str], full_words: Sequence[str]) -> bool:
    initials = "".join(word[0] for word in full_words)
    return len(initials) > 1 and "".join(letters) == initials


@cache
def _get_given_name_groups() -> list[set[str]]:
    return [set(map(_normalize_given_name, line.split())) for line in _GIVEN_NAMES.strip().splitlines()]


@lru_cache(maxsize=50_000)
def _normalize_given_name(given_name: str) -> str:
    if len(given_name) <= 2:  # initials have only one spelling
        return given_name
    return _apply_replacements(given_name, _TRANSLITERATIONS + _GIVEN_NAME_VARIANTS)


def _apply_replacements(text: str, replacements: Sequence[tuple[str, str]]) -> str:
    for pattern, replacement in replacements:
        text = re.sub(pattern, replacement, text)
    return text


class _Player(NamedTuple):
    """One player's indexed attributes. An unknown value is an empty string."""

    name: str
    position: str
    team: str
    birth_year: str

    def has_tag(self, tag: str) -> bool:
        """Return whether `tag` is the player's birth year, team or position."""
        has_role = tag in _ROLES and _ROLES[tag] == _ROLES.get(self.position)
        return has_role or tag in (self.birth_year, self.team)


class PlayerIndex:
    """An index of players by name. Build it once, and then look up any number of names.

    `players` is indexed by `player_id` and has `name`. It may have `position`, `team` and `birth_date`.
    Give it every known player and narrow each search with `among`: a name that belongs to a player
    elsewhere is then never taken for a similar one nearby.

    A name may be a full name in either order, a surname, an initial and surname, or an id. Case, accents,
    punctuation, short forms and transliterations make no difference. It may end in a birth year, position
    or team in brackets, as "Elias Pettersson (2004)" does. A misspelling is never guessed.
    """

    def __init__(self, players: pd.DataFrame) -> None:
        self._players = _read_players(players)
        self._by_full_name: dict[str, list[int]] = defaultdict(list)
        self._by_surname: dict[str, list[tuple[int, Sequence[str]]]] = defaultdict(list)
        for player_id, player in self._players.items():
            tokens = tokenize_name(player.name)
            self._by_full_name["".join(tokens)].append(player_id)
            for given_name, surname in _generate_name_splits(tokens):
                self._by_surname[surname].append((player_id, given_name))

    def find_candidates(
        self,
        name: str,
        *,
        among: Collection[int] | None = None,
        prefer: Collection[int] = (),
        position: str | None = None,
    ) -> list[int]:
        """Return the ids of the players whom `name` could mean.

        Only players in `among`, such as a team or a game's two teams, are returned. In so small a group a
        looser likeness of given names is enough. Of several players, those in `prefer` win. `position` tells
        namesakes apart, and a goalie's never matches a skater.
        """
        if len(name) > MAX_NAME_LENGTH:
            return []
        name, tag = _split_tag(name)
        matches = self._match_name(name)
        if not matches and among is not None:
            matches = self._match_name_loosely(name)
        if tag:
            matches = [player for player in matches if self._players[player].has_tag(tag)]
        if position:
            matches = self._filter_by_position(matches, position)
        if among is not None:
            matches = [player for player in matches if player in among]
        return [player for player in matches if player in prefer] or matches

    def match(
        self,
        name: str,
        *,
        among: Collection[int] | None = None,
        prefer: Collection[int] = (),
        position: str | None = None,
    ) -> int | None:
        """Return the only result of `find_candidates`, or None if there are none or several."""
        matches = self.find_candidates(name, among=among, prefer=prefer, position=position)
        return matches[0] if len(matches) == 1 else None

    def find(self, name: str, *, prefer: Collection[int] = ()) -> int:
        """Return the id of the one player who matches `name`, or raise an `InputError` that lists the candidates."""
        if len(name) > MAX_NAME_LENGTH or not tokenize_name(name):
            raise InputError(f"'{name[:MAX_NAME_LENGTH]}' is not a player's name.")
        matches = self.find_candidates(name, prefer=prefer)
        if not matches:
            raise InputError(f"No player is called '{name}'.{self._suggest_name(name)}")
        if len(matches) > 1:
            choices = "; ".join(map(self._describe_player, matches[:MAX_LISTED_PLAYERS]))
            raise InputError(
                f"'{name}' could be {len(matches)} players: {choices}. Give the full name or the id."
            )
        return matches[0]

    def list_name_parts(self, player_id: int) -> list[str]:
        """Return the usual spellings of a player's given name and surname, each as one lower-case token.

        A published site's search, which cannot call this index, uses them to match as `find_candidates` does.
        """
        tokens = tokenize_name(self._players[player_id].name)
        parts = set(tokens)
        for split_index in range(1, len(tokens)):
            parts |= _list_given_name_spellings(tuple(tokens[:split_index]))
            parts |= _list_surname_spellings("".join(tokens[split_index:]))
        return sorted(parts)

    def _match_name(self, name: str) -> list[int]:
        """Return the players with exactly this id or name, or else those with another form of the name."""
        number = _PLAYER_ID.fullmatch(name)
        if number and int(number[1]) in self._players:
            return [int(number[1])]
        query_tokens = _tokenize_given_name_first(name)
        if not query_tokens:
            return []
        # Some players are stored as "J. Anderson", and that must not hide Josh and Joey.
        is_abbreviated = len(query_tokens[0]) == 1 or f"{query_tokens[0]}." in name.lower()
        is_initial_and_surname = is_abbreviated and len(query_tokens) == 2
        matches = list(self._by_full_name.get("".join(query_tokens), ()))
        if matches and not is_initial_and_surname:
            return matches

        matches += [
            player for player, _ in self._by_surname.get(normalize_surname("".join(query_tokens)), ())
        ]
        for player, query_given, stored_given in self._iterate_surname_matches(query_tokens):
            abbreviates = (
                is_abbreviated and len(query_given) == 1 and stored_given[0].startswith(query_tokens[0])
            )
            if abbreviates or is_same_given_name(query_given, stored_given):
                matches.append(player)
        for split_index in range(1, len(query_tokens)):  # the surname may come first, without a comma
            matches += self._by_full_name.get(
                "".join([*query_tokens[split_index:], *query_tokens[:split_index]]), ()
            )
        return sorted(set(matches))

    def _match_name_loosely(self, name: str) -> list[int]:
        """Return the players with this surname whose given name may be a longer or shorter form of this one."""
        matches = {
            player
            for player, query_given, stored_given in self._iterate_surname_matches(
                _tokenize_given_name_first(name)
            )
            if may_be_same_given_name(query_given, stored_given)
        }
        return sorted(matches)

    def _iterate_surname_matches(
        self, query_tokens: Sequence[str]
    ) -> Iterator[tuple[int, Sequence[str], Sequence[str]]]:
        """Yield each player whose surname ends the typed words, with the typed and the stored given name."""
        for query_given, surname in _generate_name_splits(query_tokens):
            for player, stored_given in self._by_surname.get(surname, ()):
                yield player, query_given, stored_given

    def _filter_by_position(self, matches: list[int], position: str) -> list[int]:
        """Return the players who have the role of `position`, or else those whom it does not rule out."""
        expected_role = _ROLES.get(position.upper())
        if expected_role is None:
            return matches
        roles = {player: _ROLES.get(self._players[player].position) for player in matches}
        # A few skaters play both forward and defence, and sources list them differently.
        possible = (None,) if expected_role == "goalie" else (None, "forward", "defence")
        in_role = [player for player in matches if roles[player] == expected_role]
        return in_role or [player for player in matches if roles[player] in possible]

    def _describe_player(self, player_id: int) -> str:
        player = self._players[player_id]
        details = filter(None, [player.position, player.team, f"id {player_id}"])
        return f"{player.name} ({', '.join(details)})"

    def _suggest_name(self, name: str) -> str:
        """Return a sentence that suggests the closest name, or an empty string if none is close."""
        names_by_spelling = {}
        for player in self._players.values():
            tokens = tokenize_name(player.name)
            names_by_spelling[" ".join(tokens)] = player.name
            names_by_spelling[" ".join(tokens[1:])] = player.name
        query_tokens = " ".join(_tokenize_given_name_first(name))
        nearest = get_close_matches(query_tokens, names_by_spelling, n=1, cutoff=0.7)
        return f" Did you mean {names_by_spelling[nearest[0]]}?" if nearest else ""


def find_player(players: pd.DataFrame, name: str, prefer: Collection[int] = ()) -> int:
    """Return the id of the one player whom a user means. For many names, build a `PlayerIndex` once instead."""
    return PlayerIndex(players).find(name, prefer=prefer)


def _read_players(players: pd.DataFrame) -> dict[int, _Player]:
    known = players.reindex(columns=["name", "position", "team", "birth_date"])
    birth_years = pd.to_datetime(known.pop("birth_date")).dt.year.astype("Int64")
    texts = known.assign(birth_year=birth_years).astype("str").fillna("")
    rows = texts.to_numpy().tolist()
    return {player: _Player(*row) for player, row in zip(players.index.tolist(), rows, strict=True)}


def _split_tag(name: str) -> tuple[str, str]:
    """Separate a name from the text in brackets at its end, which is returned in capitals."""
    tagged = _NAME_AND_TAG.fullmatch(name)
    if not tagged:
        return name, ""
    return tagged[1], tagged[2].strip().upper()


def _tokenize_given_name_first(name: str) -> list[str]:
    """Tokenize `name` with the given name first, reordering "Miller, Ryan" and "Miller R."."""
    surname, _, given_name = name.partition(",")
    tokens = tokenize_name(f"{given_name} {surname}")
    initials = 0
    while initials < len(tokens) and len(tokens[-1 - initials]) == 1:
        initials += 1
    split_index = len(tokens) - initials
    return tokens[split_index:] + tokens[:split_index]


@cache
def _list_given_name_spellings(given_name: tuple[str, ...]) -> frozenset[str]:
    """Return a given name with its initials, its transliterations, and its short and long forms."""
    own = "".join(given_name)
    proposed = {"".join(word[0] for word in given_name), *_generate_respellings(own)}
    for forms in map(str.split, _GIVEN_NAMES.splitlines()):
        if not proposed.isdisjoint(forms) and any(is_same_given_name([form], given_name) for form in forms):
            proposed.update(forms)
    accepted = {spelling for spelling in proposed if is_same_given_name([spelling], given_name)}
    return frozenset({own, own[0], *accepted})


def _list_surname_spellings(surname: str) -> set[str]:
    """Return a surname with its usual transliterations."""
    return {
        spelling
        for spelling in _generate_respellings(surname)
        if normalize_surname(spelling) == normalize_surname(surname)
    }


def _generate_respellings(word: str) -> Iterator[str]:
    """Yield `word`, and each variant with one substitution from `_INTERCHANGEABLE_LETTERS`."""
    yield word
    for pair in _INTERCHANGEABLE_LETTERS:
        for old, new in (pair, pair[::-1]):
            for match in re.finditer(old, word):
                yield word[: match.start()] + new + word[match.end() :]


def _generate_name_splits(tokens: Sequence[str]) -> Iterator[tuple[Sequence[str], str]]:
    """Yield each split of `tokens` into a given name and a normalized surname, as either may have several."""
    for split_index in range(1, len(tokens)):
        yield tokens[:split_index], normalize_surname("".join(tokens[split_index:]))
