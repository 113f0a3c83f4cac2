import unicodedata
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from salad.hockey.player_names import PlayerIndex, find_player
from salad.utils.errors import InputError

MADE_UP = ["Timo Stölz", "Mads Sørby", "Ryan O'Dell", "J.T. Mill", "Jan van Dyk-Roe", "Sam Twin", "Sam Twin"]
PLAYERS = pd.DataFrame({"name": [*MADE_UP, "Kay Mill"], "position": "C"}, range(101, 109))


@pytest.mark.parametrize(
    "typed, player",
    [
        *(
            (name, 101)
            for name in (
                "timo stolz",
                " STÖLZ ",
                "Sto\u0308lz",
                "T. Stolz",
                "Stolz, T.",
                "Stolz Timo",
                "Stolz T.",
                "Ti. Stolz",
            )
        ),
        *((name, 102) for name in ("Sorby", "Mads SØRBY")),
        *((name, 103) for name in ("odell", "Ryan O\u2019Dell", "Ryan\u00a0O'Dell")),
        *((name, 104) for name in ("JT Mill", "J. Mill", "Mill, J.T.")),
        *((name, 105) for name in ("van Dyk-Roe", "Dyk\u2013Roe", "van Dyk-Roe, Jan")),
        *((name, 107) for name in ("107", "107.0")),
    ],
)
def test_name_matches_in_any_notation(typed, player):
    assert find_player(PLAYERS, typed) == player


def test_ambiguous_name_lists_candidates_unless_one_is_preferred():
    with pytest.raises(InputError, match=r"Sam Twin \(C, id 106\); Sam Twin \(C, id 107\)"):
        find_player(PLAYERS, "Twin")
    assert find_player(PLAYERS, "Twin", prefer=[101, 107]) == 107


def test_full_name_takes_precedence_over_preferred_player():
    assert find_player(PLAYERS, "Kay Mill", prefer=[104]) == 108


def test_misspelled_name_is_rejected():
    with pytest.raises(InputError, match="Did you mean Timo Stölz"):
        find_player(PLAYERS, "Stolze")


@given(st.text() | st.integers().map(str))
def test_any_text_returns_a_player_or_raises_input_error(text):
    with suppress(InputError):
        assert find_player(PLAYERS, text) in PLAYERS.index


@pytest.mark.parametrize(
    ("typed", "listed"),
    [
        ("Mitchell Marner", "Mitch Marner"),
        ("Matt Dumba", "Mathew Dumba"),
        ("JT Miller", "J.T. Miller"),
        ("Mike Hoffman", "Michael Hoffman"),
    ],
)
def test_given_name_variant_matches(typed, listed):
    surname = listed.split()[-1]
    players = pd.DataFrame({"name": [f"Ryan {surname}", listed], "position": "C"}, [1, 2])
    assert find_player(players, typed) == 2
    with pytest.raises(InputError, match="No player"):
        find_player(players, f"Marcus {surname}")


def build_index(*names, **columns):
    """An index of players whose ids count up from 1."""
    return PlayerIndex(pd.DataFrame({"name": names, **columns}, range(1, len(names) + 1)))


SAME_PLAYER = [
    ("Johnny Beecher", "John Beecher"),
    ("P.O Joseph", "Pierre-Olivier Joseph"),
    ("Zack Bolduc", "Zachary Bolduc"),
    ("Alex Wennberg", "Alexander Wennberg"),
    ("Yegor Chinakhov", "Egor Chinakhov"),
    ("Max Shabanov", "Maxim Shabanov"),
    ("Nicholas Paul", "Nick Paul"),
    ("Nikita Grebyonkin", "Nikita Grebenkin"),
    ("JT Miller", "J.T. Miller"),
    ("Alexander Ovechkin", "Alex Ovechkin"),
    ("Alexander Barkov", "Aleksander Barkov"),
    ("John-Jason Peterka", "JJ Peterka"),
    ("Janis Moser", "J.J. Moser"),
    ("Tim Stuetzle", "Tim Stützle"),
    ("Andrey Vasilevsky", "Andrei Vasilevskiy"),
    ("Ryan Nugent Hopkins", "Ryan Nugent-Hopkins"),
    ("KAndre Miller", "K'Andre Miller"),
    ("Christopher Vande Velde", "Chris VandeVelde"),
]


@pytest.mark.parametrize(("one", "other"), SAME_PLAYER)
def test_spelling_variants_match_symmetrically(one, other):
    assert build_index(one).match(other) == 1
    assert build_index(other).match(one) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Jamie Benn", "Jordie Benn"),
        ("Jaycob Megna", "Jayson Megna"),
        ("Marian Hossa", "Marcel Hossa"),
        ("Colin White", "Colton White"),
        ("Alexander Mill", "Alexei Mill"),
        ("Ed Mill", "Erik Mill"),
        ("J.T. Mill", "J.C. Mill"),
        ("Joel Eriksson Ek", "Olle Eriksson Ek"),
        ("Jan Anderson", "Jan Andersson"),
    ],
)
def test_missing_player_does_not_match_a_similar_teammate(one, other):
    assert build_index(one).match(other, among=[1]) is None
    assert build_index(other).match(one, among=[1]) is None


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("Jonathan Mill", "J.T. Mill"),
        ("Kay Mill", "K. Mill"),
        ("Jan Dyk Roe", "Jan Roe"),
        ("Quin Mill", "Quintin Mill"),
    ],
)
def test_loose_match_applies_only_within_a_team(typed, stored):
    assert build_index(stored).match(typed) is None
    assert build_index(stored).match(typed, among=[1]) == 1


def test_exact_match_on_another_team_prevents_a_loose_match():
    index = build_index("Nick Mill", "Nicklas Mill")
    assert index.match("Nick Mill", among=[2]) is None


def test_player_stored_with_an_initial_does_not_shadow_others():
    index = build_index("J. Mill", "Josh Mill", "Kay Mill")
    assert index.find_candidates("J. Mill") == [1, 2]
    assert index.match("J. Mill", prefer=[2, 3]) == 2


TWINS = build_index(
    "Sam Twin", "Sam Twin", position=["C", "D"], team=["VAN", "CAR"], birth_date=["1998-11-12", "2004-02-16"]
)


@pytest.mark.parametrize(
    ("position", "player"), [("C", 1), ("LW", 1), ("F", 1), ("D", 2), ("G", None), ("?", None), (None, None)]
)
def test_position_disambiguates_identical_names(position, player):
    assert TWINS.match("Sam Twin", among=[1, 2], position=position) == player


def test_identical_name_in_another_position_does_not_match():
    assert TWINS.match("Sam Twin", among=[1], position="D") is None


def test_skater_matches_any_position_except_goalie():
    index = build_index("Kay Mill", "Mads Net", position=["D", "G"])
    assert index.match("Kay Mill", position="RW") == 1
    assert index.match("Kay Mill", position="G") is None
    assert index.match("Mads Net", position="D") is None


@pytest.mark.parametrize(
    ("tag", "player"),
    [("2004", 2), ("1998", 1), ("d", 2), ("F", 1), ("VAN", 1), ("2001", None), ("junior", None)],
)
def test_bracketed_tag_must_match_the_player(tag, player):
    assert TWINS.match(f"Sam Twin ({tag})") == player


def test_birth_year_tag_does_not_match_an_unknown_birth_date():
    assert build_index("Sam Twin").match("Sam Twin (2004)") is None


@given(st.text(), st.sets(st.integers(101, 108)), st.sampled_from([None, "C", "G", ""]))
def test_any_feed_text_returns_a_team_member_or_none(text, team, position):
    index = PlayerIndex(PLAYERS)
    for name in (text, f"{text} Mill", f"Sam Twin ({text})"):
        assert index.match(name, among=team, position=position) in {None, *team}


@st.composite
def draw_respelling(draw, name):
    """`name` with its accents, punctuation, order and case changed as sources change them."""
    given_name, surname = name.split(maxsplit=1)
    name = draw(st.sampled_from([name, f"{surname}, {given_name}", f" {given_name}\u00a0 {surname} "]))
    name = name.replace("-", draw(st.sampled_from(["-", " ", "", "\u2013", "\u2011"])))
    name = name.replace("'", draw(st.sampled_from(["'", "", "\u2019", "`"])))
    name = name.replace(".", draw(st.sampled_from([".", "", ". "])))
    name = unicodedata.normalize(draw(st.sampled_from(["NFC", "NFD"])), name)
    if draw(st.booleans()):
        name = "".join(letter for letter in name if not unicodedata.combining(letter))
    return draw(st.sampled_from([name, name.upper(), name.lower()]))


@given(st.data())
def test_matching_ignores_accents_punctuation_order_and_case(data):
    index = PlayerIndex(PLAYERS)
    for name in PLAYERS["name"]:
        namesakes = PLAYERS.index[PLAYERS["name"] == name].tolist()
        assert index.find_candidates(data.draw(draw_respelling(name))) == namesakes


@pytest.fixture(scope="module")
def real_players(shared_nhl):
    return pd.read_parquet(shared_nhl / "tables" / "players.parquet").set_index("player_id")


@pytest.fixture(scope="module")
def real_index(real_players):
    return PlayerIndex(real_players)


@pytest.mark.slow
def test_every_real_full_name_matches_exactly_its_players(real_players, real_index):
    in_full = real_players[~real_players["name"].str.match(r"\w\. ")]
    for name, bearers in in_full.groupby("name"):
        assert real_index.find_candidates(name) == bearers.index.tolist()


@given(st.data())
@pytest.mark.slow
def test_respelled_real_name_matches_no_other_player(real_players, real_index, data):
    unusual = real_players["name"][~real_players["name"].str.fullmatch("[A-Za-z]+ [A-Za-z]+")]
    for player in data.draw(st.lists(st.sampled_from(unusual.index.tolist()), min_size=20, max_size=20)):
        assert player in real_index.find_candidates(data.draw(draw_respelling(unusual[player])))


@pytest.mark.slow
def test_missing_real_player_matches_another_only_by_identical_name(real_players):
    in_full = real_players[~real_players["name"].str.match(r"\w\. ")].drop_duplicates("name")
    # Each round leaves out one bearer of every surname, and keeps all the other players.
    rounds = in_full.groupby(in_full["name"].str.split().str[-1]).cumcount()
    confused = set()
    for _, missing in in_full.groupby(rounds):
        index = PlayerIndex(in_full.drop(missing.index))
        for name in missing["name"]:
            confused |= {
                frozenset([name, in_full.at[other, "name"]]) for other in index.find_candidates(name)
            }
    assert sorted(map(sorted, confused)) == [
        ["Andrew Miller", "Drew Miller"],
        ["Nate Smith", "Nathan Smith"],
        ["Nick Jensen", "Nicklas Jensen"],
        ["Nicklas Backstrom", "Niklas Backstrom"],
    ]


@pytest.mark.parametrize(("written", "stored"), SAME_PLAYER)
@pytest.mark.slow
def test_feed_spellings_match_real_players(real_players, real_index, written, stored):
    assert real_players.at[real_index.match(written), "name"] == stored


@pytest.mark.slow
def test_two_real_elias_petterssons_are_disambiguated(real_players, real_index):
    centre = real_index.match("Elias Pettersson", position="C")
    defenceman = real_index.match("Elias Pettersson", position="D")
    assert real_players.loc[[centre, defenceman], "position"].tolist() == ["C", "D"]
    assert real_index.match("Elias Pettersson (2004)") == defenceman
