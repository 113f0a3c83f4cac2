import pandas as pd

from salad.hockey.games import split_into_sides
from salad.hockey.teams import TEAMS, find_franchises, get_franchises


def test_every_code_and_full_name_resolves_to_its_franchise():
    codes = pd.Series(list(TEAMS))
    for spelling in (codes.str.lower(), codes.map(lambda code: TEAMS[code].name)):
        assert find_franchises(spelling).tolist() == get_franchises(codes, 2007).tolist()


def test_former_names_and_aliases_resolve():
    expected = {"Phoenix": "UTA", "Utah Hockey Club": "UTA", "Atlanta": "WPG", "LA": "LAK", "T.B": "TBL"}
    expected |= {"N.J": "NJD", "VEG": "VGK", "NYRangers": "NYR", "St Louis Blues": "STL", "MONTREAL": "MTL"}
    assert find_franchises(pd.Series(list(expected))).tolist() == list(expected.values())


def test_ambiguous_or_unknown_name_resolves_to_null():
    assert find_franchises(pd.Series(["New York", "NY", "Team McDavid", "", None])).isna().all()


def test_unknown_team_resolves_through_other_codes():
    assert find_franchises(pd.Series(["hou"]), ["HOU"]).tolist() == ["HOU"]


def test_reused_code_is_a_new_franchise():
    games = pd.DataFrame({"season": [2010, 2027], "home": ["ATL", "ATL"], "away": ["PHX", "ARI"]})
    assert split_into_sides(games).team.tolist() == ["WPG", "ATL", "UTA", "ARI"]
    names = pd.Series(["Atlanta", "Atlanta", "atl", "Winnipeg", "Phoenix"])
    franchises = find_franchises(names, ["ATL", "WPG"], pd.Series([2010, 2027, 2027, 2027, 2014]))
    assert franchises.tolist() == ["WPG", "ATL", "ATL", "WPG", "UTA"]
