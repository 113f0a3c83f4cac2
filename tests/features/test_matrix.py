import numpy as np
import pandas as pd
import pytest

import salad
from salad.cache import Cache
from salad.data.tables import Tables
from salad.features.config import FeatureConfig, select_columns
from salad.features.families.rest import RestFamily
from salad.features.history import History
from salad.features.lineups import LineupOverrides, read_actual_lineups
from salad.features.matrix import Featurizer, select_fixtures
from salad.features.pregame import FULL_REST, TeamSnapshot
from salad.hockey.games import split_into_sides
from salad.training.stored_dataset import StoredDataset
from salad.training.workers import Workers
from salad.utils.errors import ConfigError
from tests.alterations import read_frames

PAPER = salad.load_config("paper")


def build_season_matrix(tables, season, cache_directory):
    dataset = StoredDataset(tables, [season], PAPER.features, Cache(cache_directory), Workers(1))
    return dataset.get_features(dataset.columns).set_axis(dataset.games["game_id"])


@pytest.fixture(scope="module")
def matrix(league, tmp_path_factory):
    return build_season_matrix(league.tables, league.tables.seasons[-1], tmp_path_factory.mktemp("cache"))


def count_distinct_features(matrix):
    """Count the non-constant columns of `matrix` that are distinct up to an affine transformation."""
    values = matrix.to_numpy(float)
    values = np.nan_to_num(values - np.nanmean(values, axis=0))
    values = values[:, values.std(axis=0) > 0]
    probes = np.random.default_rng(0).normal(size=(4, len(values))) @ (
        values / np.linalg.norm(values, axis=0)
    )
    return np.unique(abs(probes).round(3), axis=1).shape[1]


def test_distinct_feature_count_ignores_constant_and_collinear_columns():
    x, y = np.random.default_rng(1).normal(size=(2, 50))
    assert (
        count_distinct_features(pd.DataFrame({"x": x, "y": y, "one": 1.0, "copy": x, "scaled": 5 - 3 * y}))
        == 2
    )


@pytest.mark.slow
def test_real_matrix_has_at_least_5800_distinct_features(real_tables, tmp_path):
    matrix = build_season_matrix(
        Tables.from_frames(read_frames(real_tables, [2016, 2018, 2019])), 2019, tmp_path
    )
    assert matrix.columns.is_unique
    assert count_distinct_features(matrix.dropna(axis=1, how="all")) >= 5800


@pytest.mark.slow
def test_feature_set_sizes_match_article(matrix):
    sizes = {
        name: len(select_columns(matrix.columns, feature_set.features, name))
        for name, feature_set in PAPER.sets.items()
    }
    assert [sizes[name] for name in ("team", "roster", "key", "team_roster")] == [44, 52, 16, 86]
    assert (PAPER.sets["components"].components, PAPER.sets["important"].importance["keep"]) == (15, 1079)
    assert sizes["all"] >= 5800


@pytest.mark.slow
def test_unknown_feature_error_suggests_closest_name(matrix):
    with pytest.raises(ConfigError, match=r"sets.mine.*'diff.roster.wra'.*'diff.roster.war'"):
        select_columns(matrix.columns, ["diff.rating.k", "diff.roster.{wra,age}"], "sets.mine")


@pytest.mark.slow
def test_team_statistics_match_event_counts(league, matrix):
    games = league.tables.games[league.tables.games["season"] == league.tables.seasons[-1]]
    game = games.iloc[200]
    earlier = split_into_sides(games[games["date"] < game["date"]])
    last_ten = earlier[earlier["team"] == game["away"]].sort_values("date").tail(10)
    plays = league.tables.read("events").merge(
        last_ten[["game_id", "is_home"]], on="game_id", suffixes=("", "_us")
    )
    is_team_event = plays["is_home"] == plays["is_home_us"]
    is_five_on_five = (
        plays["home_skaters"].eq(5)
        & plays["away_skaters"].eq(5)
        & plays["home_goalie_in"]
        & plays["away_goalie_in"]
    )
    row = matrix.loc[game["game_id"]]
    assert row["away.team.fenwick_5v5_share.last10"] == pytest.approx(
        is_team_event[is_five_on_five & plays["event"].isin(["goal", "shot", "miss"])].mean()
    )
    assert row["away.team.faceoffs_share.last10"] == pytest.approx(
        is_team_event[plays["event"] == "faceoff"].mean()
    )
    won = (last_ten["home_score"] > last_ten["away_score"]) == last_ten["is_home"]
    assert row["away.team.win_pct.last10"] == pytest.approx(won.mean())


@pytest.mark.slow
def test_missing_events_affect_only_event_features(league, tmp_path):
    frames = read_frames(league.tables)
    del frames["events"]
    matrix = build_season_matrix(Tables.from_frames(frames), league.tables.seasons[-1], tmp_path)
    assert (
        matrix[["home.team.corsi_5v5_for60.season", "home.roster.xg_5v5_diff.decay25"]].isna().all(axis=None)
    )
    assert (
        matrix[["home.team.shots_all_for60.season", "home.roster.war", "home.rating.k"]]
        .notna()
        .all(axis=None)
    )


@pytest.mark.slow
def test_franchise_history_survives_code_change(league):
    frames = read_frames(league.tables)
    season = league.tables.seasons[-1]
    games = frames["games"]
    team = league.tables.games["home"].iloc[0]
    assert not {"ARI", "UTA"} & set(games["home"]) - {team}
    for side in ("home", "away"):
        games[side] = games[side].mask(games[side] == team, np.where(games["season"] < season, "ARI", "UTA"))

    def compute_opener_features(tables):
        opener = select_fixtures(
            tables, games["game_id"][(games["season"] == season) & (games["home"] == "UTA")].head(1)
        )
        features = Featurizer(History(tables, season, FeatureConfig(), Cache()))(
            opener, read_actual_lineups(tables, opener)
        ).features
        return features.filter(regex=r"^home\.(team|rating)")

    pd.testing.assert_frame_equal(
        compute_opener_features(Tables.from_frames(frames)), compute_opener_features(league.tables)
    )


def test_rest_and_travel_require_only_schedule():
    games = pd.DataFrame(
        {
            "game_id": [2023020001, 2023020002],
            "date": pd.to_datetime(["2023-12-01", "2023-12-02"]),
            "home": ["BOS", "VAN"],
            "away": ["TOR", "BOS"],
        }
    ).assign(
        season=2023, playoff=False, neutral_site=False, start_utc=lambda g: g["date"].dt.tz_localize("UTC")
    )
    tables = Tables.from_frames({"schedule": games})
    rest = compute_rest_features(tables, tables.calendar.tail(1))
    vancouver = rest.iloc[0]
    boston = rest.iloc[1]
    assert (boston["rest.back_to_back"], boston["rest.zones_east"], boston["rest.games_in_3_days"]) == (
        1,
        -3,
        1,
    )
    assert boston["rest.travel"] ** 2 == pytest.approx(4025, rel=0.01)  # kilometres between the cities
    assert (vancouver["rest.back_to_back"], vancouver["rest.travel"]) == (0, 0)
    assert boston["rest.fatigue"] > vancouver["rest.fatigue"]


def test_long_break_requires_five_days_within_season():
    dates = pd.to_datetime(["2023-12-01", "2023-12-05", "2023-12-10"])
    games = pd.DataFrame({"game_id": 2023020001 + np.arange(3), "date": dates, "home": "BOS", "away": "TOR"})
    games = games.assign(season=2023, playoff=False, neutral_site=False, start_utc=dates.tz_localize("UTC"))
    tables = Tables.from_frames({"schedule": games})
    assert compute_rest_features(tables, tables.calendar)["rest.long_break"].tolist() == [0, 0, 1] * 2


@pytest.mark.slow
def test_projected_lineups_are_accurate_and_calibrated(league):
    tables = league.tables
    season = league.tables.seasons[-1]
    games = select_fixtures(tables, tables.games["game_id"][tables.games["season"] == season])
    projected = Featurizer(History(tables, season, FeatureConfig(), Cache())).lineup_projector(games)
    actual = read_actual_lineups(tables, games)
    np.testing.assert_allclose(
        projected.skaters.groupby(["game_id", "is_home"])["chance"].sum(), 18, atol=0.01
    )
    dressed = projected.skaters.merge(actual.skaters[["game_id", "player_id"]])
    assert dressed["chance"].sum() > 0.88 * len(actual.skaters)
    np.testing.assert_allclose(projected.goalies.groupby(["game_id", "is_home"])["chance"].sum(), 1)
    started = (
        projected.goalies.merge(actual.goalies.drop(columns="chance"), how="left", indicator=True)["_merge"]
        == "both"
    )
    favourites = projected.goalies["chance"] > 0.65
    assert started[favourites].mean() == pytest.approx(
        projected.goalies["chance"][favourites].mean(), abs=0.06
    )


@pytest.mark.slow
def test_team_snapshot_matches_rested_home_game(league):
    tables = league.tables
    game = select_fixtures(tables, tables.games["game_id"][~tables.games["playoff"]].iloc[[-40]])
    day = game["as_of"].item()
    rested_game = game.assign(date=day + FULL_REST)
    featurizer = Featurizer(History(tables, tables.seasons[-1], FeatureConfig(), Cache()))
    game_lineups = featurizer.lineup_projector(rested_game)
    matrix = featurizer(rested_game, game_lineups)
    features = matrix.average_by_game(matrix.features).iloc[0]

    teams = TeamSnapshot(featurizer, [game["away"].item(), game["home"].item()], day)
    lineups = teams.project_lineups()
    snapshot_players = lineups.players.query("side == 1").set_index("player_id")
    assert set(snapshot_players["team"]) == set(game["home"])
    pd.testing.assert_series_equal(
        snapshot_players["chance"], game_lineups.players.query("is_home").set_index("player_id")["chance"]
    )
    ratings = teams.compute_ratings(lineups).iloc[1]
    assert ratings["k"] == pytest.approx(features["home.rating.k"], abs=1e-5)
    assert ratings["goalie_war"] == pytest.approx(features["home.goalie.war"], abs=1e-5)
    assert ratings["skater_war"] == pytest.approx(features["home.roster.value"] * 82 / 5.5, abs=1e-4)


def compute_rest_features(tables, games):
    return RestFamily(History(tables, 2023, FeatureConfig(), Cache()))(
        split_into_sides(games), None
    ).add_prefix("rest.")


@pytest.mark.slow
def test_availability_sets_a_skaters_probability_and_scales_a_goalies(league):
    tables = league.tables
    game = select_fixtures(tables, tables.games["game_id"][~tables.games["playoff"]].iloc[[-40]])
    projector = Featurizer(History(tables, tables.seasons[-1], FeatureConfig(), Cache())).lineup_projector
    baseline = projector(game).players.query("is_home").set_index("player_id")
    skater = baseline.query("position == 'D'")["chance"].idxmax()
    goalie = baseline.query("position == 'G'")["chance"].idxmax()

    overrides = LineupOverrides(availability={skater: 0.375, goalie: 0.4})
    players = projector(game, overrides).players.query("is_home").set_index("player_id")
    assert players.loc[skater, "chance"] == 0.375
    assert players.loc[goalie, "chance"] == pytest.approx(0.4 * baseline.loc[goalie, "chance"], abs=0.02)
    totals = players["chance"].groupby(players["position"] == "G").sum()
    assert totals.tolist() == pytest.approx([18, 1], abs=0.01)


@pytest.mark.slow
def test_averaged_expected_goals_are_mean_over_producers(league, tmp_path):
    def load_expected_goals(producers, average=False):
        config = FeatureConfig(expected_goals=producers, average_expected_goals=average)
        history = History(league.tables, league.tables.seasons[1], config, Cache(tmp_path))
        teams, goalies = (history.load_summaries(kind, since=history.season) for kind in ("teams", "goalies"))
        return np.concatenate([teams["xg_best_for"], teams["xg_best_against"], goalies["xg_against"]])

    producers = ["empirical", "parametric"]
    first, second = (load_expected_goals([name]) for name in producers)
    assert not np.allclose(first, second)
    np.testing.assert_allclose(load_expected_goals(producers, average=True), (first + second) / 2, rtol=1e-5)
