import re

import numpy as np
import pandas as pd
import pytest

import salad

pytestmark = pytest.mark.slow
CONFIG = "target: margin\nmodels: {ridge: {kind: ridge, set: key}}\nstack: {method: shrunk, bags: 2}\n"
NHL_TERMS = r"lineup|puck|NHL|odds fetch|2019-20|tuned on seasons|[Bb]ets|\bnan\b"


@pytest.fixture
def games(tmp_path, monkeypatch):
    """Five seasons of a simulated league without prices, also in `games.csv`, beside the config `one.yaml`."""
    rng = np.random.default_rng(0)
    strength = rng.normal(0, 5, 12)
    rows = []
    for season in range(2016, 2021):
        for date in pd.date_range(f"{season}-03-01", periods=60, freq="2D"):
            for home, away in rng.permutation(12).reshape(-1, 2):
                scores = rng.poisson([52 + strength[home], 50 + strength[away]])
                rows.append((season, date, f"Team {home}", f"Team {away}", *scores))
    games = pd.DataFrame(rows, columns=["season", "date", "home", "away", "home_score", "away_score"])
    monkeypatch.chdir(tmp_path)
    games.to_csv("games.csv", index=False)
    (tmp_path / "one.yaml").write_text(CONFIG)
    return games


def test_commands_and_report_use_no_nhl_terms(games, cli, tmp_path):
    options = ["--data", "games.csv", "--config", "one.yaml", "--jobs", 1]
    outcome = cli("backtest", *options, "--details", "--out", "out")
    assert outcome.status == 0, outcome.err
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "predictions.csv",
        "report.html",
        "scores.csv",
    ]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    for text in (outcome.out + outcome.err, page):
        assert "games.csv" in text and not re.search(NHL_TERMS, text)

    (tmp_path / "two.yaml").write_text("extends: one.yaml\nmodels.ridge.penalty: 1e5\n")
    outcome = cli("compare", "last", "two.yaml", "--data", "games.csv")
    assert "models.ridge.penalty" in outcome.out and not re.search(NHL_TERMS, outcome.out)


def test_functions_take_dataframe(games):
    run = salad.backtest("one.yaml", jobs=1, data=games)
    from_file = salad.backtest("one.yaml", jobs=1, data="games.csv")
    assert "the same forecasts on" in salad.compare(run, from_file).verdict
    assert "stack" in set(salad.cv("one.yaml", jobs=1, data=games).scores["model"])
    assert "rating" in set(salad.ablate("one.yaml", 2020, jobs=1, data=games)["name"])

    search = {"base": "one.yaml", "grid": {"models.ridge.penalty": [10, 1e5]}}
    result = salad.sweep(search, jobs=1, data=games)
    assert result.trials["log_loss"].nunique() == 2
    assert result.confirmation.second.record["seasons"] == "2020-2020"
    with pytest.raises(salad.SaladError, match="NHL only"):
        salad.sweep(search, objective="clv", data=games)
