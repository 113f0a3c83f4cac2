"""The effect of rest, injuries and trades on season strength, checked against the formulas in the manual."""

import io

import numpy as np
import pandas as pd
import pytest

import salad
from salad import Change
from salad.cache import Cache
from salad.data.schemas import INJURIES, SCRATCHES
from salad.data.store import Store
from salad.data.tables import Tables
from salad.features.config import FeatureConfig
from salad.features.matrix import select_fixtures
from salad.forecast.ratings import Ratings
from salad.forecast.season_odds import simulate_from_ratings
from salad.hockey import calendar
from salad.utils.workspace import Workspace
from tests.conftest import TINY
from tests.small_league import (
    DAY,
    OPENING_NIGHT,
    SEASON,
    TODAY,
    get_frames,
    get_full_tables,
    merge_frames,
    run_forecast,
    set_clock,
    store_frames,
    truncate_frames,
)

pytestmark = pytest.mark.slow

SKATERS_WEIGHT = 0.55
GOALS_PER_WAR = 5.5 / 82
TEAM_COUNT = 8


def open_test_ratings(*lineup_overrides, day=None):
    """Return the ratings on `day` with `lineup_overrides` and the `TINY` config."""
    return salad.open_ratings(day, TINY, changes=lineup_overrides)


def get_rated_skaters(day=TODAY):
    """Return the active skaters on `day` with their forecast rating in `goals` per game, sorted by `minutes`."""
    ratings = open_test_ratings(day=day)
    skaters = ratings.skaters[["player_id", "name", "team"]].assign(
        is_defence=ratings.skaters.position == "D", as_of=day
    )
    skater_ratings = ratings.featurizer.get_family("roster").skater_ratings(skaters)
    skaters = skaters.assign(
        goals=skater_ratings.forecast_rating * GOALS_PER_WAR, minutes=skater_ratings["minutes.decay25"]
    )
    return skaters.sort_values("minutes", ascending=False)


def get_forwards(team, day=TODAY):
    """Return the rows of `get_rated_skaters` for the forwards of `team`."""
    return get_rated_skaters(day).query("team == @team and not is_defence")


def store_rosters(excluded_ids=()):
    """Store today's rosters with every active player except `excluded_ids`."""
    ratings = open_test_ratings()
    players = pd.concat([ratings.skaters, ratings.goalies])
    merge_frames(
        rosters=players.loc[~players.player_id.isin(excluded_ids), ["team", "player_id"]].assign(date=TODAY)
    )


def store_report(player, team, until=None, status="out", source=INJURIES, hours_ago=1):
    """Store a list from `source`, fetched `hours_ago`, that reports only `player`."""
    seen = calendar.now() - pd.Timedelta(hours=hours_ago)
    row = {
        "source": source,
        "seen_utc": seen,
        "player_id": player,
        "team": team,
        "status": status,
        "date": TODAY,
    }
    merge_frames(news=pd.DataFrame([row]).assign(until=pd.to_datetime([until])))


def store_rosters_and_injury_list():
    """Store rosters, and an injury list that names only a forward of BUF."""
    store_rosters()
    store_report(get_forwards("BUF").player_id.iloc[-1], "BUF")


def remove_appearances(tables, player, games):
    """Return the frames `tables` without the box scores of `player` in `games`."""
    skaters = tables["skaters"]
    return tables | {
        "skaters": skaters[~(skaters.player_id.eq(player) & skaters.game_id.isin(games.game_id))]
    }


def get_team_games(team, games):
    """Return the rows of `games` that `team` plays in `SEASON`, sorted by date."""
    return games[games.season.eq(SEASON) & (games.home.eq(team) | games.away.eq(team))].sort_values("date")


def get_strength_difference(team, rival, ratings):
    """Return the daily strength of `team` minus that of `rival`."""
    return ratings.strength_by_day[team] - ratings.strength_by_day[rival]


def get_lineup_probability(player, day=TODAY):
    """Return the probability that `player` is in the projected lineup on `day`."""
    lineups = salad.open_forecaster(day, TINY).predict((), None).lineups
    return lineups.chance[lineups.player_id == player].sum()


def test_trade_changes_strength_by_value_over_replaced_player(morning):
    store_rosters_and_injury_list()
    old_team_forwards = get_forwards("ANA")
    new_team_forwards = get_forwards("CHI")
    star = old_team_forwards.iloc[0]
    loss = SKATERS_WEIGHT * (star.goals - old_team_forwards.goals.iloc[12:13].sum())
    gain = SKATERS_WEIGHT * (star.goals - new_team_forwards.goals.iloc[11])
    assert min(loss, gain) > 0.02

    after = open_test_ratings(Change.parse(f"{star['name']} for Chicago", "in"))
    strength_change = after.teams.set_index("team").eval("strength - strength_before")
    mean_shift = (gain - loss) / TEAM_COUNT
    assert (strength_change + mean_shift)[["CHI", "ANA", "BUF"]].tolist() == pytest.approx(
        [gain, -loss, 0], abs=1e-6
    )
    assert after.skaters.team[after.skaters.player_id == star.player_id].item() == "CHI"
    assert not (morning / "injuries.json").exists()


def test_absence_reduces_strength_only_on_its_days_for_every_source(morning):
    store_rosters_and_injury_list()
    forwards = get_forwards("CHI")
    star = forwards.iloc[0]
    cost = SKATERS_WEIGHT * (star.goals - forwards.goals.iloc[12:13].sum())
    healthy = get_strength_difference("CHI", "ANA", open_test_ratings())

    def get_daily_costs(*lineup_overrides):
        return (
            healthy - get_strength_difference("CHI", "ANA", open_test_ratings(*lineup_overrides))
        ).tolist()

    one_week_cost = pytest.approx([cost] * 7 + [0] * (len(healthy) - 7), abs=1e-6)
    assert get_daily_costs(Change(star["name"], "out", TODAY + 6 * DAY)) == one_week_cost
    assert get_daily_costs(Change(star["name"], "out")) == pytest.approx([cost] * len(healthy), abs=1e-6)

    # The roster leaves him out, as it does players on long-term leave, and tonight's scratch hides no return date.
    store_rosters(excluded_ids=[star.player_id])
    store_report(star.player_id, "CHI", until=TODAY + 7 * DAY, hours_ago=0.5)
    store_report(star.player_id, "CHI", until=TODAY, source=SCRATCHES)
    assert get_daily_costs() == one_week_cost
    games = get_team_games("CHI", get_full_tables().games).date.between(TODAY, TODAY + 6 * DAY).sum()
    assert open_test_ratings().absences[["name", "games_out"]].values.tolist() == [[star["name"], games]]
    assert get_daily_costs(Change(star["name"], "in")) == pytest.approx([0] * len(healthy), abs=1e-6)

    run_forecast(out=[f"{star['name']} until {TODAY + DAY:%Y-%m-%d}"])
    assert get_daily_costs()[:3] == pytest.approx([cost, cost, 0], abs=1e-6)
    store_frames(truncate_frames(get_frames()))
    merge_frames(rosters=pd.DataFrame({"team": ["BUF"], "player_id": star.player_id, "date": TODAY}))
    assert open_test_ratings().absences.query("player_id == @star.player_id").team.item() == "BUF", (
        "traded while hurt"
    )


def test_player_removed_from_injury_list_is_available(morning):
    star = get_forwards("CHI").iloc[0]
    tables = truncate_frames(get_frames())
    store_frames(remove_appearances(tables, star.player_id, get_team_games("CHI", tables["games"]).tail(3)))
    store_rosters()

    def get_daily_probabilities():
        lineups = open_test_ratings().season_lineups
        return lineups.dress_probabilities[lineups.skaters.player_id == star.player_id][0]

    # After 3 games, he misses k more with probability 5 / (5 + k). The next is 1, and 11 days later is 6.
    assert get_daily_probabilities()[[0, 11]] == pytest.approx([1 - 5 / 6, 1 - 5 / 11])
    assert get_lineup_probability(star.player_id) < 0.8

    other_player_id = get_forwards("BUF").player_id.iloc[-1]
    last_game = get_team_games("CHI", tables["games"]).start_utc.iloc[-1]
    store_report(other_player_id, "BUF", hours_ago=(calendar.now() - last_game) / pd.Timedelta(hours=1) + 1)
    assert get_lineup_probability(star.player_id) < 0.8, "a list from before his last game says nothing"
    store_report(star.player_id, "CHI", hours_ago=2)
    assert get_lineup_probability(star.player_id) == 0
    assert get_daily_probabilities()[[0, 11]] == pytest.approx([0, 1 - 5 / 10])
    store_report(other_player_id, "BUF")
    assert 0.97 < get_lineup_probability(star.player_id) < 1
    assert get_daily_probabilities().min() == 1


def test_player_rested_before_playoffs_is_available(morning, monkeypatch):
    monkeypatch.setitem(calendar._SHORT_SEASON_GAMES, SEASON, 26)
    opener = get_full_tables().games.query("season == @SEASON and playoff").iloc[0]
    regular = get_team_games(opener.home, get_full_tables().games.query("not playoff"))
    set_clock(monkeypatch, opener.date + 400 * DAY)
    store_frames(get_frames())
    star = get_forwards(opener.home, opener.date).iloc[0]

    def project_after_missing(games):
        store_frames(remove_appearances(get_frames(), star.player_id, regular.tail(games)))
        lineups = open_test_ratings(day=opener.date).season_lineups
        season_probabilities = lineups.dress_probabilities[lineups.skaters.player_id == star.player_id][0]
        return get_lineup_probability(star.player_id, opener.date), season_probabilities

    next_game_probability, season_probabilities = project_after_missing(1)
    assert next_game_probability > 0.9 and season_probabilities.min() == 1
    _, season_probabilities = project_after_missing(9)
    assert season_probabilities[0] == pytest.approx(1 - 8 / 9), "the six before the last three count"


def test_missing_box_score_does_not_count_as_absence(morning):
    tables = truncate_frames(get_frames())
    last_two = get_team_games("CHI", tables["games"]).game_id.tail(2)
    store_frames(
        tables | {name: tables[name][~tables[name].game_id.isin(last_two)] for name in ("skaters", "goalies")}
    )
    lineups = open_test_ratings().season_lineups
    assert lineups.skaters.query("team == 'CHI'").missed.eq(0).sum() == 18


def test_available_goalies_split_starts_by_workload(morning):
    store_rosters_and_injury_list()

    def get_chicago_goalies(*lineup_overrides):
        lineups = open_test_ratings(*lineup_overrides).season_lineups
        probabilities = {
            "today": lineups.start_probabilities[:, 0],
            "in_playoffs": lineups.start_probabilities[:, -1],
        }
        return (
            lineups.goalies.assign(**probabilities)
            .query("team == 'CHI'")
            .sort_values("workload", ascending=False)
        )

    goalies = get_chicago_goalies()
    workload = goalies.workload.to_numpy()
    assert goalies.today.tolist() == pytest.approx(workload / (workload.sum() + 0.03))
    assert goalies.in_playoffs.iloc[0] > goalies.today.iloc[0] > 0.5
    after_injury = get_chicago_goalies(Change(str(goalies.player_id.iloc[0]), "out", TODAY + DAY))
    assert after_injury.today.tolist() == pytest.approx(np.r_[0, workload[1:]] / (workload[1:].sum() + 0.03))
    assert after_injury.in_playoffs.tolist() == pytest.approx(goalies.in_playoffs.tolist())


def test_ratings_warn_for_teams_without_roster_or_games(morning, monkeypatch, caplog):
    open_test_ratings()
    assert "no roster" not in caplog.text
    store_frames(truncate_frames(get_frames(), OPENING_NIGHT))
    set_clock(monkeypatch, OPENING_NIGHT)
    merge_frames(
        rosters=open_test_ratings()
        .skaters.query("team == 'ANA'")[["team", "player_id"]]
        .assign(date=OPENING_NIGHT)
    )
    first, second = [record.message for record in caplog.records if "no roster" in record.message] + [None]
    assert first.startswith("ANA, ") and second is None
    caplog.clear()
    open_test_ratings()
    assert "CHI" in caplog.text and "ANA" not in caplog.text


@pytest.fixture(scope="module")
def full_league(full_league_tables, tmp_path_factory):
    home = tmp_path_factory.mktemp("full")
    Store(Workspace(home)).update(lambda _: full_league_tables)
    return {"home": home, "config": TINY, "day": "2021-10-20"}


def test_commands_show_baseline_columns_for_selected_team(full_league, cli, tmp_path):
    options = ["--home", full_league["home"], "--config", TINY, "--date", full_league["day"]]
    star = salad.ratings("skaters", **full_league).iloc[0]
    override_options = ["--team", star.team, "--out", star["name"]]

    def read_table(*arguments):
        return pd.read_csv(io.StringIO(cli(*arguments, *options, "--format", "csv").out))

    baseline = salad.simulate(runs=4000, **full_league).set_index("team").loc[star.team]
    (odds,) = read_table("simulate", "--runs", 4000, *override_options).itertuples()
    assert odds.p_cup_before == pytest.approx(baseline.p_cup) and odds.p_cup < baseline.p_cup
    assert odds.expected_points < odds.expected_points_before == pytest.approx(baseline.expected_points)
    for kind, column in {"series": "p_win_before", "points": "p_at_least_before"}.items():
        rows = read_table("simulate", kind, "--runs", 500, *override_options)
        assert set(rows.team) == {star.team} and rows[column].notna().any()
    (team,) = read_table("ratings", *override_options).itertuples()
    assert team.strength < team.strength_before
    (sheet := tmp_path / "changes.csv").write_text(f"player,status\n{star['name']},out\n")
    assert read_table("ratings", "--team", star.team, "--lineup-file", sheet).strength.item() == team.strength

    assert "out for the season" in cli("ratings", *options, *override_options).out
    assert "not a team" in cli("simulate", *options, "--team", "Nowhere").err
    assert "No player" in cli("simulate", *options, "--out", "Nobody").err


def test_resting_regulars_in_last_game_barely_moves_real_cup_odds(real_tables):
    recent = {
        key: part for key, part in real_tables.parts.items() if key[0] != "events" and not 0 < key[1] < 2022
    }
    tables = Tables(recent)
    ratings = Ratings(tables, pd.Timestamp("2024-04-18"), FeatureConfig(), Cache())
    next_day_ratings = ratings.copy_for_day(pd.Timestamp("2024-04-19"))
    before, after = (
        simulate_from_ratings(day_ratings, 25_000).teams.set_index("team").p_cup["EDM"]
        for day_ratings in (ratings, next_day_ratings)
    )
    assert abs(after - before) < 0.04

    opener = select_fixtures(
        tables, tables.games.query("season == 2023 and playoff and home == 'EDM'").game_id[:1]
    )
    skaters = ratings.featurizer.lineup_projector(opener).skaters
    mcdavid = tables.players.index[tables.players.name == "Connor McDavid"].item()
    assert skaters.chance[skaters.player_id == mcdavid].item() > 0.9
