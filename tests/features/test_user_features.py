"""`fill` in feature files, and the rejection of constant user features."""

import numpy as np
import pandas as pd
import pytest

from salad.cache import Cache
from salad.features.config import FeatureConfig, FeatureFileConfig
from salad.features.history import History
from salad.features.matrix import select_fixtures
from salad.features.user_features import UserFeatures
from salad.utils.errors import ConfigError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def compute_checked(league, tmp_path_factory):
    tables = league.tables
    history = History(tables, tables.seasons[-1], FeatureConfig(), Cache(tmp_path_factory.mktemp("cache")))
    games = select_fixtures(tables, tables.games["game_id"][tables.games["season"] == history.season])

    def compute(functions=(), files=()):
        features = UserFeatures(functions, files, tables)
        features.reject_leaks(games, history, history.load_summaries("teams", since=history.season))
        return features(games, lambda: history)

    return compute


def test_sparse_flag_is_rejected_without_fill(league, compute_checked, tmp_path):
    path = tmp_path / "coaches.csv"
    affected = league.tables.games.tail(3)
    affected[["game_id"]].assign(team=affected["away"], new_coach=[1, np.nan, 1]).to_csv(path, index=False)
    with pytest.raises(
        ConfigError, match=r"'new_coach' of .* is 1 in every .*\{path: coaches.csv, fill: 0\}"
    ):
        compute_checked(files=[FeatureFileConfig(path=path)])
    with pytest.raises(ConfigError, match="is 1 in every"):
        compute_checked(files=[FeatureFileConfig(path=path, fill=1)])

    features = compute_checked(files=[FeatureFileConfig(path=path, fill=0)])
    assert features["diff.extra.new_coach"].tolist() == [0] * (len(features) - 3) + [-1, 0, -1]


def test_constant_beside_varying_column_only_warns(league, compute_checked, tmp_path, caplog):
    path = tmp_path / "export.csv"
    rows = league.tables.games.tail(3)[["game_id", "season"]]
    rows.to_csv(path, index=False)
    with pytest.raises(ConfigError, match=r"'season' of .* is 20\d\d in every"):
        compute_checked(files=[FeatureFileConfig(path=path)])
    rows.assign(x=[1, 2, 3]).to_csv(path, index=False)
    compute_checked(files=[FeatureFileConfig(path=path)])
    assert "constant features season." in caplog.text


def test_function_is_rejected_only_if_constant_in_all_seasons(compute_checked):
    with pytest.raises(ConfigError, match=r"'flag' of .* is 1 in every"):
        compute_checked(
            [lambda teams, _: pd.DataFrame({"flag": 1.0}, teams.index).where(teams["is_home"], axis=0)]
        )
    assert compute_checked([lambda teams, _: teams[["season"]]])["home.extra.season"].nunique() == 1
