import shutil

import pytest

import salad
from salad.experiments.study import run_study
from salad.models.member import MemberSpec


def list_trial_changes(search, base=None, compute_loss=lambda changes: 0.0):
    """Return the changes of each distinct trial of `search`, which must be valid for any `base`."""
    trials = []

    def score_trial(changes, config, display_values):
        trials.append(changes)
        return compute_loss(changes)

    run_study(search, base, lambda changes: base and salad.load_config(base, changes), score_trial)
    return trials


@pytest.fixture(scope="session")
def home_with_bets(backtested_home, tmp_path_factory):
    """A copy of `backtested_home` whose run has its bets, and whose cache has the features behind them."""
    home = shutil.copytree(backtested_home, tmp_path_factory.mktemp("with_bets") / "home")
    run = salad.load_run("last", home)
    for name in ("market_losses", "placed_bets"):
        run.table(name)
    return home


@pytest.fixture
def warm_home(home_with_bets, tmp_path):
    """The default workspace of this test: a copy of `home_with_bets`."""
    return shutil.copytree(home_with_bets, tmp_path / "home")


@pytest.fixture
def fits(monkeypatch):
    """The name and newest training season of each fit made in this process."""
    recorded_fits = []
    fit = MemberSpec.fit

    def record_fit(spec, X, games):
        recorded_fits.append((spec.name, games["season"].max()))
        return fit(spec, X, games)

    monkeypatch.setattr(MemberSpec, "fit", record_fit)
    return recorded_fits
