import os
import time

import numpy as np
import pandas as pd
import pytest

import salad
from salad.cache import Cache
from salad.features.config import FeatureConfig, load_default_weights
from salad.features.matrix import Featurizer, select_fixtures
from salad.training.feature_matrix import build_projected_matrices
from salad.training.stored_dataset import StoredDataset
from salad.training.workers import Workers
from salad.utils.errors import InputError
from salad.utils.hashing import hash_values
from tests.conftest import TINY


def set_age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:50] + b"?" + b[51:]])
def test_corrupt_entry_is_recomputed(tmp_path, damage):
    cache = Cache(tmp_path)
    key = hash_values("a")
    cache.put(key, "x" * 100)
    assert cache.fetch(key, lambda: "fresh") == "x" * 100
    (tmp_path / key).write_bytes(damage((tmp_path / key).read_bytes()))
    assert cache.fetch(key, lambda: "fresh") == cache.get(key) == "fresh"


@pytest.mark.slow
def test_backtest_is_unchanged_after_every_entry_is_truncated(warm_home):
    before = salad.load_run("last").predictions
    for path in (warm_home / "cache").iterdir():
        os.truncate(path, path.stat().st_size // 2)
    pd.testing.assert_frame_equal(salad.backtest(TINY, jobs=1).predictions, before)


def test_trim_evicts_least_recently_used_entries(tmp_path, monkeypatch):
    cache = Cache(tmp_path)
    keys = [hash_values(n) for n in range(4)]
    for index, key in enumerate(keys):
        cache.put(key, bytes(1000))
        set_age(tmp_path / key, 100 - index)
    cache.get(keys[0])
    monkeypatch.setenv("SALAD_CACHE_GB", "0.0000025")
    cache.trim()
    assert [cache.get(key) is not None for key in keys] == [True, False, False, True]
    assert cache.get_size_bytes() <= 2500


@pytest.mark.slow
def test_command_trims_the_cache_to_its_limit(warm_home, monkeypatch):
    cache = Cache(warm_home / "cache")
    limit = cache.get_size_bytes() / 2
    monkeypatch.setenv("SALAD_CACHE_GB", str(limit / 1e9))
    salad.backtest(TINY, jobs=1)
    assert 0 < cache.get_size_bytes() <= limit


@pytest.mark.parametrize("setting", ["8GB", "-1", "nan"])
def test_invalid_limit_is_rejected_before_any_work(home, monkeypatch, setting):
    monkeypatch.setenv("SALAD_CACHE_GB", setting)
    with pytest.raises(InputError, match="SALAD_CACHE_GB"):
        salad.backtest(TINY, jobs=1)
    assert not (home / "cache").exists()


def test_trim_deletes_only_stale_temporary_files(tmp_path, monkeypatch):
    stale, in_use = (tmp_path / f".{letter * 32}.tmp" for letter in "ab")
    for path in (stale, in_use):
        path.write_bytes(b"half")
    set_age(stale, 3600)
    monkeypatch.setenv("SALAD_CACHE_GB", "0")
    Cache(tmp_path).trim()
    assert list(tmp_path.iterdir()) == [in_use]


@pytest.mark.slow
def test_clear_deletes_only_cache_entries(warm_home, cli):
    salad.train(TINY, day=salad.load_tables().games["date"].max().date(), jobs=1)
    for name in ("ledger/entry.json", "cache/notes.txt"):
        (warm_home / name).parent.mkdir(exist_ok=True)
        (warm_home / name).write_text("mine")

    def read_files():
        return {path: path.read_bytes() for path in warm_home.rglob("*") if path.is_file()}

    before = read_files()
    kept = {
        path: content
        for path, content in before.items()
        if path.parent.name != "cache" or path.suffix == ".txt"
    }
    assert {"store", "models", "ledger", "runs"} <= {path.relative_to(warm_home).parts[0] for path in kept}
    assert cli("clear-cache").status == 0
    assert read_files() == kept != before


def scale_weights(weights):
    """Every weight in a nested group, a tenth smaller."""
    return (
        {name: scale_weights(each) for name, each in weights.items()}
        if isinstance(weights, dict)
        else 0.9 * weights
    )


def build_matrices(tables, settings, cache):
    """The last season's whole matrix with actual lineups, and that of its last games with projected ones."""
    dataset = StoredDataset(tables, tables.seasons[-1:], settings, cache, Workers(1))
    games = select_fixtures(tables, dataset.games["game_id"].tail(30))
    (projected,) = build_projected_matrices(tables, settings, [games], dataset.columns, cache, Workers(1))
    return dataset.games, dataset.get_features(dataset.columns), projected.features[dataset.columns]


@pytest.mark.parametrize("group", load_default_weights())
@pytest.mark.slow
def test_changed_weights_give_the_uncached_features_and_rebuild_one_family(
    league, tmp_path, monkeypatch, group
):
    settings = FeatureConfig(weights={group: scale_weights(load_default_weights()[group])})
    expected = build_matrices(league.tables, settings, Cache(tmp_path / "empty"))
    cache = Cache(tmp_path / "used")
    before = build_matrices(league.tables, FeatureConfig(), cache)
    size_before = cache.get_size_bytes()

    built = set()
    family = Featurizer.get_family
    monkeypatch.setattr(Featurizer, "get_family", lambda self, name: built.add(name) or family(self, name))
    after = build_matrices(league.tables, settings, cache)
    for old, new, uncached in zip(before, after, expected, strict=True):
        assert new.equals(uncached) and not new.equals(old)
    assert len(built) == 1
    assert cache.get_size_bytes() < 1.15 * size_before


@pytest.mark.slow
def test_per_side_team_statistics_are_cached_lazily(league, tmp_path):
    cache = Cache(tmp_path)
    dataset = StoredDataset(league.tables, league.tables.seasons[-1:], FeatureConfig(), cache, Workers(1))
    size = cache.get_size_bytes()
    difference = dataset.get_features(["diff.team.win_pct.season"]).to_numpy()[:, 0]
    assert cache.get_size_bytes() < size + 4 * len(dataset.games) * 2, "only the selected column is cached"
    home, away = dataset.get_features(["home.team.win_pct.season", "away.team.win_pct.season"]).to_numpy().T
    np.testing.assert_array_equal(difference, home - away)
    assert cache.get_size_bytes() > size + 4 * len(dataset.games) * 4000
