"""A bet's text is parsed completely or rejected."""

from datetime import date
from functools import cache
from string import ascii_lowercase

import pytest
from hypothesis import assume, given, settings, strategies as st

from salad.importers.bets.bet import BetParseError
from salad.importers.bets.parser import BetParser, BetText, GameHint
from salad.markets.kinds import MARKETS
from salad.markets.kinds.players import PlayerMarket
from tests.betting.bet_sheets import EARLY, build_named_tables

GAME = "Buffalo Sabres @ Chicago Blackhawks"
TEXTS_BY_LABEL = {
    "CHI": [
        "Blackhawks win",
        f"CHI Blackhawks Moneyline {GAME}",
        "Chicago Winner BUF at CHI",
        "Chicago to beat Buffalo",
        "Chicago money line vs Buffalo (incl. OT)",
        "BUF @ CHI home",
    ],
    "BUF in 60": ["Sabres to win in regulation", "BUF Moneyline (3-Way)", "Sabres - 60 Min Line"],
    "Draw in 60": [f"Tie Match Odds - Regular Time {GAME}", "CHI draw"],
    "CHI -1.5": ["CHI-1.5", "Chicago to win by 2+", "CHI by two or more goals", f"{GAME}: Chicago -1.5 Spread"],
    "CHI -2.5": ["Blackhawks - 2.5", "CHI to win by more than 2 goals", "CHI (\u22122\u00bd) Alternate Puck Line"],
    "BUF +1.5": ["Sabres + 1.5", "BUF +1,5 goals"],
    "Over 6.5": ["CHI o6.5", f"Over (6.5) Over/Under {GAME}", "Sabres - Blackhawks 7+ goals"],
    "Under 3.5": ["CHI game total under 3.5", f"Under 3.5 Total Goals - Including Overtime {GAME}"],
    "CHI team over 3.5": [
        "Blackhawks 4+ goals",
        "Chicago to score 4 or more goals",
        "Blackhawks TT o3.5",
        "Blackhawks over 3.5 goals",
        f"Over 3.5 Chicago Blackhawks Total Goals {GAME}",
        f"Over 3.5 Total Goals by Chicago {GAME}",
        f"Home Team Total Over 3.5 {GAME}",
    ],
    "Brayden Point over 0.5 points": ["Brayden Point over 0.5 points", "Point 1+ point", "B. Point to record a point"],
    "Brayden Point over 1.5 points": ["Point, Brayden to score 2+ points", "Point o1.5 Goals + Assists"],
    "Brayden Point over 0.5 goals": ["Point anytime goalscorer", "Brayden Point Total Goals Over 0.5"],
    "Dallas Drake over 1.5 goals": ["Dallas Drake to score 2+ goals", "Drake at least 2 goals"],
    "Dallas Drake under 0.5 goals": ["Drake anytime goal scorer: No", "Drake not to score"],
    "Rick Nash over 2.5 shots": ["Nash over 2.5 SOG", "Player to Record 3+ Shots on Goal Rick Nash"],
    "Ryan O'Reilly under 1.5 shots": [
        f"Ryan O\u2019Reilly Under 1.5 Shots on goal by the player - Inc. OT: Ryan O'Reilly {GAME}",
        "O'Reilly fewer than 2 shots",
    ],
    "J.T. Miller under 0.5 assists": [f"Under 0.5 J.T. Miller (CHI) : Assists {GAME}", "Miller Lower 0.5 Asts O/U"],
    "James van Riemsdyk over 1.5 shots": ["2+ James van Riemsdyk - Shots on Goal"],
    "Tim Stützle over 0.5 assists": ["Tim Stuetzle assist"],
    "Marc-André Fleury over 24.5 saves": ["Marc-Andre Fleury 25+ saves", "over 24.5 Fleury Total Saves"],
}  # fmt: skip
VALID_BETS = [(text, label) for label, texts in TEXTS_BY_LABEL.items() for text in texts]
QUALIFIERS = [
    "1st period",
    "2P",
    "parlay",
    "| ANA",
    "and ANA",
    "first",
    "excl. OT",
    "series",
    "power play",
    "NBA",
]


class Takeaways(PlayerMarket):
    statistic = "takeaways"
    spellings = ("takeaways", "pucks taken away")
    usual_lines = (1.5,)


@cache
def get_parser():
    return BetParser(build_named_tables())


def parse_bet(text, parser=None):
    return (parser or get_parser()).parse(BetText((text,)), GameHint(date(2022, 10, 24)))


@pytest.mark.parametrize(("text", "label"), VALID_BETS)
def test_text_parses_to_expected_label(text, label):
    assert (parse_bet(text).game.game_id, parse_bet(text).label) == (EARLY, label)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Chicago Bulls", "'bulls' is not"),
        ("Chicago \u0427\u0438\u043a\u0430\u0433\u043e", "is not a team"),
        ("CHI 1st period", "part of a game"),
        ("CHI ML + ANA ML", "parlay"),
        ("CHI, ANA", "which side"),
        ("CHI -1.5 over 6.5", "more than one line"),
        ("CHI ML over 6.5", "which side"),
        ("CHI -1.5 in regulation", "takes no line"),
        ("CHI 2-way regulation", "with and without overtime"),
        (f"Over 5.5 Total Goals - Regular Time {GAME}", "more than one market"),
        ("CHI draw no bet", "does not settle"),
        ("CHI to win by 2", "least number"),
        ("CHI 1.5", "needs a sign"),
        ("CHI -0.75", "whole or half"),
        ("CHI 5u", "'5u' is not"),
        ("CHI ML no", "what its 'no' denies"),
        ("CHI away", "wrong way round"),
        ("BUF vs CHI -1.5", "which side"),
        ("CHI over 3.5", "team's goals or the game's"),
        ("CHI over 30.5 shots", "names no player"),
        ("CHI to score", "has no line"),
        ("Drake first goalscorer", "'first' is not"),
        ("Drake to score 2 goals", "needs a sign"),
        ("Drake to score, 1+ assist", "more than one market"),
        ("Drake ATG over 2.5", "takes no line"),
        ("Drake points", "which side"),
        ("Drake over 1.5 missed shots", "'missed' is not"),
        ("Drake Miller over 1.5 shots", "more than one player"),
        ("Drake over 1.5 shots CGY @ ANA", "no game on"),
        ("Drake over 20.5 saves", "for goalies"),
        ("Sebastian Aho over 1.5 shots", "could be on"),
    ],
)
def test_ambiguous_or_unsupported_text_raises(text, reason):
    with pytest.raises(BetParseError, match=reason):
        parse_bet(text)


def test_team_disambiguates_namesakes():
    in_chicago = parse_bet("Sebastian Aho (CHI) over 1.5 shots").player_id
    in_buffalo = parse_bet("Sebastian Aho (BUF) over 1.5 shots").player_id
    is_home = build_named_tables().read("skaters").query("game_id == @EARLY").set_index("player_id").is_home
    assert is_home[[in_chicago, in_buffalo]].tolist() == [True, False]


def test_new_player_market_needs_only_its_class(monkeypatch):
    monkeypatch.setitem(MARKETS.import_paths, "player_takeaways", f"{__name__}:Takeaways")
    parsed = parse_bet("Drake 2+ Total Pucks Taken Away", BetParser(build_named_tables()))
    assert (parsed.market, parsed.line, parsed.side) == ("player_takeaways", 1.5, "over")
    assert parse_bet("Drake over 1.5 blocked shots").market == "player_blocks"


def insert_word(text, word, index):
    words = text.split()
    words.insert(index % (len(words) + 1), word)
    return " ".join(words)


@pytest.mark.slow
@settings(max_examples=500)
@given(
    st.sampled_from(VALID_BETS),
    st.text(ascii_lowercase + "\u00e9\u0436\u4e2d!?%$#*", min_size=3, max_size=9)
    | st.sampled_from(QUALIFIERS),
    st.integers(0, 30),
)
def test_inserting_unknown_word_always_raises(bet, word, index):
    assume(any(token.kind in ("unknown", "unsupported") for token in get_parser().tokenize(word)))
    with pytest.raises(BetParseError):
        parse_bet(insert_word(bet[0], word, index))


@pytest.mark.slow
@settings(max_examples=300)
@given(
    st.text(max_size=320)
    | st.lists(st.sampled_from(sorted({word for text, _ in VALID_BETS for word in text.split()}))).map(
        " ".join
    )
)
def test_any_text_raises_or_round_trips_through_its_label(text):
    try:
        parsed = parse_bet(text)
    except BetParseError:
        return
    reparsed = get_parser().parse(BetText((parsed.label,)), GameHint(parsed.game.date, parsed.game.game_id))
    assert reparsed[:6] == parsed[:6]
