import sys

import numpy as np
import pandas as pd
import pytest

import salad
from salad.cache import Cache
from salad.features.config import FeatureConfig, FeatureFileConfig
from salad.features.extra_files import read_extras
from salad.features.history import History
from salad.features.matrix import select_fixtures
from salad.features.user_features import UserFeatures
from salad.utils import user_code
from salad.utils.errors import ConfigError, InputError
from salad.utils.workspace import get_shipped_directory
from tests.backtesting import compute_backtest_table

CODE = """
from sklearn.linear_model import LogisticRegression

SHRINK, GAMES = 1, 5

class Mine(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X * SHRINK)

def wins(teams, history):
    past = history.teams.before(teams["team"], teams["as_of"]).last(GAMES)
    return past.total(past.rows[["wins_for"]].to_numpy())[:, 0]
"""
CONFIG = """
features: {functions: ["mine.py:wins"], files: [games.csv, teams.csv]}
sets:
  from_function: [diff.extra.wins]
  from_games: [game.extra.noise]
  from_teams: set.yaml
models:
  estimator: {kind: "mine.py:Mine", set: key, C: 1e-2}
  function: {kind: ridge, set: from_function}
  games: {kind: ridge, set: from_games}
  teams: {kind: ridge, set: from_teams}
stack: {method: shrunk, bags: 2}
"""
MODELS = ["estimator", "function", "games", "teams"]


def write_files(directory, games, seed):
    rng = np.random.default_rng(seed)
    games[["game_id"]].assign(noise=rng.normal(size=len(games))).to_csv(directory / "games.csv", index=False)
    teams = games.melt("date", ["home", "away"], value_name="team")[["date", "team"]]
    teams.assign(mood=rng.normal(size=len(teams))).to_csv(directory / "teams.csv", index=False)


@pytest.fixture
def config(tmp_path, league, warm_home):
    for name, text in {
        "mine.py": CODE,
        "mine.yaml": CONFIG,
        "set.yaml": "features: ['*.extra.mood']",
    }.items():
        (tmp_path / name).write_text(text)
    write_files(tmp_path, league.tables.games, seed=0)
    return tmp_path / "mine.yaml"


@pytest.mark.slow
def test_user_code_gives_same_forecast_in_backtest_and_slate(config, league, warm_home):
    season = league.tables.seasons[-1]
    day = league.tables.games.query("season == @season")["date"].iloc[100].date()
    predictions_by_jobs = {}
    for jobs in (1, 2):
        if jobs == 2:
            config.with_name("mine.py").write_text(CODE + "# The same code, with a new fingerprint.")
        replayed = compute_backtest_table(config=config, seasons=[season], lineups="projected", jobs=jobs)
        replayed = replayed.set_index("game_id")
        salad.train(config, day, jobs=jobs)
        slate = salad.forecast_games(day, config=config, offline=True, jobs=jobs)
        assert len(slate) and np.allclose(slate["p_home"], replayed["p_home"][slate["game_id"]], atol=1e-6)
        predictions_by_jobs[jobs] = replayed[MODELS]
    pd.testing.assert_frame_equal(predictions_by_jobs[1], predictions_by_jobs[2])
    assert (predictions_by_jobs[1].std() > 0).all()


@pytest.mark.slow
def test_file_edit_invalidates_only_dependent_models(config, league):
    def find_changed_models(earlier):
        run = salad.backtest(config, league.tables.seasons[-1], jobs=1)
        differs = earlier and (run.predictions[MODELS] != earlier.predictions[MODELS]).any()
        return run, earlier and set(differs.index[differs])

    first, _ = find_changed_models(None)
    config.with_name("mine.py").write_text(CODE.replace("1, 5", "2, 9"))
    second, changed = find_changed_models(first)
    assert changed == {"estimator", "function"}
    assert list(salad.compare(first, second).differences["key"]) == [f"files.{config.with_name('mine.py')}"]
    write_files(config.parent, league.tables.games, seed=1)
    assert find_changed_models(second)[1] == {"games", "teams"}


def test_fingerprint_hashes_imported_module_at_load_time(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "main.py").write_text("from my_helpers import helper\ndef feature(): return helper()")
    reference = f"{tmp_path / 'main.py'}:feature"
    fingerprints = []
    for value in (1, 22):
        (tmp_path / "my_helpers.py").write_text(f"def helper(): return {value}")
        assert (
            not fingerprints or user_code.compute_fingerprint(reference) == fingerprints[0]
        )  # the old code is still what runs
        if fingerprints:  # as in a new process
            del sys.modules[user_code.load_reference(reference).__module__], sys.modules["my_helpers"]
        assert user_code.load_reference(reference)() == value
        fingerprints.append(user_code.compute_fingerprint(reference))
    assert fingerprints[0] != fingerprints[1]


@pytest.fixture
def games(league):
    return select_fixtures(league.tables, league.tables.games["game_id"][-3:])


def test_example_function_reads_only_earlier_games(league, games):
    tables = league.tables
    function = f"{get_shipped_directory('configs')}/examples/own_features.py:recent_form"
    history = History(tables, tables.seasons[-1], FeatureConfig(), Cache())
    values = UserFeatures([function], [], None)(games, lambda: history)
    for game, wins in zip(games.itertuples(), values["home.extra.wins_in_five"], strict=True):
        rows = history.teams.rows
        earlier = rows[(rows["team"] == game.home) & (rows["date"] < game.date)]
        assert wins == earlier["wins_for"][-5:].sum()


def test_feature_rows_join_by_game_and_side_with_nan_for_missing(tmp_path, league, games, caplog):
    last = games.iloc[-1]
    files = {
        "a.csv": f"Game ID;a\n{last.game_id};1,5\n",
        "b.csv": f"Date,Team,b\n{last.date:%b %d %Y},{last.home.lower()},7\n{last.date:%b %d %Y},{last.away},3\n",
        "c.csv": f"game_id,team,c\n{last.game_id},{last.away},2\n",
        "d.csv": "game_id,d\n1990020001,1\n",
        "mine.py": "def reversed_rows(teams, history): return teams[['is_home']][::-1]",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    values = UserFeatures(
        [f"{tmp_path}/mine.py:reversed_rows"],
        [FeatureFileConfig(path=path) for path in sorted(tmp_path.glob("*.csv"))],
        league.tables,
    )(games, lambda: None)
    assert values.iloc[-1].dropna().to_dict() == {
        "game.extra.a": 1.5,
        **{"home.extra.b": 7, "away.extra.b": 3, "diff.extra.b": 4},
        "away.extra.c": 2,
        **{"home.extra.is_home": 1, "away.extra.is_home": 0, "diff.extra.is_home": 1},
    }
    assert values.iloc[0].filter(regex=r"\.[abcd]$").isna().all()
    assert "d.csv has no row for any game" in caplog.text and "a.csv" not in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("game,x\n1,2", "no column for game_id"),
        ("game_id\n2020020001", "no values"),
        ("game_id,x\n2020020001,1\n2020020001,2", "row 3: an earlier row has the same game_id"),
        ("game_id,x\n20001,1", "row 2: game_id '20001' is not a game's id"),
        ("game_id,x\n2020020001,high\n2020020002,1", "row 2: x 'high' is not a number"),
        ("date,team,x\n2020-01-02,New York,1", "names no single team"),
        ("date,team,x\n01/02/2020,TOR,1", "day first or month first"),
    ],
)
def test_invalid_feature_file_error_names_row(tmp_path, league, text, message):
    (tmp_path / "extra.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_extras(tmp_path / "extra.csv", league.tables.calendar)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "def mine(teams, history):\n    return teams['nothing']",
            r"KeyError: 'nothing' \(mine.py, line 2\)",
        ),
        ("def mine(teams, history): return [1, 2]", "a row for each of the 6 rows"),
        ("def mien(teams, history): pass", "Did you mean 'mien'"),
        ("def mine(:", "SyntaxError"),
    ],
)
def test_feature_function_error_names_cause(tmp_path, games, code, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(ConfigError, match=message):
        UserFeatures([f"{tmp_path}/mine.py:mine"], [], None)(games, lambda: None)


def test_utc_timestamp_matches_evening_game(tmp_path, league, games):
    rows = games.assign(date=games.start_utc.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), team=games.home, x=[1, 2, 3])
    rows[["date", "team", "x"]].to_csv(tmp_path / "utc.csv", index=False)
    assert (games.start_utc.dt.day != games.date.dt.day).any()
    values = UserFeatures([], [FeatureFileConfig(path=tmp_path / "utc.csv")], league.tables)(
        games, lambda: None
    )
    assert values["home.extra.x"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "team,gameId,situation,xG\n{team},{id},all,0.44\n{team},{id},5on5,0.47",
            {"xg_5on5": 0.47, "xg_all": 0.44},
        ),
        ('Game,Team,,CF,CF%\n"{date} - A 2, B 4",{team},,52,46.02', {"cf": 52, "cf_pct": 46.02}),
    ],
)
def test_game_log_values_are_lagged_to_next_game(tmp_path, league, text, expected):
    played = league.tables.games.query("home == 'BOS' or away == 'BOS'").iloc[5:8]
    first = played.iloc[0]
    (tmp_path / "log.csv").write_text(text.format(team="BOS", id=first.game_id, date=first.date.date()))
    extras = UserFeatures([], [FeatureFileConfig(path=tmp_path / "log.csv")], league.tables)
    values = extras(select_fixtures(league.tables, played.game_id), lambda: None)
    assert values.notna().any(axis=1).tolist() == [False, True, False]
    assert values.iloc[1].dropna().rename(lambda name: name.split(".")[2]).to_dict() == pytest.approx(
        expected
    )
