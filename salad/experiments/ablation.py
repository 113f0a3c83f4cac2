"""`salad ablate`: the contribution of each feature family, expected-goals producer and sub-model to a config."""

import logging
from collections.abc import Iterator

import pandas as pd

from salad.config.loading import ConfigSource, Overrides
from salad.config.schema import Config
from salad.config.settings import load_backtest_config
from salad.evaluation.backtest import Backtest
from salad.evaluation.metrics import compute_paired_gap
from salad.features.lineups import LineupKind
from salad.hockey.calendar import Seasons, parse_seasons
from salad.models.member import MemberSpec
from salad.numerics.losses import compute_log_losses
from salad.training.league_games import GameData, open_games
from salad.training.workers import Workers
from salad.utils.workspace import Home

ABLATION_COLUMNS = [
    "kind",
    "name",
    "games",
    "log_loss",
    "gap",
    "gap_low",
    "gap_high",
    "alone",
    "correlation",
    "weight",
]
log = logging.getLogger("salad")


def ablate(
    config: ConfigSource | None = None,
    seasons: Seasons = None,
    lineups: LineupKind = "actual",
    overrides: Overrides = None,
    home: Home = None,
    jobs: int | None = None,
    data: GameData = None,
) -> pd.DataFrame:
    """Backtest a config without each feature family, expected-goals producer and sub-model in turn.

    Parameters
    ----------
    config : str, Path or Config, optional
        A preset name, a YAML file or a `Config`. By default, the config in `settings`.
    seasons : int, str or iterable of int, optional
        Test seasons. By default, every stored season from the third.
    lineups : {"actual", "projected"}, default "actual"
        The lineups at puck drop, or those projected from earlier games.
    overrides : mapping or sequence of str, optional
        Config values to replace, as in `load_config`.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    jobs : int, optional
        Number of worker processes. By default, one per core, up to 4.
    data : str, Path or DataFrame, optional
        Another league's games, as in `backtest`.

    Returns
    -------
    DataFrame
        One row per component: `kind` (`family`, `producer` or `sub-model`), `name`, `games`, `log_loss`, `gap`,
        `gap_low` and `gap_high`. `gap` is the log loss without the component minus that with it, so a positive gap
        means that it helps. A sub-model also has its own log loss (`alone`), its `correlation` with the stack, and
        its last stack `weight`.

    Examples
    --------
    >>> table = salad.ablate("lean", 2021, overrides={"features.expected_goals": []}, jobs=1)
    >>> sorted(set(table["kind"]))
    ['family', 'sub-model']
    """
    full_config = load_backtest_config(config, overrides, home)
    requested_seasons = parse_seasons(seasons)
    rows = []
    with open_games(home, data) as workspace:

        def run_backtest(variant: Config) -> Backtest:
            return Backtest(
                workspace.tables, variant, requested_seasons, lineups, workspace.cache, Workers(jobs)
            )

        full_backtest = run_backtest(full_config)
        full_forecasts = full_backtest.forecasts
        home_win = full_forecasts["home_win"]
        last_weights = full_backtest.stack_weights.groupby("model")["weight"].last()

        def score_ablation(kind: str, name: str, variant: Config) -> dict:
            log.info("Without the %s %s.", kind, name)
            p_home = run_backtest(variant).forecasts["p_home"]
            gap = compute_paired_gap(p_home, full_forecasts["p_home"], home_win)
            return {
                "kind": kind,
                "name": name,
                "log_loss": compute_log_losses(p_home, home_win).mean(),
            } | gap._asdict()

        for family, variant in _generate_family_ablations(
            full_config, full_backtest.replay.trainer.runner.specs
        ):
            rows.append(score_ablation("family", family, variant))
        if data is None:
            for producer, variant in _generate_producer_ablations(full_config):
                rows.append(score_ablation("producer", producer, variant))
        for name, variant in _generate_sub_model_ablations(full_config):
            row = score_ablation("sub-model", name, variant)
            row["alone"] = compute_log_losses(full_forecasts[name], home_win).mean()
            row["correlation"] = full_forecasts[name].corr(full_forecasts["stack"])
            row["weight"] = last_weights[name]
            rows.append(row)
    table = pd.DataFrame(rows, columns=ABLATION_COLUMNS)
    return table.sort_values(["kind", "gap"], ascending=[True, False], ignore_index=True)


def _generate_family_ablations(config: Config, specs: dict[str, MemberSpec]) -> Iterator[tuple[str, Config]]:
    """Yield each feature family that `specs` use, with a copy of `config` that excludes it.

    A sub-model that would have no feature left is dropped too.
    """
    families_by_model = {
        name: {_get_family(column) for column in spec.columns} for name, spec in specs.items()
    }
    for family in sorted(set().union(*families_by_model.values()) - {""}):
        remaining_models = {
            name: model for name, model in config.models.items() if families_by_model[name] - {family}
        }
        if remaining_models:
            exclude = [*config.features.exclude, f"*.{family}.*"]
            features = config.features.model_copy(update={"exclude": exclude})
            yield family, config.model_copy(update={"models": remaining_models, "features": features})


def _get_family(column: str) -> str:
    """Return the family of a feature such as `diff.rest.days`, or "" for one such as `game.playoff`."""
    return column.split(".")[1] if column.count(".") > 1 else ""


def _generate_producer_ablations(config: Config) -> Iterator[tuple[str, Config]]:
    """Yield each shot model in `features.expected_goals`, with a copy of `config` without it."""
    producers = config.features.producers
    for producer in producers:
        remaining = [other for other in producers if other != producer]
        features = config.features.model_copy(update={"expected_goals": remaining})
        yield producer, config.model_copy(update={"features": features})


def _generate_sub_model_ablations(config: Config) -> Iterator[tuple[str, Config]]:
    """Yield each sub-model's name with a copy of `config` without it, unless it is the only one."""
    for name in config.models:
        remaining_models = {other: model for other, model in config.models.items() if other != name}
        if remaining_models:
            yield name, config.model_copy(update={"models": remaining_models})
