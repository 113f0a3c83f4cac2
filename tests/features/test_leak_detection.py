"""Leak detection rejects features that contain same-game or later data, and accepts them when lagged."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import salad
from salad.cache import Cache
from salad.data.odds.consensus import load_market_p_home
from salad.data.tables import Tables
from salad.features.leak_detection import compute_game_counts, find_leaking_features
from salad.features.summaries import summarise_season
from salad.hockey.games import split_into_sides
from salad.utils.errors import ConfigError
from tests.conftest import TINY
from tests.planted_leaks import WINDOWS, apply_window, build_game_layouts, compute_side_statistics

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]  # a user would see any warning


class Season(NamedTuple):
    tables: Tables
    teams: pd.DataFrame
    statistics: pd.DataFrame
    counts: pd.DataFrame

    def find_leaks(self, features):
        return find_leaking_features(features, self.teams, self.counts)

    def list_undetected(self, features):
        return sorted(set(features) - set(self.find_leaks(features)))


@pytest.fixture(scope="module", params=["simulated", "real"])
def season(request):
    if request.param == "real":
        tables = request.getfixturevalue("real_tables")
        year = 2018
    else:
        tables = salad.simulate_league(seasons=1, teams=32, games_per_team=82, seed=3).tables
        year = tables.seasons[0]
    teams, statistics = compute_side_statistics(tables, [year])
    summaries = summarise_season(tables, year, "teams", [], Cache())
    return Season(tables, teams, statistics, compute_game_counts(tables, teams, summaries))


@pytest.mark.parametrize("window", WINDOWS)
def test_team_statistics_leak_unless_lagged(season, window):
    assert season.list_undetected(apply_window(season.statistics, season.teams, WINDOWS[window], lag=0)) == []
    assert season.find_leaks(apply_window(season.statistics, season.teams, WINDOWS[window], lag=1)) == {}


@pytest.mark.parametrize("window", ["alone", "last_10", "to_date"])
def test_per_game_layouts_leak_unless_lagged(season, window):
    statistics = season.statistics[
        ["pp_goals", "hits", "saves", "first_period_goals", "overtime", "shots_share"]
    ]

    def build_all_layouts(lag):
        layouts = build_game_layouts(
            apply_window(statistics, season.teams, WINDOWS[window], lag), season.teams
        )
        return pd.concat([values.add_prefix(f"{name} ") for name, values in layouts.items()], axis=1)

    assert season.list_undetected(build_all_layouts(lag=0)) == []
    assert season.find_leaks(build_all_layouts(lag=1)) == {}


def test_centred_window_and_negative_lag_are_detected(season):
    statistics = season.statistics[["pp_goals", "blocks", "won"]]
    centred = apply_window(
        statistics, season.teams, lambda values: values.rolling(11, center=True).mean(), lag=0
    )
    assert season.list_undetected(centred) == []
    assert season.list_undetected(apply_window(statistics, season.teams, WINDOWS["alone"], lag=-1)) == []


def test_detection_is_robust_to_noise_outliers_and_missing_values(season):
    rng = np.random.default_rng(0)
    goals = season.statistics["pp_goals"]
    uniform = rng.random(len(goals))
    features = pd.DataFrame(
        {
            "noisy": goals + rng.normal(0, 2 * goals.std(), len(goals)),
            "with_a_code_for_unknown": goals.mask(uniform < 0.1, -999),
            "mostly_empty": goals.where(uniform < 0.1),
            "one_team": goals.where(season.teams["team"] == "TOR"),
        }
    )
    assert season.list_undetected(features) == []


def test_description_names_leaked_count(season):
    assert season.find_leaks(season.statistics[["pp_goals", "takeaways"]]) == {
        "pp_goals": "its own game's pp goals",
        "takeaways": "its own game's takeaways",
    }


def test_full_season_mean_is_detected(season):
    teams = season.teams
    regular = season.statistics[["won", "pp_goals", "shots_share", "pim"]].where(~teams["playoff"], axis=0)
    averages = regular.groupby(teams["team"]).transform("mean")
    assert season.list_undetected(averages) == []
    assert season.list_undetected(apply_window(averages, teams, WINDOWS["alone"], lag=1)) == []


def test_partial_season_has_no_false_positives(season):
    for games in (50, 150, 306):
        teams = season.teams[season.teams["game_id"].isin(season.teams["game_id"][:games])]
        features = apply_window(season.statistics.loc[teams.index], teams, WINDOWS["to_date"], lag=1)
        features["games_played"] = teams.groupby("team")["date"].rank()
        assert find_leaking_features(features, teams, season.counts.loc[teams.index]) == {}


def test_missing_data_and_rare_events_cause_no_false_positives(real_tables):
    for year, games in {2021: 1401, 2023: 306}.items():
        teams, statistics = compute_side_statistics(real_tables, [year])
        teams = teams[teams["game_id"].isin(teams["game_id"][:games])]
        features = apply_window(statistics.loc[teams.index], teams, WINDOWS["total"], lag=1)
        features["games_played"] = teams.groupby("team")["date"].rank()
        counts = compute_game_counts(
            real_tables, teams, summarise_season(real_tables, year, "teams", [], Cache())
        )
        assert find_leaking_features(features, teams, counts) == {}


def test_closing_line_rating_and_rare_flags_are_accepted(season):
    teams = season.teams
    p_home = load_market_p_home(season.tables, teams["game_id"], "close").to_numpy()
    shots = apply_window(season.statistics[["shots_difference"]], teams, WINDOWS["decayed"], lag=1)
    features = pd.DataFrame(np.random.default_rng(0).random((len(teams), 50)) < 0.002).astype(float)
    features["closing_line"] = np.where(teams["is_home"], p_home, 1 - p_home)
    features["rating"] = 2 * shots - shots.groupby(teams["game_id"]).transform("sum")
    features["playoff"] = teams["playoff"].astype(float)
    features["season"] = teams["season"]
    assert season.find_leaks(features) == {}


def compute_full_season_rate(teams, history):
    rows = history.teams.rows
    return {
        "rate": teams["team"].map(rows[rows["season"] == history.season].groupby("team")["wins_for"].mean())
    }


def read_own_score(teams, history):
    return {
        "goals": teams["game_id"].map(history.tables.games.set_index("game_id")["home_score"]).astype(float)
    }


def count_recent_wins(teams, history):
    window = history.teams.before(teams["team"], teams["as_of"]).last(5)
    return {"wins": window.total(window.rows[["wins_for"]].to_numpy())[:, 0]}


def list_feature_names(**feature_config):
    return salad.list_features(config=TINY, overrides={"features": feature_config}).feature.tolist()


@pytest.mark.parametrize("function", [compute_full_season_rate, read_own_score])
def test_function_with_lookahead_is_rejected(warm_home, function):
    with pytest.raises(ConfigError, match="when later games are hidden"):
        list_feature_names(functions=[function])


def test_valid_function_is_selected_only_by_explicit_pattern(warm_home):
    assert "diff.extra.wins" in list_feature_names(functions=[count_recent_wins])
    overrides = {"features.functions": [count_recent_wins], "sets.mine": ["diff.extra.*"]}
    in_set = {
        name: salad.list_features(name, TINY, overrides).feature.str.contains("extra").sum()
        for name in ("all", "mine")
    }
    assert in_set == {"all": 0, "mine": 1}


@pytest.fixture
def write_file(league, tmp_path):
    """A function that writes each team's power-play goals for a `window` and `lag`, and returns the path."""
    teams, statistics = compute_side_statistics(league.tables, league.tables.seasons)

    def write_csv(window, lag=0):
        values = apply_window(statistics[["pp_goals"]], teams, WINDOWS[window], lag)
        teams[["game_id", "team"]].join(values).to_csv(tmp_path / "mine.csv", index=False)
        return str(tmp_path / "mine.csv")

    return write_csv


@pytest.mark.parametrize("window", ["alone", "to_date"])
def test_leaking_file_is_rejected_unless_lagged(warm_home, write_file, window):
    path = write_file(window)
    for _ in ("checked", "remembered"):
        with pytest.raises(
            ConfigError, match=r"'pp_goals' of .*mine.csv leaks its own game's pp goals.*lag: 1"
        ):
            list_feature_names(files=[path])
    assert "diff.extra.pp_goals" in list_feature_names(files=[{"path": path, "lag": 1}])
    assert "diff.extra.pp_goals" in list_feature_names(files=[write_file(window, lag=1)])


def test_insufficient_lag_is_rejected_and_lag_zero_only_warns(warm_home, write_file, caplog):
    with pytest.raises(ConfigError, match="known by the end of its own game"):
        list_feature_names(files=[{"path": write_file("alone", lag=-1), "lag": 1}])
    assert "diff.extra.pp_goals" in list_feature_names(files=[{"path": write_file("alone"), "lag": 0}])
    assert "leaks its own game's pp goals" in caplog.text


def test_leaking_per_game_file_is_rejected(warm_home, league, tmp_path):
    games = league.tables.games
    path = tmp_path / "mine.csv"
    games[["game_id"]].assign(margin=games["home_score"] - games["away_score"]).to_csv(path, index=False)
    with pytest.raises(ConfigError, match=r"leaks its own game's goals.*give each team a row"):
        list_feature_names(files=[str(path)])


def test_leakage_warning_is_printed_first(warm_home, league, tmp_path, cli, caplog):
    teams = split_into_sides(league.tables.games)
    margin = np.where(teams["is_home"], 1, -1) * (teams["home_score"] - teams["away_score"])
    noise = np.random.default_rng(0).normal(0, 4, len(teams))
    path = tmp_path / "mine.csv"
    teams[["game_id", "team"]].assign(tip=margin + noise, noise=noise[::-1]).to_csv(path, index=False)

    def build_overrides(feature):
        return [f"features.files=[{{path: '{path}', lag: 0}}]", f"sets.key=[key, diff.extra.{feature}]"]

    with caplog.at_level(logging.WARNING, "salad"):
        control_run = salad.backtest(TINY, overrides=build_overrides("noise"), jobs=1)
        assert "implausible" not in caplog.text + repr(control_run)
        run = salad.backtest(TINY, overrides=build_overrides("tip"), jobs=1)
    assert "implausible" in caplog.text
    assert repr(run).startswith("This result is implausible")
    page = salad.write_report(run).read_text(encoding="utf-8")
    assert page.index("implausible") < page.index("<h1>")

    arguments = [
        "backtest",
        "--config",
        TINY,
        "--jobs",
        1,
        *(f"--set={change}" for change in build_overrides("tip")),
    ]
    assert cli(*arguments).out.startswith("This result is implausible")
    assert "implausible" in cli(*arguments, "--format", "csv").err
    assert "implausible" in cli("compare", control_run.id, run.id).out.splitlines()[0]
