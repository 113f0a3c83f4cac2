import io
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import log_loss

import salad
from salad.utils.errors import InputError
from tests.conftest import TINY

pytestmark = pytest.mark.slow


@pytest.fixture
def base_run(warm_home):
    return salad.load_run("last")


def copy_with_predictions(run, tmp_path, change):
    """Return a copy of `run` with `change` applied to its predictions."""
    run_directory = shutil.copytree(run.folder, tmp_path / "altered")
    change(run.predictions).to_parquet(run_directory / "predictions.parquet")
    return replace(run, folder=run_directory)


def test_run_stores_config_and_provenance(base_run):
    assert salad.load_config(base_run.folder / "config.yaml") == salad.load_config(TINY)
    assert base_run.record["libraries"]["numpy"] == np.__version__
    assert {"seed", "data", "code", "times"} <= set(base_run.record)
    games = base_run.predictions.dropna(subset="closing_line")
    assert base_run.record["log_loss"] == pytest.approx(log_loss(games["home_win"], games["p_home"]))


def test_runs_are_listed_and_loaded_by_alias_config_or_id(base_run, cli):
    second = salad.backtest(TINY, overrides={"name": "Other"}, jobs=1)
    assert list(pd.read_csv(io.StringIO(cli("runs", "--format", "csv").out))["run"]) == [
        base_run.id,
        second.id,
    ]
    for name, run in {
        "last": second,
        "previous": base_run,
        "tiny": base_run,
        "other": second,
        base_run.id[9:]: base_run,
    }.items():
        assert salad.load_run(name).id == run.id
    for name, problem in {"-": "could be", "nothing": "is not a run", "": "is not a run"}.items():
        with pytest.raises(InputError, match=problem):
            salad.load_run(name)


def test_listing_skips_corrupt_and_incomplete_runs(base_run, cli):
    for name in ("damaged", "unfinished"):
        shutil.copytree(base_run.folder, base_run.folder.with_name(name))
    (base_run.folder.with_name("damaged") / "run.json").write_text("{")
    (base_run.folder.with_name("unfinished") / "run.json").unlink()
    listed = cli("runs", "--format", "json")
    assert [row["run"] for row in json.loads(listed.out)] == [base_run.id]
    assert "damaged" in listed.err


def test_empty_workspace_lists_no_runs(cli):
    assert "No runs yet" in cli("runs").err
    assert cli("compare", "last", "previous").status == 1


def test_compare_reports_differences_and_paired_gap(base_run, league, fits, cli):
    season = league.tables.seasons[-1]
    second = salad.backtest(TINY, season, overrides={"models.ridge.penalty": 5}, jobs=1)
    assert {name for name, _ in fits} == {"ridge"}
    comparison = salad.compare("previous", "last")
    assert comparison.differences.set_index("key").T.to_dict("list") == {
        "models.ridge.penalty": ["200", "5"],
        "seasons": [f"{season - 1}-{season}", f"{season}-{season}"],
    }
    games = base_run.predictions.merge(second.predictions, on=["game_id", "home_win"])
    first_losses, second_losses = (
        -stats.bernoulli.logpmf(games["home_win"], games[p]) for p in ("p_home_x", "p_home_y")
    )
    gaps = comparison.gaps.set_index("model")
    expected = [len(games), first_losses.mean(), second_losses.mean(), (second_losses - first_losses).mean()]
    assert list(gaps.loc["forecast"][:4]) == pytest.approx(expected)
    assert list(gaps.loc["forecast"][4:6]) == pytest.approx(
        stats.ttest_rel(second_losses, first_losses).confidence_interval(), rel=0.02
    )
    assert gaps.at["lasso", "gap"] == 0 != gaps.at["ridge", "gap"]
    printed = cli("compare", "previous", "last").out
    assert "models.ridge.penalty: 200 -> 5\n" in printed and "simulated" in printed
    assert len(json.loads(cli("compare", "previous", "last", "--format", "json").out)) == len(gaps)


def test_compare_ignores_int_to_float_coercion(base_run):
    def replace_models(**models):
        settings = base_run.record["settings"] | {"models": models}
        return replace(base_run, record=base_run.record | {"settings": settings})

    original = replace_models(
        ridge={"kind": "ridge", "penalty": 300}, lasso={"kind": "a.Forest", "max_features": 1}
    )
    coerced = replace_models(
        ridge={"kind": "ridge", "penalty": 300.0}, lasso={"kind": "a.Forest", "max_features": 1.0}
    )
    assert salad.compare(original, coerced).differences["key"].tolist() == ["models.lasso.max_features"]


def test_compare_lists_changed_added_and_removed_sub_models(base_run, cli):
    changes = {
        "models.lasso": None,
        "models.ridge.penalty": 5,
        "models.new": {"kind": "ridge", "set": "core"},
    }
    second = salad.backtest(TINY, overrides=changes, jobs=1)
    table = salad.compare(base_run, second).sub_models.set_index("model")
    assert table["change"].to_dict() == {"ridge": "changed", "lasso": "removed", "new": "added"}
    games = second.predictions
    assert table.at["new", "second"] == pytest.approx(log_loss(games["home_win"], games["new"]))
    assert table.at["new", "weight"] == second.table("stack_weights")["weight"].iloc[-1]
    assert re.search(
        r"sub-models that differ.*ridge +changed", cli("compare", "previous", "last").out, re.DOTALL
    )
    assert salad.compare(base_run, base_run).sub_models.empty


def test_compare_reports_diluted_gain_and_bounds_detectable_gain(base_run, tmp_path):
    def perturb_predictions(games):
        jitter = np.random.default_rng(0).normal(0, 1e-5, len(games))
        return games.assign(
            lasso=0.9 * games["lasso"] + 0.1 * games["home_win"], p_home=games["p_home"] + jitter
        )

    comparison = salad.compare(base_run, copy_with_predictions(base_run, tmp_path, perturb_predictions))
    assert comparison.gap.gap_high < 1e-5
    assert comparison.gap.detectable > 0.01
    assert "Alone, lasso is better in the second run" in comparison.verdict


def test_verdict_follows_confidence_interval(base_run, tmp_path):
    worse = copy_with_predictions(base_run, tmp_path, lambda games: games.assign(p_home=0.05)[::-1])
    assert f"({base_run.id}) is better" in salad.compare(base_run, worse).verdict
    assert f"({base_run.id}) is better" in salad.compare(worse, base_run).verdict
    assert "the same" in salad.compare(base_run, base_run).verdict


def test_compare_reports_changed_totals_with_unchanged_winner(base_run, cli):
    second = salad.backtest(TINY, overrides={"totals.penalty": 0.001}, jobs=1)
    comparison = salad.compare(base_run, second)
    assert comparison.gap.finding == "same"
    assert "same" not in comparison.verdict and "total" in comparison.verdict
    total = comparison.gaps.set_index("model").loc["markets.total"]
    for run, column in ((base_run, "first"), (second, "second")):
        assert total[column] == pytest.approx(
            run.table("market_losses").query("market == 'total'")["loss"].mean()
        )
    assert total["gap"] == pytest.approx(total["second"] - total["first"]) != 0
    assert "markets.total" in cli("compare", "previous", "last").out
    assert salad.compare_many([base_run, second])["markets.total"][0] == total["gap"]


def test_compare_reports_changed_stakes(base_run):
    second = salad.backtest(TINY, overrides={"stakes.kelly_fraction": 0.05}, jobs=1)
    comparison = salad.compare(base_run, second)
    assert "The bets differ" in comparison.verdict and "same" not in comparison.verdict
    assert comparison.markets["gap"].eq(0).all()
    bets = second.table("placed_bets").query("price == 'close'")
    profit = (bets["stake"] * bets["decimal"])[bets["result"] == "won"].sum()
    profit -= bets["stake"][bets["result"].isin(["won", "lost"])].sum()
    row = comparison.bets.set_index("model").loc["profit.close"]
    assert row["second"] * row["games"] == pytest.approx(profit)


def test_compare_covers_players_or_says_that_it_cannot(base_run, league):
    season = league.tables.seasons[-1]
    changes = {"players.penalty": 1e5}
    verdict = salad.compare(base_run, salad.backtest(TINY, overrides=changes, jobs=1)).verdict
    assert "players were not compared" in verdict and "same" not in verdict
    first, second = (
        salad.backtest(TINY, season, overrides=change, jobs=1, players=True) for change in ({}, changes)
    )
    comparison = salad.compare(first, second)
    assert "worse in player_" in comparison.verdict and "same" not in comparison.verdict
    assert comparison.markets["games"].max() == len(first.predictions)


def test_compare_accepts_cv_and_backtest_runs(base_run):
    comparison = salad.compare(base_run, salad.cv(TINY, overrides={"models.lasso": None}, jobs=1))
    assert {"kind", "models.lasso"} <= set(comparison.differences["key"])
    assert "lasso" not in set(comparison.gaps["model"])
    assert comparison.gaps["games"][0] == len(base_run.predictions)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda games: games.assign(game_id=games["game_id"] + 10**8), "no games in common"),
        (lambda games: games.assign(home_win=1 - games["home_win"]), "different games"),
    ],
)
def test_compare_rejects_runs_with_different_games(base_run, tmp_path, change, problem):
    with pytest.raises(InputError, match=problem):
        salad.compare(base_run, copy_with_predictions(base_run, tmp_path, change))


def test_compare_rejects_simulated_with_real_run(base_run):
    with pytest.raises(InputError, match="simulated league"):
        salad.compare(base_run, replace(base_run, record=base_run.record | {"simulated": False}))


def test_ablation_reports_expected_goals_producer(warm_home, league):
    season = league.tables.seasons[-2]
    changes = {
        "features.expected_goals": ["parametric"],
        "sets.key": ["diff.rating.xg"],
        "models.lasso": None,
    }
    table = salad.ablate(TINY, season, overrides=changes, jobs=1).query("kind == 'producer'")
    runs = [
        salad.backtest(TINY, season, overrides=changes | change, jobs=1)
        for change in ({}, {"features.expected_goals": []})
    ]
    assert table["name"].tolist() == ["parametric"]
    assert table["gap"].item() == pytest.approx(salad.compare(*runs).gap.gap) != 0


def test_ablation_rows_match_individual_backtests(warm_home, cli):
    table = salad.ablate(TINY, jobs=1).set_index("name")
    assert sorted(table.index) == ["goalie", "lasso", "rating", "rest", "ridge", "roster", "team"]
    original = salad.load_run("last")
    changes = {"goalie": {"features.exclude": ["*.goalie.*"]}, "lasso": {"models.lasso": None}}
    runs = [salad.backtest(TINY, overrides=change, jobs=1) for change in changes.values()]
    compared = salad.compare_many([original, *runs])
    assert compared.gap.tolist() == pytest.approx(table.gap[list(changes)].tolist())
    assert (compared.detectable >= 2.8 / 1.96 * (compared.gap_high - compared.gap) - 1e-9).all()
    assert compared.sub_models.tolist() == ["ridge", "lasso"]
    assert table.weight[["ridge", "lasso"]].sum() == pytest.approx(1, abs=0.2)
    printed = cli("compare", original.id, *(run.id for run in runs)).out
    assert printed.index("features.exclude") < printed.index("detectable") < printed.index("By season")
    assert (
        "models.lasso=null" in cli("runs").out
        and "models.lasso=null" in salad.write_report(runs[1]).read_text()
    )
