"""Lineup overrides: parsing, validation, persistence and their effect on the projected lineups."""

import pandas as pd
import pytest

import salad
from salad.forecast.lineup_overrides import (
    MAX_FILE_ROWS,
    LineupOverride,
    read_lineup_file,
    select_active_overrides,
)
from salad.utils.errors import InputError
from tests.conftest import TINY
from tests.small_league import (
    DAY,
    TODAY,
    get_frames,
    get_full_tables,
    merge_frames,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

UNTIL = pd.Timestamp("2022-11-20")


def project_lineups(*lineup_overrides):
    """Return today's projected lineups with `lineup_overrides`."""
    return salad.open_forecaster(config=TINY).predict(lineup_overrides, None).lineups


def get_likeliest_player(players, team, position):
    """Return the row of `players` with the highest `chance` for `team` and `position`."""
    return players[(players.team == team) & (players.position == position)].nlargest(1, "chance").iloc[0]


def get_player_teams(players, player):
    """Return the teams for which `players` lists `player`."""
    return players.team[players.player_id == player.player_id].tolist()


def rename_players(names):
    """Store `names`, a mapping from player id to name."""
    merge_frames(
        players=get_full_tables().players.loc[list(names)].assign(name=list(names.values())).reset_index()
    )


@pytest.mark.slow
def test_forecast_is_weighted_mean_over_possible_starters(morning):
    forecaster = salad.open_forecaster(config=TINY)
    slate = forecaster.forecast()
    goalies = slate.lineups.query("team == 'CHI' and position == 'G'")
    confirmed = [forecaster.forecast([LineupOverride(name, "start")]).games for name in goalies.name]
    assert len(goalies) > 1 and confirmed[0].p_home[0] != confirmed[1].p_home[0]
    assert slate.games.p_home[0] == pytest.approx(goalies.chance @ [games.p_home[0] for games in confirmed])
    assert confirmed[0].home_goalies[0] == f"{goalies.name.iloc[0]} confirmed"
    assert not (morning / "ledger").exists()


@pytest.mark.slow
def test_transferred_skater_fills_slot_at_same_position(morning):
    baseline = project_lineups()
    for position in "DF":
        new_player = get_likeliest_player(baseline, "ANA", position)
        players = project_lineups(LineupOverride.parse(f"{new_player['name']} for Chicago", "in"))
        assert get_player_teams(players, new_player) == ["CHI"]
        assert players.query("team == 'CHI'").groupby("position").chance.sum()[
            ["F", "D"]
        ].tolist() == pytest.approx([12, 6], abs=0.1)
        assert players.chance[players.player_id == new_player.player_id].item() == 1


@pytest.mark.slow
def test_transferred_goalie_is_candidate_but_not_confirmed(morning):
    new_player = get_likeliest_player(project_lineups(), "BUF", "G")
    players = project_lineups(LineupOverride(new_player["name"], "in", team="CHI"))
    assert get_player_teams(players, new_player) == ["CHI"]
    assert len(players.query("team == 'CHI' and position == 'G'")) > 1


@pytest.mark.slow
def test_out_override_persists_for_its_day_or_until_its_end_date(morning):
    injured, scratched = (
        get_likeliest_player(project_lineups(), "CHI", "F")["name"],
        get_likeliest_player(project_lineups(), "CHI", "D")["name"],
    )
    lineup_overrides = run_forecast(out=[f"{injured} until 2022-10-27", scratched]).home_changes[0]
    assert (
        injured in lineup_overrides.partition("out:")[2]
        and scratched in lineup_overrides.partition("out:")[2]
    )
    assert f"{scratched} is out (you)" in run_forecast().home_news[0]
    thursday = run_forecast("2022-10-27").away_changes[1]
    assert injured in thursday and scratched not in thursday
    assert injured not in run_forecast("2022-10-28").query("home == 'CHI'").home_changes.item()
    run_forecast(skaters_in=[injured])
    assert injured not in run_forecast().home_changes[0]


@pytest.mark.slow
def test_override_saved_on_day_without_games_applies_except_in_replays(morning, monkeypatch):
    goalie = get_likeliest_player(project_lineups(), "BUF", "G")["name"]
    store_frames(truncate_frames(get_frames(), TODAY + DAY))
    set_clock(monkeypatch, TODAY + DAY)
    assert run_forecast(out=[f"{goalie} until 2022-12-01"]).empty
    wednesday = run_forecast("2022-10-26")
    assert goalie not in wednesday.home_goalies[0] and goalie in wednesday.home_changes[0]
    assert goalie in run_forecast(TODAY).away_goalies[0]
    assert goalie not in run_forecast(TODAY, out=[goalie]).away_goalies[0], "a what-if"
    assert goalie in run_forecast(TODAY).away_goalies[0]


@pytest.mark.slow
def test_team_comes_from_newer_of_roster_and_last_game(morning):
    baseline = project_lineups()
    traded, chicago = (
        get_likeliest_player(baseline, "ANA", "D"),
        baseline.player_id[baseline.team == "CHI"].tolist(),
    )
    roster = pd.DataFrame({"team": "CHI", "player_id": [*chicago[:-1], traded.player_id]})
    merge_frames(rosters=roster.assign(date=TODAY - 10 * DAY))  # he has played for ANA since
    assert get_player_teams(project_lineups(), traded) == ["ANA"]
    merge_frames(rosters=roster.assign(date=TODAY))
    assert get_player_teams(project_lineups(), traded) == ["CHI"]
    assert salad.open_forecaster(config=TINY).day_news.team_of[traded.player_id] == "CHI"


@pytest.mark.slow
def test_ambiguous_name_lists_candidates_and_is_resolved_by_team(morning):
    baseline = project_lineups()
    one, other = get_likeliest_player(baseline, "CHI", "F"), get_likeliest_player(baseline, "ANA", "D")
    rename_players({one.player_id: "Sam Twin", other.player_id: "Sam Twin"})
    with pytest.raises(InputError, match=rf"could be 2 players.*\(D, ANA, id {other.player_id}\)"):
        run_forecast(out=["sam twin"])
    players = project_lineups(LineupOverride.parse("Twin for Ducks", "out"))
    assert (get_player_teams(players, one), get_player_teams(players, other)) == (["CHI"], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options, expected_message",
    [
        ({"goalies": ["Goalie 0180", "Goalie 0256"]}, "cannot both start for CHI"),
        (
            {"goalies": ["Goalie 0180"], "out": ["Goalie 0180"]},
            "Conflicting.*status='start' and status='out'",
        ),
        ({"goalies": ["Skater 0167"]}, "not a goalie"),
        ({"goalies": ["Goalie 0180 for BOS"]}, "has no game"),
        ({"skaters_in": ["Skater 0167 for Nowhere"]}, "not a team"),
        ({"skaters_in": ["Skater 0167 until 2022-11-01"]}, "until requires status"),
        ({"skaters_in": [f"{1_000_000 + n} for CHI" for n in range(1, 40)]}, "skaters are in for CHI"),
        ({"out": ["Skater 0167 until 01/11/2022"]}, "year first"),
        ({"out": ["Skater 0167 until 2022-11-01", "Nobody"]}, "No player is called 'Nobody'"),
    ],
)
def test_invalid_override_is_rejected_without_writing_files(morning, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_forecast(**options)
    assert not (morning / "ledger").exists() and not (morning / "injuries.json").exists()


@pytest.mark.slow
def test_lineup_file_matches_options_and_reports_row_number(morning, tmp_path):
    path = tmp_path / "lineups.csv"
    path.write_text("player,status,date\nGoalie 0256,start,2022-10-22\nGoalie 0180,start,2022-10-24\n")
    pd.testing.assert_frame_equal(run_forecast(lineup_file=path), run_forecast(goalies=["Goalie 0180"]))
    path.write_text("player,status\nGoalie 0180,start\n\nNobody,out\n")
    with pytest.raises(InputError, match=r"lineups\.csv, row 4: No player"):
        run_forecast(lineup_file=path)


@pytest.mark.parametrize(
    "text",
    [
        "player,status,until\nZoé A,start,\nB,out,2022-11-20\n",
        "\ufeffTonight\r\n\r\nName;STATUS;End date\r\nZoé A;Confirmed;-\r\n;;\r\nB;IR;20.11.2022\r\n",
        "Until\tPlayer\tStatus\tNote\nn/a\t Zoé A \tStarter\nNov 20, 2022\tB\tinjured\tknee\n",
    ],
)
def test_lineup_file_accepts_delimiters_aliases_and_date_formats(tmp_path, text):
    (path := tmp_path / "lineups.csv").write_text(text, encoding="utf-8")
    assert [override[:4] for override in read_lineup_file(path)] == [
        ("Zoé A", "start", None, None),
        ("B", "out", UNTIL, None),
    ]


@pytest.mark.parametrize(
    "rows, expected_message",
    [
        ("A,out,01/11/2022", "row 2: .* day first or month first"),
        ("A,maybe,", "row 2: status is 'maybe'"),
        ("A,out,\n" * (MAX_FILE_ROWS + 1), "the limit"),
    ],
    ids=["date", "status", "size"],
)
def test_invalid_lineup_file_is_rejected(tmp_path, rows, expected_message):
    (path := tmp_path / "lineups.csv").write_text(f"player,status,until\n{rows}")
    with pytest.raises(InputError, match=expected_message):
        read_lineup_file(path)


def test_override_applies_only_within_date_range(caplog):
    lineup_overrides = [
        LineupOverride("always", "out"),
        LineupOverride("healed", "out", TODAY - DAY),
        LineupOverride("since", "out", UNTIL, date=TODAY - DAY),
        LineupOverride("yesterday", "start", date=TODAY - DAY),
        LineupOverride("tomorrow", "out", UNTIL, date=TODAY + DAY),
    ]
    assert [override.player for override in select_active_overrides(lineup_overrides, TODAY)] == [
        "always",
        "since",
    ]
    assert "healed, yesterday, tomorrow" in caplog.text
