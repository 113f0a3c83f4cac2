import json
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from salad.data.tables import Tables
from salad.importers.odds.checks import validate_imported_offers
from salad.importers.odds.files import import_odds, read_odds_file
from salad.importers.odds.schema import OddsImportContext
from salad.tabular.matching import PlayerMatcher
from salad.utils.errors import InputError, NotEnoughDataError

pytestmark = pytest.mark.slow
HEADER = "date,home,away,home_odds,away_odds"
GOOD = "2024-01-13,STL,NYR,130,-150"
SBR = [
    "Date,Rot,VH,Team,Open,Close",
    "1230,1,V,TampaBay,110,115",
    "1230,2,H,NewJersey,-130,-135",
    "102,1,V,Toronto,-140,-150",
    "102,2,H,Montreal,120,130",
    "113,1,V,NYRangers,NL,-120",
    "113,2,H,St.Louis,NL,100",
    "114,1,N,Phoenix,150,160",
    "114,2,N,LosAngeles,-170,-180",
    "116,1,V,Buffalo,200,210",
    "116,2,H,Boston,-240,-250",
]


@pytest.fixture
def write(tmp_path):
    def write(*lines, name="odds.csv"):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / name

    return write


def read_offers(path, tables):
    context = OddsImportContext(PlayerMatcher(tables))
    offers = read_odds_file(path.read_bytes(), path, context).offers
    return validate_imported_offers(offers, context)


def stored(store, timing="pregame"):
    """Prices by the game's number in its season."""
    odds = store.load().read("odds")
    return {row.game_id % 100: (row.home_ml, row.away_ml) for row in odds[odds.timing == timing].itertuples()}


def test_european_csv_parses_like_plain_csv(store, write):
    path = write(
        "My lines;;;;",
        "Away Team;Date;Home Team;Home Odds;Away Odds",
        "Toronto;02.01.2024;Montréal Canadiens;2,30;1,625",
        "NY Rangers;13.01.2024;st louis;4/5;evens",
        "Total;;;;",
    )
    result = import_odds(path)
    assert stored(store) == {1: (130, -160), 2: (-125, 100)}
    assert result.summary.iloc[0, 1:].tolist() == ["user", "pregame", "moneyline", 2, 0, 0, 1]


def test_swapped_home_and_away_keep_their_prices(store, write):
    import_odds(write(HEADER, "2024-01-14,LA,Utah Hockey Club,-150,130"))
    assert stored(store) == {3: (130, -150)}


@pytest.mark.parametrize(
    ("rows", "games"),
    [
        (["2024-01-16,BOS,BUF", "2024-01-17,BOS,BUF"], [4, 5]),
        (["2024-01-17,BOS,BUF", "2024-01-18,BOS,BUF"], [4, 5]),
        (["2024-01-14,STL,NYR", "2024-01-14,ARI,LAK", "2024-01-17,BOS,BUF"], [2, 3, 4]),
        (["2024-01-13,STL,NYR", "2024-01-17,BOS,BUF", "2024-01-21,CGY,EDM"], [2, 5, 7]),
        (
            ["2024-01-13,NYR,STL", "2024-01-02,TOR,MTL", "2023-12-30,TBL,NJD", "2024-01-21,EDM,CGY"],
            [2, 1, 8, 7],
        ),
        (["2024-01-17T00:10:00Z,BOS,BUF"], [4]),
        (["2024-01-13T00:00:00Z,STL,NYR", "2024-01-17T00:00:00Z,BOS,BUF"], [2, 5]),
        (["2024-01-13,STL,NYR", "2024-01-21,EDM,CGY"], [2, 0]),
        (["2024-01-21,EDM,CGY"], [0]),
        (["2024-01-14,NYR,STL"], [0]),
        (["2024-01-14,STL,NYR", "2024-01-21,EDM,CGY"], [2, 6]),
        (["2024-01-13,STL,NYR", "2023-12-30,NJD,TBL", "2024-01-03,MTL,TOR"], [2, 8, 0]),
    ],
    ids=[
        "venue dates",
        "the last day shows a shift",
        "European dates",
        "home and home",
        "all sides swapped",
        "an instant",
        "dates written as midnight",
        "one side swapped in a file of venue dates",
        "swapped or shifted",
        "never both swapped and shifted",
        "the home team settles it",
        "a shift that the rest of the file rules out",
    ],
)
def test_date_offset_is_inferred_from_the_whole_file(made_up_tables, write, rows, games):
    path = write(HEADER, *(f"{row},-110,-110" for row in rows))
    lines = read_offers(path, made_up_tables)
    assert (lines.game_id.fillna(0) % 100).tolist() == games


def test_cli_lists_each_rejected_row_with_its_reason(store, write, cli):
    reasons = {
        "2024-01-02,MTL,TOR,2.4,2.6": "not a two-way price",
        "2024-01-02,MTL,TOR,,": "no price",
        "2024-01-02,MTL,TOR,05-Apr,4/6": "a fraction into a date",
        "2024-01-02,MTL,New York,100,-120": "'New York' is not the name of one NHL team",
        "2024-03-02,MTL,TOR,100,-120": "no game between these teams",
        "2024-01-02,MTL,TOR,100,-120,live": "the timing is not one of",
        "2024-01-02,MTL,TOR,100,-120,,4.2": "not a three-way",
    }
    outcome = cli("odds", "import", write(f"{HEADER},timing,draw", *reasons, GOOD))
    assert stored(store) == {2: (130, -150)}
    listed = [line for line in outcome.err.splitlines() if line.startswith("Left out")]
    for row, (line, reason) in enumerate(zip(listed, reasons.values(), strict=True), start=2):
        assert f"odds.csv, row {row} " in line
        assert reason in line


def test_cli_truncates_rejected_rows_and_writes_full_report(store, write, cli, tmp_path):
    path = write(HEADER, GOOD, *["2024-01-02,Laval,TOR,100,-120"] * 30)
    assert "and 29 more" in cli("odds", "import", path).err
    cli("odds", "import", path, "--report", tmp_path / "report.csv")
    assert pd.read_csv(tmp_path / "report.csv").row.tolist() == list(range(3, 33))
    assert "would overwrite" in cli("odds", "import", path, "--report", path).err


def test_conflicting_rows_are_both_rejected(store, write):
    first = write(HEADER, GOOD, "2024-01-13,NYR,STL,-150,130", "2024-01-02,MTL,TOR,100,-120")
    second = write(HEADER, GOOD, "2024-01-02,MTL,TOR,110,-130", name="second.csv")
    left_out = import_odds([first, second]).left_out
    assert stored(store) == {2: (130, -150)}
    assert left_out.reason.str.split(" has").str[0].tolist() == ["second.csv, row 3", "odds.csv, row 4"]


def test_import_is_idempotent_and_counts_replacements(store, write):
    import_odds(write(HEADER, GOOD))
    before = store.load()
    assert import_odds(write(HEADER, GOOD)).summary.unchanged.item() == 1
    assert store.load() == before
    assert import_odds(write(HEADER, "2024-01-13,STL,NYR,140,-160")).summary.replaced.item() == 1
    assert stored(store) == {2: (140, -160)}


def test_options_set_source_timing_and_date_order(store, write, cli):
    path = write(HEADER, "01/02/2024,MTL,TOR,130,-150")
    assert "--date-order" in cli("odds", "import", path).err
    cli("odds", "import", path, "--date-order", "month-first", "--timing", "open", "--source", "Mine")
    assert store.load().read("odds").to_numpy().tolist() == [[2023020001, "mine", "open", 130, -150]]


def test_book_column_keeps_each_books_price(store, write):
    import_odds(write(f"{HEADER},Bookmaker", f"{GOOD},A", "2024-01-13,STL,NYR,140,-160,B"))
    assert store.load().read("odds").set_index("source").home_ml.to_dict() == {"a": 130, "b": 140}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["team,season,goals", "MTL,2023,3"], "no column for date, home"),
        ([HEADER, GOOD, "soon,MTL,TOR,100,-120"], "row 3: date 'soon'"),
        (['{"message": "no"}'], "holds no odds"),
        (["[{]"], "not valid JSON"),
    ],
)
def test_unreadable_file_aborts_the_import(store, write, lines, message):
    with pytest.raises(InputError, match=f"(?s)bad.csv.*{message}"):
        import_odds([write(HEADER, GOOD), write(*lines, name="bad.csv")])
    assert stored(store) == {}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([""], "is empty"),
        ([HEADER, "2019-01-13,STL,NYR,130,-150"], "no usable price.*row 2.*no game between"),
        ([HEADER, "x,y,z,1,2"], "no usable price.*'y' is not the name"),
        (["date,home,away,home_odds_p1,away_odds_p1", GOOD], "no columns of prices.*part of the game"),
        ([SBR[0], *SBR[3:5]], "--season"),
    ],
)
def test_file_without_prices_raises_only_when_alone(store, write, caplog, lines, message):
    invalid = write(*lines, name="bad.csv")
    with pytest.raises(InputError, match=f"(?s)bad.csv.*{message}.*Nothing was imported"):
        import_odds(invalid)
    import_odds([invalid, write(HEADER, GOOD)])
    assert stored(store) == {2: (130, -150)}
    assert re.search(f"(?s)bad.csv.*{message}", caplog.text)


@pytest.mark.parametrize("content", [HEADER, SBR[0], "[]"])
def test_file_without_rows_is_no_prices_and_no_error(store, write, cli, content):
    outcome = cli("odds", "import", write(content, name="none.csv"))
    assert outcome.status == 0 and "no prices" in outcome.err
    assert import_odds([write(content, name="none.csv"), write(HEADER, GOOD)]).summary.new.tolist() == [1]


def test_file_with_only_conflicts_does_not_stop_others(store, write):
    first = write(HEADER, GOOD, "2024-01-02,MTL,TOR,100,-120")
    second = write(HEADER, "2024-01-02,MTL,TOR,110,-130", name="second.csv")
    assert len(import_odds([first, second]).left_out) == 2
    assert stored(store) == {2: (130, -150)}


def test_each_file_is_opened_once(store, write, monkeypatch):
    path = write(HEADER, GOOD)
    opened = []
    open_file = Path.open
    monkeypatch.setattr(
        Path, "open", lambda file, *how, **more: opened.append(file) or open_file(file, *how, **more)
    )
    import_odds(path)
    assert opened.count(path) == 1


def test_empty_workspace_error_suggests_sync(write):
    with pytest.raises(NotEnoughDataError, match="salad sync"):
        import_odds(write(HEADER, GOOD))


def test_odds_api_response_is_stored_as_quotes(store, write, response):
    files = [write(json.dumps(response), name="response.json"), write(HEADER, GOOD)]
    assert import_odds(files).summary.new.tolist() == [1, 1, 1]
    assert import_odds(files).summary.unchanged.tolist() == [1, 1, 1]
    assert store.load().read("quotes").home_ml.tolist() == [130]


def test_sbr_season_is_inferred_from_games_not_file_name(store, write):
    left_out = import_odds(write(*SBR, "117,1,V,Buffalo,200,210", name="nhl odds 2022-23.csv")).left_out
    assert set(store.load().read("odds").game_id // 1_000_000) == {2023}
    assert stored(store, "close") == {
        1: (130, -150),
        2: (100, -120),
        3: (160, -180),
        4: (-250, 210),
        8: (-135, 115),
    }
    assert stored(store, "open") == {1: (120, -140), 3: (150, -170), 4: (-240, 200), 8: (-130, 110)}
    assert set(left_out.row) == {6, 12}


def test_ambiguous_sbr_season_requires_season_option(store, write):
    path = write(SBR[0], *SBR[3:5])
    with pytest.raises(InputError, match="--season"):
        import_odds(path)
    import_odds(path, season=2022)
    assert set(store.load().read("odds").game_id) == {2022020001}


CELLS = st.text(max_size=8) | st.sampled_from(
    ["", "45293", "1/2/24", "2024-01-13T19:00Z", "229", "N", "-110"]
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([[HEADER, GOOD], SBR]),
    st.lists(st.tuples(st.integers(0), st.integers(0), CELLS), max_size=3),
)
def test_corrupt_file_gives_valid_prices_or_input_error(made_up_tables, write, lines, edits):
    grid = [line.split(",") for line in lines]
    for row, column, text in edits:
        grid[1 + row % (len(grid) - 1)][column % len(grid[0])] = text
    try:
        read = read_offers(write(*map(",".join, grid)), made_up_tables)
    except InputError as error:
        assert "odds.csv" in str(error)
    else:
        assert read.reason.notna().all()
        assert read.loc[read.reason.eq(""), ["game_id", "first_price", "second_price"]].notna().all(axis=None)


def test_real_files_agree_with_the_odds_table(real_games, real_tables, shared_nhl):
    files = [*shared_nhl.glob("user-files/sbro*"), *shared_nhl.glob("user-files/oddsportal*")]
    result = import_odds(files)
    odds = real_games.load().read("odds")
    both = odds.merge(real_tables.read("odds"), on=["game_id", "source", "timing"])
    assert both.home_ml_x.equals(both.home_ml_y)
    assert both.away_ml_x.equals(both.away_ml_y)
    # The price check rejects three closes that are far from their opens, and the table lacks one opening line.
    assert (len(odds), len(both)) == (7060, 7059)
    assert result.left_out.query("market == 'moneyline'").reason.str.contains("no price|'Team |a typo").all()
    lines = real_games.load().read("lines")
    known = lines.merge(pd.read_parquet(shared_nhl / "lines" / "lines.parquet"), on=list(lines.columns[:4]))
    assert len(known) > 4500 and set(known.market) == {"total", "puck_line"}
    for column in ("line", "first_price", "second_price"):
        assert known[f"{column}_x"].eq(known[f"{column}_y"]).mean() > 0.999


def test_real_sbr_sheet_is_rejected_without_its_season(real_games, shared_nhl):
    real_games.update(lambda tables: Tables({k: v for k, v in tables.parts.items() if k[1] != 2018}))
    with pytest.raises(InputError, match="do not fit exactly one season"):
        import_odds(shared_nhl / "user-files" / "sbro-nhl-odds-2018-19.xlsx")


@pytest.mark.parametrize("zone", ["UTC", "Europe/Helsinki", "Australia/Sydney", "America/Los_Angeles"])
def test_real_season_of_back_to_backs_matches_in_any_time_zone(real_tables, write, zone):
    games = real_tables.games.query("season == 2020")
    days = games.start_utc.dt.tz_convert(zone).dt.date
    path = write(
        games.assign(date=days, home_odds=-110, away_odds=-110)[HEADER.split(",")].to_csv(index=False)
    )
    found = read_offers(path, real_tables).game_id
    assert (found.isna() | found.eq(games.game_id.to_numpy())).all()
    indistinguishable = games.assign(date=days).duplicated(["date", "home", "away"], keep=False)
    assert found.isna().tolist() == indistinguishable.tolist()
