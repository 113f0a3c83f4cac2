import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from salad.data.schemas import STARS, UNBLOCKED
from salad.data.simulated import season_draws, simulate_league
from salad.data.simulated.season_draws import Rosters
from salad.utils.errors import InputError

SIDE = ["game_id", "is_home"]
PLAYER = ["game_id", "player_id"]


@pytest.fixture(scope="module")
def events(league):
    return league.tables.read("events")


@pytest.fixture(scope="module")
def skaters(league):
    return league.tables.read("skaters")


def test_simulation_is_deterministic_given_seed():
    first = simulate_league(1, 4, 4, 3).tables
    repeated = simulate_league(1, 4, 4, 3).tables
    other = simulate_league(1, 4, 4, 4).tables
    assert first == repeated != other
    assert first.simulated


def test_scores_equal_goals_plus_shootout_winner(league, events):
    games = league.tables.games.set_index("game_id")
    goals = events[events.event == "goal"].groupby(SIDE).size().unstack().reindex(games.index).fillna(0)
    shootout = games.decided_in == "SO"
    home_wins = games.home_score > games.away_score
    assert (goals[True] + (shootout & home_wins) == games.home_score).all()
    assert (goals[False] + (shootout & ~home_wins) == games.away_score).all()
    assert ((events.groupby("game_id").period.max()[games.index] > 3) == (games.decided_in != "REG")).all()
    assert shootout.any() and not (shootout & games.playoff).any()


@pytest.mark.parametrize(
    ("column", "kinds", "roles"),
    [
        ("goals", ["goal"], ["player_id"]),
        ("assists", ["goal"], ["assist1_id", "assist2_id"]),
        ("shots", ["goal", "shot"], ["player_id"]),
        ("hits", ["hit"], ["player_id"]),
        ("blocks", ["block"], ["opponent_id"]),
    ],
)
def test_box_scores_match_event_counts(events, skaters, column, kinds, roles):
    plays = events[events.event.isin(kinds)]
    counted = plays.melt("game_id", roles).groupby(["game_id", "value"]).size()
    assert skaters[skaters[column] > 0].set_index(PLAYER)[column].to_dict() == counted.to_dict()


def test_shots_against_exclude_empty_net_shots(league, events):
    shots = events[events.event.isin(["goal", "shot"])]
    has_goalie = shots.away_goalie_in.where(shots.is_home, shots.home_goalie_in)
    assert (shots.goalie_id.notna() == has_goalie).all() and not has_goalie.all()
    goalies = league.tables.read("goalies")
    faced = goalies[goalies.shots_against > 0].set_index(PLAYER).shots_against
    assert faced.to_dict() == shots.groupby(["game_id", "goalie_id"]).size().to_dict()
    assert (goalies.groupby(SIDE).starter.sum() == 1).all()


def test_event_player_is_on_ice_and_in_lineup(events, skaters):
    sample = events.sample(2000, random_state=0)
    assert len(sample.merge(skaters, on=[*SIDE, "player_id"])) == len(sample)
    for play in sample.itertuples():
        assert play.player_id in (play.home_on_ice if play.is_home else play.away_on_ice)
        assert list(play.home_on_ice) == sorted(set(play.home_on_ice))
        assert len(play.home_on_ice) == play.home_skaters
    assert (skaters.groupby(SIDE).size() == 18).all()


def test_stars_are_distinct_players_with_ice_time(league, skaters):
    stars = league.tables.games.melt("game_id", STARS, value_name="player_id")
    dressed = pd.concat([skaters, league.tables.read("goalies")]).query("toi_seconds > 0")
    assert len(stars.drop_duplicates(PLAYER).merge(dressed, on=PLAYER)) == len(stars)


@pytest.mark.slow
def test_true_probabilities_are_calibrated():
    rosters = Rosters(32, 2000, 1.5, np.random.default_rng(0))
    seasons = []
    for season in range(2001, 2021):
        rosters.advance_season(season)
        seasons.append(season_draws.draw_regular_season(rosters, 82))
    logits = np.concatenate([games.logit for games in seasons])
    wins = np.concatenate([games.home_wins for games in seasons])
    fit = LogisticRegression(alpha=0).fit(logits[:, None], wins)
    assert fit.coef_[0, 0] == pytest.approx(1, abs=0.07)
    assert fit.intercept_[0] == pytest.approx(0, abs=0.04)


def test_results_and_odds_match_true_probabilities(league):
    games = league.tables.games.merge(league.games)
    fit = LogisticRegression(alpha=0).fit(logit(games[["p_home"]]), games.home_score > games.away_score)
    assert fit.coef_[0, 0] == pytest.approx(1, abs=0.35)
    odds = league.tables.read("odds").query("timing == 'close'").merge(league.games)
    american = odds[["home_ml", "away_ml"]]
    implied = np.where(american < 0, -american, 100) / (american.abs() + 100)
    home = implied.home_ml
    away = implied.away_ml
    assert (home + away > 1.02).all()
    assert 0.9 < odds.p_home.corr(home) < 0.995


def test_true_strengths_correlate_with_statistics(league, skaters):
    regulars = skaters.groupby("player_id").agg(
        games=("goals", "size"), ice=("toi_seconds", "mean"), plus_minus=("plus_minus", "mean")
    )
    regulars = regulars.query("games > 80").join(league.skaters.set_index("player_id"))
    assert regulars.strength.corr(regulars.ice) > 0.2
    assert regulars.strength.corr(regulars.plus_minus) > 0.2
    starters = league.tables.read("goalies").groupby("player_id").sum().query("shots_against > 1000")
    assert league.goalies.set_index("player_id").strength.corr(starters.saves / starters.shots_against) > 0.3
    games = league.tables.games
    margin = (games.home_score - games.away_score).groupby([games.season, games.home.rename("team")]).mean()
    assert league.teams.set_index(["season", "team"]).strength.corr(margin) > 0.4


def test_goal_probability_decreases_with_distance_and_angle(events):
    shots = events[events.event.isin(UNBLOCKED) & events.goalie_id.notna()].astype({"x": float, "y": float})
    location = np.column_stack([np.hypot(89 - shots.x, shots.y), np.arctan2(abs(shots.y), 89 - shots.x)])
    distance, angle = LogisticRegression().fit(location, shots.event == "goal").coef_[0]
    assert distance < -0.03 and angle < -0.4


@pytest.mark.slow
def test_event_rates_match_real_data(events, real_tables):
    real = real_tables.read("events", [2022], ["game_id", "event"])
    simulated_rates = events.event.value_counts() / events.game_id.nunique()
    real_rates = real.event.value_counts() / real.game_id.nunique()
    assert simulated_rates.to_dict() == pytest.approx(real_rates.to_dict(), rel=0.1)


def test_backup_start_rate_is_higher_in_back_to_backs(league):
    games = league.tables.games.melt(["game_id", "season", "date"], ["home", "away"], value_name="team")
    starts = games.assign(is_home=games.variable == "home").merge(
        league.tables.read("goalies").query("starter")
    )
    by_team = starts.sort_values("date").groupby(["season", "team"])
    back_to_back = by_team.date.diff().dt.days == 1
    backup = by_team.player_id.transform(lambda ids: ids != ids.mode()[0])
    assert 0.1 < back_to_back.mean() < 0.25
    assert backup[back_to_back].mean() > backup[~back_to_back].mean() + 0.25


@pytest.mark.parametrize("days", [3, 12])
def test_unplayed_days_move_to_the_schedule(days):
    full = simulate_league(2, 4, 6, unplayed_days=0)
    truncated = simulate_league(2, 4, 6, unplayed_days=days)
    schedule = truncated.tables.schedule
    games = truncated.tables.games
    assert schedule.date.nunique() == days and not schedule.playoff.any()
    pd.testing.assert_frame_equal(games, full.tables.games[full.tables.games.date < schedule.date.min()])
    assert truncated.games.game_id.equals(games.game_id)
    upcoming_odds = truncated.tables.read("odds").merge(schedule)
    assert set(upcoming_odds.timing) == {"open"} and set(upcoming_odds.date) == {schedule.date.min()}


def test_maximum_season_passes_table_validation():
    assert simulate_league(1, 4, 2, first_season=2199).tables.seasons == [2199]


@pytest.mark.parametrize("arguments", [{"teams": 7}, {"seasons": 0}, {"seasons": 200}, {"unplayed_days": -1}])
def test_out_of_range_arguments_are_rejected(arguments):
    with pytest.raises(InputError, match="simulated league needs"):
        simulate_league(**arguments)
