"""Every word and every column that could change a row's meaning is accounted for, or the row is not read."""

import io

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from salad.data.odds.checks import check_offers
from salad.importers.odds.checks import validate_imported_offers
from salad.importers.odds.files import read_odds_file
from salad.importers.odds.schema import OddsImportContext
from salad.tabular.matching import PlayerMatcher
from salad.utils.errors import InputError
from tests.odds.test_layouts import GAME, prices

pytestmark = pytest.mark.slow
OTHER = "2024-01-02,MTL,TOR"
SHEETS = {
    "moneylines": ["date,home,away,home_odds,away_odds", f"{GAME},130,-150"],
    "totals": ["date,home,away,total,over_odds,under_odds", f"{GAME},5.5,-120,100"],
    "puck lines": ["date,home,away,home_spread,home_spread_odds,away_spread_odds", f"{GAME},1.5,-190,160"],
    "a book": ["date,home,away,pinnacle_home,pinnacle_away", f"{GAME},130,-150"],
    "outcomes": ["date,home,away,outcome,price", f"{GAME},Blues,130", f"{GAME},Rangers,-150"],
    "players": ["date,player,market,line,over,under", "2024-01-13,Benoit Lefevre,SOG,2.5,-120,-110"],
    "sbr": ["Date,VH,Team,Open,Close", "113,V,NYRangers,-140,-150", "113,H,St.Louis,120,130"],
}
# What each value makes of a row: the markets that it may then be stored as.
QUALIFIERS = {
    **dict.fromkeys(["1st period", "2nd", "First Period ML", "h2h_p1", "1H", "excl. OT"], ()),
    **dict.fromkeys(["live", "In-Play", "NBA", "basketball_nba", "lay", "Total corners"], ()),
    **dict.fromkeys(["player_power_play_points", "first goal scorer", "Team Total"], ()),
    **dict.fromkeys(["spread", "Puck Line", "alternate_spreads"], ("puck_line",)),
    **dict.fromkeys(["Regulation", "3-way"], ("three_way",)),
    **dict.fromkeys(["Assists", "player_assists_alternate"], ("player_assists",)),
    "totals": ("total", "player_shots"),  # feeds file a player's over and under among the totals
    **dict.fromkeys(["Aaro Virtanen", "Virtanen", "9000001"], ()),
}
MADE_UP_WORDS = st.text("cfgjkqwxz", min_size=3, max_size=7)
KNOWN_WORDS = st.sampled_from(
    ["p1", "1st period", "live", "min", "max", "fair", "lay", "corners", "prev", "2h"]
)
HEADERS = MADE_UP_WORDS | st.sampled_from(
    [
        "",
        "bet type",
        "type",
        "notes",
        "description",
        "period",
        "market",
        "name",
        "info",
        "source",
        "line",
        "Unnamed: 7",
        "game",
    ]
)


@pytest.fixture(scope="module")
def read(made_up_tables, tmp_path_factory):
    """Gives the usable offers in a file's lines, and whether anything in it was reported as not read."""
    context = OddsImportContext(PlayerMatcher(made_up_tables), season=2023)
    path = tmp_path_factory.mktemp("sheets") / "odds.csv"

    def read(lines):
        try:
            sheet = read_odds_file("\n".join(lines).encode(), path, context)
        except InputError:
            return set(), True
        rows = validate_imported_offers(sheet.offers, context)
        check_offers(rows, context.sides, made_up_tables)
        usable = rows[rows.reason.eq("")][["market", "player_id", "line", "book", "timing", "first_price"]]
        has_unused_prices = any(use.status == "unused prices" for use in sheet.columns.values())
        offers = set(map(tuple, usable.astype("str").fillna("").to_numpy()))
        return offers, has_unused_prices or rows.reason.ne("").any()

    return read


@pytest.mark.parametrize("kind", SHEETS)
def test_unrelated_column_does_not_change_offers(read, kind):
    header, *rows = SHEETS[kind]
    offers, is_reported = read(SHEETS[kind])
    assert offers and not is_reported
    assert read([f"{header},venue", *(f"{row},Big Arena" for row in rows)]) == (offers, False)


@settings(max_examples=80)
@given(
    kind=st.sampled_from(list(SHEETS)),
    name=HEADERS,
    value=st.sampled_from(list(QUALIFIERS)),
    first=st.booleans(),
)
def test_qualifying_column_is_applied_or_rejects_row_under_any_header(read, kind, name, value, first):
    cells = [name] + [value] * (len(SHEETS[kind]) - 1)
    lines = [
        f"{cell},{line}" if first else f"{line},{cell}"
        for cell, line in zip(cells, SHEETS[kind], strict=True)
    ]
    offers, is_reported = read(lines)
    assert {market for market, *_ in offers} <= set(QUALIFIERS[value])
    assert offers or is_reported


@settings(max_examples=60)
@given(kind=st.sampled_from(list(SHEETS)), word=MADE_UP_WORDS | KNOWN_WORDS, data=st.data())
def test_unknown_word_in_a_header_never_changes_offers(read, kind, word, data):
    header, *rows = SHEETS[kind]
    names = header.split(",")
    pattern = data.draw(st.sampled_from(["{}_" + word, word + " {}", "{} (" + word + ")"]))
    one_or_the_prices = st.sampled_from([*({name} for name in names), set(names[-2:])])
    changed = data.draw(one_or_the_prices)
    offers, is_reported = read([",".join(pattern.format(n) if n in changed else n for n in names), *rows])
    plain_offers, _ = read(SHEETS[kind])
    assert offers <= plain_offers or is_reported
    assert {offer[:-1] for offer in offers} <= {offer[:-1] for offer in plain_offers}
    assert offers == plain_offers or is_reported
    if changed == set(names[-2:]):
        assert not offers


@pytest.mark.parametrize(
    ("header", "cells", "reason"),
    [
        ("bet type,home_odds,away_odds", "spread,200,-240", "the line is missing"),
        ("bet type,home_odds,away_odds", "to qualify,130,-150", "does not store this market"),
        ("period,home_odds,away_odds", "1,130,-150", "whole game"),
        ("is_live,home_odds,away_odds", "True,130,-150", "in-play"),
        ("book,home_odds,away_odds", "ESPN BET - Live Odds,130,-150", "in-play"),
        ("timing,home_odds,away_odds", "close of 1st period,130,-150", "the timing is not one of"),
        ("team,line,over,under", "NYR,4.5,140,-170", "total of the game or of the row's team"),
        ("incl_ot,total,over,under", "no,5.5,-110,-110", "whole game"),
        ("period,total,over,under", "Full time,5.5,-110,-110", "60 minutes at some books"),
        ("market,total,over,under", "moneyline,5.5,-110,-110", "not those of moneyline"),
        ("total,over,under", "1.5,-110,-110", "at these prices is not a game's total"),
        ("total,over,under", "3.5,-110,-110", "at these prices is not a game's total"),
        ("spread,home_odds,away_odds", "-1.5,-150,130", "moneylines or puck-line prices"),
        ("whatever,home_odds,away_odds", "-1.5,200,-240", "moneylines or puck-line prices"),
        ("home_spread,away_spread,home_juice,away_juice", "-1.5,-1.5,200,-240", "two different lines"),
        ("home_odds,away_odds", "-2500,1000", "in-play"),
        ("home_odds,away_odds,home_price,away_price", "130,-150,200,-240", "different prices for one side"),
        ("zorp_home_odds,zorp_away_odds", "130,-150", "does not know 'zorp'"),
    ],
)
def test_ambiguous_row_is_rejected(imported, header, cells, reason):
    with pytest.raises(InputError, match=reason):
        imported(f"date,home,away,{header}", f"{GAME},{cells}")


def test_period_in_title_rejects_rows(imported):
    with pytest.raises(InputError, match="the title is '1st period odds'"):
        imported("1st period odds", *SHEETS["moneylines"])


def test_alternate_total_is_kept_if_its_prices_fit_it(store, imported):
    imported("date,home,away,total,over,under", f"{GAME},3.5,-1000,550")
    assert prices(store) == {"user total 3.5 pregame -1000 550"}


@pytest.mark.parametrize(("line", "home", "away"), [(-1.5, -190, 160), (1.5, 130, -150), (0.5, -140, 120)])
def test_puck_line_must_fit_the_moneyline_in_its_row_or_in_the_store(store, imported, line, home, away):
    puck_line = "home_spread,home_spread_odds,away_spread_odds"
    result = imported(f"date,home,away,home_ml,away_ml,{puck_line}", f"{GAME},130,-150,{line},{home},{away}")
    assert "do not fit the game's moneyline" in result.left_out.reason.item()
    with pytest.raises(InputError, match="do not fit the game's moneyline"):
        imported(f"date,home,away,{puck_line}", f"{GAME},{line},{home},{away}")
    assert prices(store) == {"user moneyline pregame 130 -150"}


def test_plain_prices_beside_a_handicap_are_moneylines_if_the_favourite_gives_the_goals(store, imported):
    rows = [f"{GAME},1.5,130,-150", f"{OTHER},-1.5,-160,140", "2024-01-14,ARI,LAK,1.5,170,-200"]
    result = imported("date,home,away,spread,home_odds,away_odds", *rows)
    assert result.summary[["market", "new"]].to_numpy().tolist() == [["moneyline", 3]]


def test_note_rejects_only_its_row_unless_ignored(store, imported):
    lines = [
        "date,home,away,home_odds,away_odds,notes",
        f"{GAME},130,-150,late goal",
        f"{OTHER},100,-120,live bet",
    ]
    assert imported(*lines).left_out[["row", "reason"]].to_numpy().tolist() == [
        [3, "in-play price ('live bet' under 'notes')"]
    ]
    assert imported(*lines, columns={"notes": "ignore"}).left_out.empty


def test_unknown_book_is_accepted_with_source_or_peer_books(store, imported):
    books = "pinnacle_H,pinnacle_A,bwin_H,bwin_A,zorp_H,zorp_A,quux_H,quux_A"
    result = imported(f"date,home,away,{books}", f"{GAME},130,-150,125,-150,128,-152,-190,160")
    assert result.summary.source.tolist() == ["pinnacle", "bwin", "zorp"]
    named = imported("date,home,away,quux_H,quux_A", f"{GAME},130,-150", source="Quux")
    assert named.summary.source.tolist() == ["quux"]


def test_cli_reports_each_column_role(store, tmp_path, cli):
    header = "Tag,home,away,Home Score,Home ML Open,Away ML Open,Home Odds Max,Total,Over,Under,Q7"
    (tmp_path / "odds.csv").write_text(f"{header}\n{GAME},3,130,-150,140,6.5,-105,-115,2.35")
    outcome = cli("odds", "import", tmp_path / "odds.csv", "--column", "Tag=date", "--format", "json")
    assert pd.read_json(io.StringIO(outcome.out)).new.tolist() == [1, 1]
    assert [" ".join(line.split()) for line in outcome.err.splitlines() if "odds.csv" not in line] == [
        "Not used: 'Home Odds Max' (it is the lowest or highest of several).",
        "Not used: 'Q7' (its header does not say what it prices).",
        "Tag date of the game",
        "home home team",
        "away away team",
        "Home ML Open open moneyline: home price",
        "Away ML Open open moneyline: away price",
        "Total total: line",
        "Over total: over price",
        "Under total: under price",
        "Ignored: Home Score",
    ]
