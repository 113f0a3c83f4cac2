"""Tonight's lineups: the feeds' calls, set minutes, saved news, newcomers, and stakes that rest on a goalie."""

import io
import json
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pandas as pd
import pytest

import salad
from salad import Change
from salad.cache import Cache
from salad.cli.slate_output import format_timezone
from salad.data.schemas import GOALIES, INJURIES
from salad.data.tables import Tables
from salad.features.config import FeatureConfig
from salad.features.history import History
from salad.features.skater_rates import SkaterRates
from salad.forecast.lineup_overrides import load_saved_overrides, read_lineup_file
from salad.hockey import calendar
from salad.utils.errors import InputError
from salad.utils.workspace import Workspace
from tests.conftest import TINY
from tests.small_league import (
    DAY,
    SEASON,
    TODAY,
    build_moneylines,
    get_frames,
    get_full_tables,
    merge_frames,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

pytestmark = pytest.mark.slow


def slate(*changes, day=None, overrides=None):
    return salad.open_forecaster(day, TINY, overrides).forecast(changes)


def filter_chicago(players, position):
    return players[players.team.eq("CHI") & players.position.eq(position)]


def add_feed_report(source, player, status, team="CHI"):
    row = {"source": source, "seen_utc": calendar.now(), "player_id": player, "team": team, "status": status}
    merge_frames(news=pd.DataFrame([row]).assign(date=TODAY, until=TODAY))


def test_expected_goalie_has_85_percent_start_probability(morning):
    backup = filter_chicago(slate().lineups, "G").iloc[1]
    assert backup.chance < 0.5
    add_feed_report(GOALIES, backup.player_id, "expected")
    goalies = filter_chicago(slate().lineups, "G")
    assert goalies.player_id.iloc[0] == backup.player_id
    assert [goalies.chance.iloc[0], goalies.chance.sum()] == pytest.approx([0.85, 1])


def test_returning_starter_regains_start_probability(morning):
    usual = slate().lineups
    tables = truncate_frames(get_frames())
    starts = tables["goalies"].query("game_id > 2021000000").groupby("player_id").starter.sum()
    starter = starts[usual.player_id[usual.position == "G"]].idxmax()
    away = tables["goalies"].player_id.eq(starter) & (tables["goalies"].game_id > 2022020012)
    call_up = tables["players"].query("position == 'G'").head(1).assign(player_id=77, name="Call Up")
    tables["goalies"].loc[away, "player_id"] = 77
    store_frames(tables | {"players": pd.concat([tables["players"], call_up])})
    merge_frames(rosters=usual[["team", "player_id"]].assign(date=TODAY))

    def chance():
        lineups = slate().lineups
        return lineups.chance[lineups.player_id == starter].sum()

    missing = chance()
    add_feed_report(INJURIES, filter_chicago(usual, "F").player_id.iloc[0], "out")
    assert chance() > max(0.35, missing + 0.15)


def test_minutes_override_redistributes_ice_time_and_changes_forecast(morning):
    before = slate()
    forwards = filter_chicago(before.players, "F")
    star = forwards.nlargest(1, "points").iloc[0]
    plays = slate(Change(star["name"], "in"))
    after = slate(Change(star["name"], "in", minutes=star.minutes / 2))
    halved = filter_chicago(after.players, "F").set_index("player_id")
    assert halved.loc[star.player_id, ["minutes", "chance"]].tolist() == [star.minutes / 2, 1]
    assert halved.minutes @ halved.chance == pytest.approx(178)
    assert halved.shots[star.player_id] / star.shots == pytest.approx(0.5, abs=0.12)
    assert filter_chicago(after.players, "D").minutes.sum() == pytest.approx(
        filter_chicago(plays.players, "D").minutes.sum()
    )
    assert after.games.p_home[0] != plays.games.p_home[0]
    assert after.games.p_home[1] == pytest.approx(before.games.p_home[1])

    forecaster = salad.open_forecaster(config=TINY)
    lineups = forecaster.projection.project_lineups(forecaster.games)

    def worth(minutes):
        matrix = forecaster.projection.build_matrix(
            forecaster.games, replace(lineups, minutes={star.player_id: minutes})
        )
        return matrix.features[["home.roster.war", "home.roster.value"]].iloc[0]

    assert (worth(5) < worth(25)).all()


def test_minutes_override_from_option_or_file_is_saved(morning, cli, tmp_path):
    name = filter_chicago(slate().lineups, "F").name.iloc[0]
    options = ["--config", TINY, "--offline"]

    def minutes(*arguments):
        players = pd.read_csv(io.StringIO(cli("players", *options, *arguments, "--format", "csv").out))
        return players.minutes[players.name == name].item()

    (path := tmp_path / "lineups.csv").write_text(f"player;status;TOI\n{name};;23,5\n")
    assert minutes("--lineup-file", path) == minutes("--in", name, "--minutes", f"{name}=23:30") == 23.5
    assert cli("markets", *options, "--minutes", f"{name}=9", "--what-if").status == 0
    assert minutes() not in (9, 23.5)
    assert f"{name} plays 21 minutes" in cli("forecast", *options, "--minutes", f"{name} = 21").out
    assert minutes() == 21
    run_forecast(minutes=[f"{name}=22"])
    assert minutes() == 22
    assert json.loads((morning / "injuries.json").read_text())["format_version"] == 3


@pytest.mark.parametrize(
    "options, reason",
    [
        ({"minutes": ["Skater 0167"]}, "has no ice time"),
        ({"minutes": ["Skater 0167=lots"]}, "not an ice time"),
        ({"minutes": ["Skater 0167=0"]}, "from 1 to 40"),
        ({"minutes": ["Goalie 0180=30"]}, "minutes requires a skater"),
        ({"minutes": ["Skater 0167=20", "Skater 0167=21"]}, "Conflicting lineup overrides"),
        ({"minutes": ["Skater 0167=20"], "out": ["Skater 0167"]}, "Conflicting lineup overrides"),
    ],
)
def test_invalid_minutes_raise(morning, options, reason):
    with pytest.raises(InputError, match=reason):
        run_forecast(**options)
    assert not (morning / "injuries.json").exists()


def test_excess_team_minutes_raise_and_file_error_names_row(morning, tmp_path):
    with pytest.raises(InputError, match="CHI's defencemen are given 160 minutes"):
        run_forecast(minutes=[f"{name}=40" for name in filter_chicago(slate().lineups, "D").name[:4]])
    (path := tmp_path / "lineups.csv").write_text("player,status,minutes\nA,in,21:30:00\nB,in,a lot\n")
    with pytest.raises(InputError, match="row 3: 'a lot' is not an ice time"):
        read_lineup_file(path)


def test_override_for_today_keeps_later_override(morning):
    goalie = filter_chicago(slate().lineups, "G").name.iloc[0]
    thursday = TODAY + 3 * DAY

    def statuses(*days):
        return [load_saved_overrides(Workspace.from_home(), day).status.tolist() for day in days]

    run_forecast(thursday, goalies=[goalie])
    run_forecast(goalies=[goalie])
    assert statuses(TODAY, TODAY + DAY, thursday) == [["start"], [], ["start"]]
    run_forecast(out=[f"{goalie} until {TODAY + DAY:%Y-%m-%d}"])
    assert statuses(TODAY, TODAY + DAY, thursday) == [["out"], ["out"], ["start"]]
    run_forecast(out=[f"{goalie} until {thursday + DAY:%Y-%m-%d}"])
    assert statuses(thursday, thursday + DAY) == [["out"], ["out"]], "newer news of the same day counts"
    run_forecast(thursday, skaters_in=[goalie])
    assert statuses(TODAY + 2 * DAY, thursday, thursday + DAY) == [["out"], ["in"], []]


def test_news_and_rosters_apply_after_midnight_while_games_are_live(morning, monkeypatch):
    usual = slate().lineups
    traded = usual.query("team == 'ANA' and position == 'D'").head(1).assign(team="CHI")
    merge_frames(
        rosters=pd.concat([usual.query("team == 'CHI'"), traded])[["team", "player_id"]].assign(date=TODAY)
    )
    add_feed_report(INJURIES, filter_chicago(usual, "F").player_id.iloc[0], "out")
    evening = run_forecast(goalies=[filter_chicago(usual, "G").name.iloc[1]])
    columns = ["p_home", "home_goalies", "home_changes", "home_news"]

    set_clock(monkeypatch, TODAY + DAY, hour=0.25)
    pd.testing.assert_frame_equal(run_forecast(TODAY)[columns], evening[columns])
    assert len(salad.read_ledger()) == 2
    set_clock(monkeypatch, TODAY + DAY, hour=9)
    assert run_forecast(TODAY).home_news[0] == ""


def test_goalie_risk_names_starter_who_removes_stake(morning, cli):
    usual = slate()
    quote = {"game_id": usual.games.game_id[0], "book": "book", "quoted_utc": calendar.now()}
    merge_frames(quotes=pd.DataFrame([quote | build_moneylines(usual.games.p_home[0] - 0.07, margin=1)]))
    edge = slate().games.edge[0]
    goalies = usual.lineups.query("team in ('CHI', 'BUF') and position == 'G' and chance >= 0.1")
    edges = {name: slate(Change(name, "start")).games.edge[0] for name in goalies.name}
    lowest, next_lowest = sorted(edges, key=edges.get)[:2]
    assert edges[lowest] < edge

    def risk(least_edge):
        games = slate(overrides=[f"stakes.min_edge={least_edge}"]).games
        assert games.stake[0] > 0 and games.goalie_risk[1] == ""
        return games.goalie_risk[0]

    assert risk(edges[lowest] - 1e-5) == ""
    assert risk(edges[lowest] + 1e-5) == f"CHI: no bet if {lowest} starts"
    assert next_lowest not in risk(edges[next_lowest] - 1e-5)
    assert next_lowest in risk(edges[next_lowest] + 1e-5)
    options = ["--config", TINY, "--offline", "--what-if", "--set", f"stakes.min_edge={edges[lowest] + 1e-5}"]
    for command in ("forecast", "markets"):
        assert f"no bet if {lowest} starts" in cli(command, *options).out
        assert "no bet if" not in cli(command, *options, "--goalie", lowest).out


def test_rookie_minutes_depend_on_age_then_first_games():
    tables = get_frames()
    skaters = tables["skaters"]
    forwards = skaters[skaters.position.ne("D") & (skaters.game_id < SEASON * 1_000_000)]
    games = forwards.groupby(["player_id", forwards.game_id // 1_000_000]).game_id.transform("size")
    replacement = forwards.toi_seconds[games < 30].mean() / 60
    teenagers = forwards.groupby("player_id").toi_seconds.mean().nlargest(8).index
    of_teenagers = forwards.toi_seconds[forwards.player_id.isin(teenagers)] / 60
    lead = (of_teenagers.mean() - replacement) * len(of_teenagers) / (len(of_teenagers) + 100)

    players = tables["players"].assign(birth_date=pd.Timestamp("1995-01-01"))
    players.loc[players.player_id.isin(teenagers), "birth_date"] = pd.Timestamp("2003-06-01")
    births = [TODAY - pd.Timedelta(days=365.25 * age).floor("D") for age in (18, 20, 25)]
    newcomers = players.head(3).assign(player_id=[1, 2, 3], position="C", birth_date=births)
    first_games = get_full_tables().games.query("date >= @TODAY").drop_duplicates("date").head(3)
    debut = skaters.head(3).assign(
        player_id=1, game_id=first_games.game_id.to_numpy(), position="C", toi_seconds=1500
    )
    tables |= {"players": pd.concat([players, newcomers]), "skaters": pd.concat([skaters, debut])}
    rates = SkaterRates(History(Tables.from_frames(tables), SEASON, FeatureConfig(), Cache()))

    def minutes(day):
        return rates(pd.DataFrame({"player_id": [1, 2, 3], "is_defence": False, "as_of": day})).usual_minutes

    assert lead > 2
    assert minutes(TODAY).tolist() == pytest.approx(
        [replacement + lead, replacement + lead / 2, replacement], abs=0.01
    )
    assert minutes(first_games.date.max() + DAY)[0] == pytest.approx(25, abs=1.5)


@pytest.mark.parametrize(
    "name, hours, label",
    [
        ("EST", -5, "EST"),
        ("Eastern Standard Time", -5, "UTC-05"),
        ("Newfoundland Standard Time", -3.5, "UTC-0330"),
    ],
)
def test_time_zone_label_is_abbreviated(name, hours, label):
    assert format_timezone(datetime(2024, 1, 13, tzinfo=timezone(timedelta(hours=hours), name))) == label
