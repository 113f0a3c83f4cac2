"""Standings and the season simulation, checked against closed forms and the league's recorded results."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom

from salad.data.tables import Tables
from salad.forecast.season import Uncertainty, simulate_season, standings
from salad.forecast.season.outlook import PROBABILITY_COLUMNS, STAGE_COLUMNS, find_decided_outcomes
from salad.forecast.season.simulation import simulate_outlook
from salad.forecast.season.state import SeasonState, load_season_state
from salad.hockey.standings import Records, build_playoff_bracket, get_divisions, mark_odd_games
from salad.utils.errors import InputError, NotEnoughDataError

NO_UNCERTAINTY = Uncertainty(0, 0, 0)
EQUAL_STRENGTHS = pd.Series(0.0, list(get_divisions(2021)))
MID_SEASON = pd.Timestamp("2021-10-20")


@pytest.fixture(scope="module")
def tables(full_league_tables):
    return full_league_tables


def drop_later_seasons(tables, season):
    """Return `tables` without the seasons after `season`, to which the simulation would otherwise advance."""
    return tables.truncate_at_season(season + 1, {})


@pytest.mark.slow
def test_round_probabilities_sum_to_team_counts_and_follow_seed(tables):
    odds = simulate_season(tables, MID_SEASON, EQUAL_STRENGTHS, 0.15, runs=500)
    assert odds[list(STAGE_COLUMNS)].sum().tolist() == pytest.approx([16, 8, 4, 2, 1])
    assert odds.eval("points <= points_low < expected_points < points_high").all()
    assert odds.equals(simulate_season(tables, MID_SEASON, EQUAL_STRENGTHS, 0.15, runs=500))
    assert not odds.equals(simulate_season(tables, MID_SEASON, EQUAL_STRENGTHS, 0.15, runs=500, seed=1))


@pytest.mark.slow
def test_simulation_ignores_results_from_day_onward(tables):
    games = tables.games
    live = {
        "games": games[games.date < MID_SEASON],
        "schedule": games[(games.date >= MID_SEASON) & ~games.playoff],
    }
    replay = simulate_season(tables, MID_SEASON, EQUAL_STRENGTHS, 0.15, 300)
    forecast = simulate_season(Tables.from_frames(live), MID_SEASON, EQUAL_STRENGTHS, 0.15, 300)
    pd.testing.assert_frame_equal(replay, forecast)


@pytest.mark.slow
def test_preseason_points_match_closed_form(tables):
    strengths = EQUAL_STRENGTHS.mask(EQUAL_STRENGTHS.index == "BOS", 1.0)
    odds = simulate_season(
        tables, "2021-08-01", strengths, 0.3, 21_000, uncertainty=NO_UNCERTAINTY
    ).set_index("team")
    games = tables.games.query("not playoff and (home == 'BOS' or away == 'BOS')")
    p_win = expit(1 + np.where(games.home == "BOS", 0.3, -0.3))
    overtime = odds.expected_points.mean() / 12 * 2 - 2
    assert 0.18 < overtime < 0.28 and (odds.games_played == 0).all()
    loser_points = overtime * (0.5 - 0.4 * (p_win - 0.5))
    assert odds.expected_points["BOS"] == pytest.approx((2 * p_win + loser_points).sum(), abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("uncertainty", [Uncertainty(0.5, 0.5, 0), Uncertainty(0, 0, 1.5)])
def test_uncertainty_widens_points_interval(tables, uncertainty):
    narrow = simulate_season(tables, "2021-08-01", EQUAL_STRENGTHS, 0, 1000, uncertainty=NO_UNCERTAINTY)
    wide = simulate_season(tables, "2021-08-01", EQUAL_STRENGTHS, 0, 1000, uncertainty=uncertainty)
    assert wide.eval("points_high - points_low").mean() > narrow.eval("points_high - points_low").mean() + 1


@pytest.mark.slow
def test_series_in_progress_keeps_actual_wins(tables):
    final = tables.games[tables.games.game_id // 100 == 2021_0304]
    winners = final.home.where(final.home_score > final.away_score, final.away)
    host = final.home.iloc[0]
    odds = simulate_season(
        tables, final.date.iloc[3], EQUAL_STRENGTHS, 0, 10_000, uncertainty=NO_UNCERTAINTY
    ).set_index("team")
    assert odds.p_cup[host] == pytest.approx(binom.sf(3 - (winners[:3] == host).sum(), 4, 0.5), abs=0.015)
    assert set(odds.index[odds.p_final > 0]) == set(final.home)
    assert (
        simulate_season(tables, "2022-06-30", EQUAL_STRENGTHS, 0, 50)
        .set_index("team")
        .p_cup[winners.iloc[-1]]
        == 1
    )


@pytest.mark.slow
def test_higher_seed_hosts_game_seven(tables):
    games = tables.games[tables.games.playoff]
    odds = simulate_season(tables, games.date.min(), EQUAL_STRENGTHS, 30, 50).set_index("team")
    assert (odds.p_second_round[games.home[games.date == games.date.min()]] > 0.98).all()


def rank_teams(season, *results):
    """Return the order of teams A and B after `results`, under the tie-breakers of `season`."""
    rows = [
        (home, away, int(score[0]), int(score[2]), end) for home, away, score, end in map(str.split, results)
    ]
    games = pd.DataFrame(rows, columns=["home", "away", "home_score", "away_score", "decided_in"])
    records = Records(season, list("ABXY"))
    records.add_games(mark_odd_games(games.assign(game_id=games.index)))
    ranked = records.codes[np.argsort(records.rank_teams(np.zeros(4, int)).league[0])]
    return "".join(team for team in ranked if team in "AB")


def test_tie_breakers_depend_on_season():
    overtime_against_regulation = "A X 5-4 OT", "B Y 1-0 REG"
    assert rank_teams(2018, *overtime_against_regulation) == "AB"
    assert rank_teams(2021, *overtime_against_regulation) == "BA"
    assert rank_teams(2018, "A X 5-4 SO", "B Y 1-0 OT") == "BA"
    assert rank_teams(2021, "A X 9-0 REG", "A X 0-1 REG", "B Y 1-0 REG") == "BA"


def test_head_to_head_precedes_goals_and_excludes_odd_game():
    sweep = "A B 0-1 REG", "B A 1-0 REG", *["A X 9-0 REG", "B Y 0-1 REG"] * 2
    assert rank_teams(2021, *sweep) == "BA"
    assert rank_teams(2021, "A B 0-1 REG", "A X 9-0 REG", "B Y 0-1 REG") == "AB"


@pytest.mark.slow
@pytest.mark.parametrize("day", ["2013-01-20", "2020-01-01", "2021-02-01"])
def test_unsupported_playoff_format_is_rejected(tables, day):
    with pytest.raises(InputError, match="2013 to 2018"):
        simulate_season(tables, day, EQUAL_STRENGTHS, 0)


@pytest.mark.slow
@pytest.mark.parametrize("row_filter", ["index != 5", "index < 32", "index < 0"])
def test_incomplete_schedule_is_rejected(tables, row_filter):
    with pytest.raises(NotEnoughDataError, match=r"salad sync.*salad import"):
        simulate_season(
            Tables.from_frames({"games": tables.games.query(row_filter)}), MID_SEASON, EQUAL_STRENGTHS, 0
        )


@pytest.mark.slow
def test_playoff_game_inconsistent_with_standings_is_rejected(tables):
    opener = tables.games[tables.games.playoff].head(1)
    last = standings(tables, "2022-06-30").team.iloc[-1]
    with pytest.raises(NotEnoughDataError, match=last):
        simulate_season(
            tables.merge_frames({"games": opener.assign(away=last)}), "2022-06-30", EQUAL_STRENGTHS, 0, 10
        )


@pytest.mark.slow
def test_strengths_accept_franchise_codes_and_require_every_team(tables):
    by_franchise = EQUAL_STRENGTHS.mask(EQUAL_STRENGTHS.index == "ARI", 3).rename({"ARI": "UTA"})
    assert simulate_season(tables, "2021-08-01", by_franchise, 0, 100).team[0] == "ARI"
    with pytest.raises(InputError, match="BOS"):
        simulate_season(tables, MID_SEASON, EQUAL_STRENGTHS.drop("BOS"), 0)
    with pytest.raises(InputError, match="runs"):
        simulate_season(tables, MID_SEASON, EQUAL_STRENGTHS, 0, runs=10**9)


@pytest.mark.slow
@pytest.mark.parametrize("season", [*range(2013, 2019), 2021, 2022, 2023])
def test_real_playoff_fields_pairings_and_home_ice_are_reproduced(real_tables, season):
    playoffs = real_tables.games.query("season == @season and playoff")
    openers = playoffs[playoffs.game_id % 10 == 1].assign(stage=lambda games: games.game_id // 100 % 10)
    state = load_season_state(real_tables, playoffs.date.max())
    bracket = build_playoff_bracket(state.records.rank_teams(state.division), state.division)
    pairs = state.records.codes.to_numpy()[bracket.teams].reshape(-1, 2)
    assert set(map(tuple, pairs)) == {
        (game.home, game.away) for game in openers.query("stage == 1").itertuples()
    }
    for game in openers.itertuples():
        seed = pd.Series(bracket.seeds[game.stage - 1][0], state.records.codes)
        assert seed[game.home] < seed[game.away]

    odds = simulate_season(
        drop_later_seasons(real_tables, season),
        f"{season + 1}-06-30",
        pd.Series(0.0, state.records.codes),
        0,
        runs=20,
    )
    last = playoffs.iloc[-1]
    assert (odds.team[0], odds.p_cup[0]) == (last.home if last.home_score > last.away_score else last.away, 1)


RECORDED_COLUMNS = {
    "teamAbbrev.default": "team",
    "divisionName": "division",
    "gamesPlayed": "games_played",
    "points": "points",
    "regulationWins": "regulation_wins",
    "regulationPlusOtWins": "row",
    "wins": "wins",
    "goalFor": "goals_for",
    "goalAgainst": "goals_against",
    "divisionSequence": "division_place",
    "conferenceSequence": "conference_place",
    "leagueSequence": "league_place",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recording_date", "day"),
    [
        ("2023-04-14", "2023-04-15"),
        ("2023-11-29", "2023-11-29"),  # recorded before that night's games
        ("2024-01-15", "2024-01-16"),
        ("2024-04-18", "2024-04-19"),  # Minnesota forfeits a point on 30 March
    ],
)
def test_recorded_standings_are_reproduced(real_tables, shared_nhl, recording_date, day):
    document = json.loads(
        gzip.decompress((shared_nhl / f"api/v1/standings/{recording_date}.json.gz").read_bytes())
    )
    expected = pd.json_normalize(document["standings"])[list(RECORDED_COLUMNS)].rename(
        columns=RECORDED_COLUMNS
    )
    pd.testing.assert_frame_equal(standings(real_tables, day), expected)


@pytest.mark.slow
def test_game_count_comes_from_schedule(shared_nhl):
    schedule = pd.read_csv(shared_nhl / "schedule_2026-27.csv", parse_dates=["date", "start_utc"])
    even = pd.Series(0.0, list(get_divisions(2026)))
    odds = simulate_season(Tables.from_frames({"schedule": schedule}), "2026-09-01", even, 0, runs=200)
    assert odds.expected_points.mean() == pytest.approx(84 * (1 + 0.23 / 2), abs=1)


@pytest.mark.slow
@pytest.mark.parametrize("season", [2016, 2021, 2023])
def test_probabilities_of_zero_or_one_match_final_outcomes(real_tables, season):
    games = real_tables.games.query("season == @season")
    strengths = pd.Series(0.0, games.home.unique())
    final = simulate_outlook(
        drop_later_seasons(real_tables, season),
        games.date.max() + pd.Timedelta(days=1),
        strengths,
        0.1,
        50,
        0,
    ).teams.set_index("team")[list(PROBABILITY_COLUMNS)]
    assert final.isin([0, 1]).all(axis=None) and final.sum().tolist() == [16, 8, 4, 2, 1, 4, 2]
    decided_count = 0
    for day in games.date.drop_duplicates().iloc[120::9]:
        outlook = simulate_outlook(real_tables, day, strengths, 0.1, 50, 0)
        probabilities = outlook.teams.set_index("team")[list(PROBABILITY_COLUMNS)].loc[final.index]
        assert (probabilities == final)[probabilities.isin([0, 1])].fillna(True).all(axis=None)
        decided_count += probabilities.p_playoffs.isin([0, 1]).sum() * (
            day < games.date[~games.playoff].max()
        )
        assert outlook.points.groupby("team").p.sum().to_numpy() == pytest.approx(1)
    assert decided_count > 10


@pytest.mark.slow
def test_series_length_between_equal_teams_is_negative_binomial(real_tables):
    strengths = pd.Series(0.0, real_tables.games.query("season == 2023").home.unique())
    series = simulate_outlook(
        real_tables, "2024-06-03", strengths, 0.0, 100_000, 0, Uncertainty(0, 0, 0)
    ).series.query("round == 4")
    assert set(series.team) == {"FLA", "EDM"} and series.p_meet.tolist() == [1, 1]
    assert series.filter(like="p_win_in").iloc[0].tolist() == pytest.approx(
        [1 / 16, 1 / 8, 5 / 32, 5 / 32], abs=0.005
    )


@pytest.mark.slow
def test_status_is_clinched_when_tie_breaker_is_decided(real_tables):
    strengths = pd.Series(0.0, list(get_divisions(2023)))
    outlook = simulate_outlook(real_tables, "2024-04-18", strengths, 0.1, 50, 0)
    odds = outlook.teams.set_index("team").loc[["WSH", "DET"]]
    assert odds.points.tolist() == [91, 91] and odds.status.tolist() == ["clinched", "eliminated"]
    assert outlook.series.query("round == 1 and team == 'WSH'")[["opponent", "p_meet"]].values.tolist() == [
        ["NYR", 1]
    ]


def get_decided_division_winners(season, played, remaining):
    """Return the decided `p_division` of BOS and TOR in a `season` that has only `played` and `remaining` games."""
    rows = [(*text.split(), "2000-01-01") for text in played] + [
        (*text.split(), "0-0", "REG", "2000-01-03") for text in remaining
    ]
    games = pd.DataFrame(rows, columns=["home", "away", "score", "decided_in", "date"]).astype(
        {"date": "datetime64[us]"}
    )
    games[["home_score", "away_score"]] = games.score.str.split("-", expand=True).astype(int)
    games = mark_odd_games(games.assign(game_id=games.index))
    records = Records(season, list(get_divisions(season)))
    records.add_games(games[: len(played)])
    teams = len(records.codes)
    division = np.array(list(get_divisions(season).values()))
    day = pd.Timestamp("2000-01-02")
    state = SeasonState(
        season, day, division, records, games[len(played) :], np.zeros((teams, teams), int), 1, day
    )
    return (
        find_decided_outcomes(state)
        .set_axis(records.codes)
        .p_division[["BOS", "TOR"]]
        .astype(object)
        .fillna("open")
        .tolist()
    )


def test_team_that_can_only_tie_is_eliminated_by_lost_tie_breaker():
    two_wins = ["BOS SJS 1-0 REG", "BOS LAK 1-0 REG"]
    assert get_decided_division_winners(2021, [*two_wins, "TOR ANA 1-0 OT"], ["TOR VAN"]) == [1, 0], (
        "fewer regulation wins"
    )
    assert get_decided_division_winners(2018, [*two_wins, "TOR ANA 1-0 OT"], ["TOR VAN"]) == ["open", "open"]
    sweep = ["BOS TOR 1-0 REG", "TOR BOS 0-1 REG", "BOS SJS 0-1 REG", "BOS LAK 0-1 REG"]
    assert get_decided_division_winners(2021, [*sweep, "TOR ANA 9-0 REG"], ["TOR VAN"]) == [1, 0], (
        "lost head to head"
    )
    assert get_decided_division_winners(2021, [*sweep, "TOR ANA 9-0 REG"], ["TOR VAN", "TOR EDM"]) == [
        "open",
        "open",
    ]


@pytest.mark.slow
def test_simulation_advances_to_next_season_after_final(tables, caplog):
    assert simulate_season(tables, "2022-06-28", EQUAL_STRENGTHS, 0, 200).p_cup.max() == 1
    assert "these are final results" in caplog.text
    regular = tables.games[~tables.games.playoff][tables.schedule.columns]
    year = pd.Timedelta(days=364)
    schedule = regular.assign(
        game_id=regular.game_id + 1_000_000,
        season=2022,
        date=regular.date + year,
        start_utc=regular.start_utc + year,
    )
    with_schedule = tables.merge_frames({"schedule": schedule})
    odds = simulate_season(with_schedule, "2022-06-28", EQUAL_STRENGTHS, 0, 2000)
    assert odds.games_played.eq(0).all() and odds.p_playoffs.between(0.3, 0.7).all()
    assert simulate_season(with_schedule, tables.games.date.max(), EQUAL_STRENGTHS, 0, 200).p_final.max() == 1


@pytest.mark.slow
def test_time_varying_strengths_apply_from_their_dates(tables):
    games = tables.games.query("not playoff and (home == 'BOS' or away == 'BOS')")
    dominant = EQUAL_STRENGTHS.mask(EQUAL_STRENGTHS.index == "BOS", 30.0)
    strengths = pd.DataFrame([-dominant, dominant], [games.date.iloc[0], games.date.iloc[5]])
    odds = (
        simulate_outlook(tables, "2021-08-01", strengths, 0, 2000, 0, NO_UNCERTAINTY)
        .teams.set_index("team")
        .loc["BOS"]
    )
    assert 14 <= odds.points_low <= odds.expected_points < 15, (
        "five losses, a few in overtime, then seven wins"
    )
    assert odds.p_cup == pytest.approx(odds.p_playoffs)

    second_round = tables.games.date[~tables.games.playoff].max() + pd.Timedelta(days=19)
    strengths.loc[second_round] = EQUAL_STRENGTHS
    odds = (
        simulate_outlook(tables, "2021-08-01", strengths, 0, 8000, 0, NO_UNCERTAINTY)
        .teams.set_index("team")
        .loc["BOS"]
    )
    assert odds.p_second_round == pytest.approx(odds.p_playoffs)
    assert odds.p_cup == pytest.approx(odds.p_playoffs / 8, abs=0.012)


def test_unknown_team_is_listed_in_standings_and_rejected_by_simulation():
    games = pd.DataFrame(
        {"game_id": [2027020001], "season": 2027, "playoff": False, "home": "ATL", "away": "BOS"}
    )
    games = games.assign(
        date=pd.Timestamp("2027-10-10"), start_utc=pd.Timestamp("2027-10-10 23:00Z"), neutral_site=False
    )
    scheduled = Tables.from_frames({"schedule": games})
    table = standings(scheduled, "2027-10-10").set_index("team")
    assert len(table) == 33 and table.division[["ATL", "BOS"]].tolist() == ["", "Atlantic"]

    played = Tables.from_frames({"games": games.assign(home_score=2, away_score=1, decided_in="REG")})
    leader = standings(played, "2027-10-11").iloc[0]
    assert (leader.team, leader.points, leader.league_place) == ("ATL", 2, 1) and pd.isna(
        leader.division_place
    )
    with pytest.raises(InputError, match="no division for ATL"):
        simulate_season(played, "2027-10-11", EQUAL_STRENGTHS, 0)
