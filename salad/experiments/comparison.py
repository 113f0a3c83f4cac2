"""`salad compare`: the differences between stored runs in config, forecasts, markets and bets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from salad.config.loading import list_presets
from salad.evaluation.metrics import Gap, compute_paired_gap
from salad.evaluation.runs import Run, load_all_runs, load_run, select_run
from salad.experiments.evaluate import backtest
from salad.experiments.paired_metrics import (
    MARKET_PREFIX,
    PAIRED_COLUMNS,
    PairedMetric,
    pair_clv,
    pair_forecasts,
    pair_markets,
    pair_profits,
)
from salad.experiments.run_differences import diff_runs
from salad.models.ensembles import ENSEMBLES
from salad.numerics.losses import compute_log_losses
from salad.training.league_games import GameData, read_league_games
from salad.utils.errors import InputError, StoreError
from salad.utils.workspace import Home

FORECAST = "forecast"  # the name of the row that compares the runs' `p_home`
MIN_PASS_THROUGH = 0.25  # the share of a sub-model's gap that shows in the forecast's
SUB_MODEL_COLUMNS = ["model", "change", "first", "second", *Gap._fields, "weight"]
BET_COLUMNS = ["price", "game_id", "market", "player_id", "line", "side", "decimal", "stake"]

type TablePair = tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True, repr=False)
class Comparison:
    """The differences of two runs on the games that they share. Each table is computed on first use."""

    first: Run
    second: Run
    games: TablePair
    """Each run's predictions for the shared games, indexed by `game_id`."""

    def __repr__(self) -> str:
        return self.verdict

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each `key` of the configs or the records whose values differ. A value that one run lacks is empty."""
        return diff_runs(self.first, self.second)

    @property
    def gaps(self) -> pd.DataFrame:
        """Every metric in both runs, and the second's minus the first's: the forecast, then changed rows first."""
        metrics = [*self._model_metrics.values(), *self._market_metrics, *self._bet_metrics]
        metrics.sort(key=lambda metric: not metric.has_changed)
        return _build_table([self.forecast, *metrics])

    @property
    def gap(self) -> Gap:
        """The log loss of the second run's forecast minus that of the first's, with its 95% interval."""
        return self.forecast.gap

    @property
    def forecast(self) -> PairedMetric:
        """The paired log losses of the runs' `p_home`."""
        return self.pair_columns(FORECAST, "p_home", "p_home")

    @property
    def seasons(self) -> pd.DataFrame:
        """A row for each season, with the log loss of the second run's forecast minus that of the first's."""
        first_games, second_games = self.games
        gap_by_season = {
            season: compute_paired_gap(
                second_games["p_home"][games.index], games["p_home"], games["home_win"]
            )
            for season, games in first_games.groupby("season")
        }
        return pd.DataFrame(gap_by_season.values(), pd.Index(gap_by_season, name="season")).reset_index()

    @cached_property
    def sub_models(self) -> pd.DataFrame:
        """A row for each sub-model that was `added`, `removed` or `changed` in what it forecast.

        It has the sub-model's log loss in each run, their gap, and its last `weight` in the newer stack that has it.
        """
        first_games, second_games = self.games
        first_models = self.first.record["settings"]["models"]
        second_models = self.second.record["settings"]["models"]
        weights = _get_last_stack_weights(self.first) | _get_last_stack_weights(self.second)
        rows = []
        for name in first_models | second_models:
            if name not in second_models:
                row = {"change": "removed", "first": _compute_log_loss(first_games, name)}
            elif name not in first_models:
                row = {"change": "added", "second": _compute_log_loss(second_games, name)}
            elif self._model_metrics[name].has_changed:
                row = {"change": "changed"} | self._model_metrics[name].to_row()
            else:
                continue
            rows.append(row | {"model": name, "games": len(first_games), "weight": weights.get(name)})
        return pd.DataFrame(rows, columns=SUB_MODEL_COLUMNS).astype({"weight": float})

    @property
    def markets(self) -> pd.DataFrame:
        """The rows of `gaps` with the log loss of each market, including the players' if both runs have them."""
        return _build_table(self._market_metrics)

    @property
    def bets(self) -> pd.DataFrame:
        """The rows of `gaps` with the closing-line value and the profit of the simulated bets, per game."""
        return _build_table(self._bet_metrics)

    @property
    def verdict(self) -> str:
        """A summary of which run is better, in the forecast of the winner and in everything else that differs."""
        gap = self.gap
        if gap.finding == "too few":
            return "There are too few games to compare the two runs."
        details = [
            *self._describe_diluted_changes(),
            *self._describe_markets(),
            *self._describe_bets(),
            *self._describe_omissions(),
        ]
        if gap.finding in ("better", "worse"):
            winner = self.second if gap.finding == "better" else self.first
            headline = (
                f"{winner.label} ({winner.id}) is better by {abs(gap.gap):.6f} at forecasting the winner: "
                "the 95% interval excludes zero."
            )
        elif gap.finding == "unclear":
            headline = (
                "For the winner, the difference is not significant: the 95% interval includes zero. "
                f"The minimum detectable gain on these games is about {gap.detectable:.4f}."
            )
        elif details or len(self.sub_models):
            headline = "The forecast of the winner is unchanged."
        else:
            scope = "forecasts" if self._is_other_league else "forecasts, markets and bets"
            headline = f"The two runs have the same {scope} on their {gap.games:,} shared games."
        return " ".join([headline, *details])

    def pair_columns(self, name: str, first_column: str, second_column: str) -> PairedMetric:
        """Return the paired log losses of a column of each run's predictions."""
        first_games, second_games = self.games
        return pair_forecasts(
            name, first_games[first_column], second_games[second_column], first_games["home_win"]
        )

    def load_tables(self, name: str) -> TablePair:
        """Return the shared games' rows of the table `name` of each run, or raise `StoreError`."""
        first, second = (run.table(name) for run in (self.first, self.second))
        game_ids = self.games[0].index
        return first[first["game_id"].isin(game_ids)], second[second["game_id"].isin(game_ids)]

    @property
    def _is_other_league(self) -> bool:
        """Whether the runs are on a user's table of games, which has no other markets and no bets."""
        return bool(self.first.record.get("league"))

    @cached_property
    def _optional_tables(self) -> dict[str, TablePair | StoreError]:
        """The runs' `market_losses` and `placed_bets`, or the error that makes either unavailable."""
        tables: dict[str, TablePair | StoreError] = {}
        for name in () if self._is_other_league else ("market_losses", "placed_bets"):
            try:
                tables[name] = self.load_tables(name)
            except StoreError as error:
                tables[name] = error
        return tables

    @cached_property
    def _model_metrics(self) -> dict[str, PairedMetric]:
        """The paired log losses of each sub-model that both runs have, and of each ensemble."""
        second_models = self.second.record["settings"]["models"]
        names = [name for name in self.first.record["settings"]["models"] if name in second_models]
        return {name: self.pair_columns(name, name, name) for name in (*names, *ENSEMBLES)}

    @cached_property
    def _market_metrics(self) -> list[PairedMetric]:
        """The paired log losses of each market that both runs have."""
        losses = self._optional_tables.get("market_losses")
        return list(pair_markets(*losses).values()) if isinstance(losses, tuple) else []

    @cached_property
    def _bet_metrics(self) -> list[PairedMetric]:
        """The paired closing-line value, if any bet was placed before the close, and profit of the runs' bets."""
        bets = self._optional_tables.get("placed_bets")
        if not isinstance(bets, tuple):
            return []
        game_ids = self.games[0].index
        has_early_bets = any(table["price"].ne("close").any() for table in bets)
        return [*([pair_clv(*bets, game_ids)] if has_early_bets else []), *pair_profits(*bets, game_ids)]

    def _describe_diluted_changes(self) -> Iterator[str]:
        """Yield a sentence for each significantly changed sub-model whose gap barely affects the stack's."""
        for row in self.sub_models.query("change == 'changed'").to_dict("records"):
            gap = Gap(*(row[name] for name in Gap._fields))
            if gap.finding in ("better", "worse") and self.gap.gap / gap.gap < MIN_PASS_THROUGH:
                weight = "" if pd.isna(row["weight"]) else f", where its weight is {row['weight']:.3f}"
                yield (
                    f"Alone, {row['model']} is {gap.finding} in the second run by {abs(gap.gap):.4f}, "
                    f"but little of that reaches the stack{weight}."
                )

    def _describe_markets(self) -> Iterator[str]:
        """Yield sentences that name each market, besides the moneyline, whose forecasts differ."""
        changed = {
            metric.name.removeprefix(MARKET_PREFIX): metric
            for metric in self._market_metrics
            if metric.has_changed
        }
        changed.pop("moneyline", None)
        yield from _describe_significant_changes(changed)
        if names := [
            name for name, metric in changed.items() if metric.gap.finding not in ("better", "worse")
        ]:
            yield f"The forecasts of {', '.join(names)} differ, but not significantly."

    def _describe_bets(self) -> Iterator[str]:
        """Yield sentences on the numbers of bets and their value, unless the runs place the same bets."""
        bets = self._optional_tables.get("placed_bets")
        if not isinstance(bets, tuple):
            return
        first, second = (table[BET_COLUMNS] for table in bets)
        if len(first) == len(second) and pd.concat([first, second]).duplicated(keep=False).all():
            return
        changes = list(_describe_significant_changes({bet.name: bet for bet in self._bet_metrics}))
        significance = "" if changes else ", with no significant difference in value"
        yield f"The bets differ ({len(first):,} in the first run and {len(second):,} in the second){significance}."
        yield from changes

    def _describe_omissions(self) -> Iterator[str]:
        """Yield a sentence for each part of the runs that may differ, but cannot be compared."""
        runs = (self.first, self.second)
        if self._is_other_league:
            return
        if any(run.record["kind"] == "cv" for run in runs):
            yield "Cross-validation has no other markets or bets to compare."
            return
        for name, subject in {"market_losses": "markets", "placed_bets": "bets"}.items():
            if isinstance(error := self._optional_tables[name], StoreError):
                yield f"The {subject} were not compared: {error}"
        losses = self._optional_tables["market_losses"]
        if isinstance(losses, tuple):
            has_players = [table["player_id"].notna().any() for table in losses]
            may_differ = any(has_players) or self.differences["key"].str.startswith("players").any()
            if may_differ and not all(has_players):
                yield "The players were not compared: run both backtests with --players."


def compare(first: Run | str, second: Run | str, home: Home = None, data: GameData = None) -> Comparison:
    """Compare the configs, forecasts, markets and bets of two runs, paired by game.

    Parameters
    ----------
    first : Run or str
        The reference run, or a name that `load_run` accepts.
    second : Run or str
        The run to compare with it. A negative gap in log loss favours this run.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    data : str, Path or DataFrame, optional
        Another league's games, as in `backtest`. A name is then a preset or config file to backtest on them, or
        else is looked up among that league's runs.

    Returns
    -------
    Comparison
        It has the `verdict`, the `gap` of the winner's forecast, `differences` (`key`, `first`, `second`), `gaps`
        (`model`, `games`, `first`, `second`, `gap`, `gap_low`, `gap_high`, `detectable`, `metric`), and the tables
        `seasons`, `sub_models`, `markets` and `bets`.

    Examples
    --------
    >>> first = salad.backtest("lean", jobs=1)
    >>> second = salad.backtest("lean", overrides={"stack.bags": 5}, jobs=1)
    >>> salad.compare(first, second).differences["key"].tolist()
    ['stack.bags']
    """
    first_run, second_run = resolve_runs([first, second], home, data)
    if first_run.record["simulated"] != second_run.record["simulated"]:
        simulated = first_run if first_run.record["simulated"] else second_run
        real = second_run if simulated is first_run else first_run
        raise InputError(f"Run {simulated.id} is on a simulated league and run {real.id} on real games.")
    return Comparison(first_run, second_run, _align_predictions(first_run, second_run))


def compare_many(runs: Sequence[Run | str], home: Home = None, data: GameData = None) -> pd.DataFrame:
    """Compare each of several runs with the first.

    Parameters
    ----------
    runs : sequence of Run or str
        Two or more runs, or names that `load_run` accepts.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    data : str, Path or DataFrame, optional
        Another league's games, as in `compare`.

    Returns
    -------
    DataFrame
        One row per run after the first: `run`, `config`, `changed`, `games`, `gap`, `gap_low`, `gap_high`,
        `detectable`, `gap_SEASON` for each season, the `sub_models` that were added, removed or changed, the
        `verdict`, and the gaps of `markets.NAME`, `clv` and `profit.PRICE`.

    Examples
    --------
    >>> run = salad.backtest("lean", jobs=1)
    >>> salad.compare_many([run, run])["gap"].tolist()
    [0.0]
    """
    if len(runs) < 2:
        raise InputError("Give at least two runs to compare. `salad runs` lists them.")
    first, *others = resolve_runs(runs, home, data)
    rows = []
    details = []
    for run in others:
        comparison = compare(first, run)
        changes = [
            f"{key}: {old or '(not set)'} -> {new or '(not set)'}"
            for key, old, new in comparison.differences.to_numpy()
        ]
        row: dict[str, Any] = {
            "run": run.id,
            "config": run.label,
            "changed": "; ".join(changes),
            **comparison.gap._asdict(),
            "detectable": comparison.gap.detectable,
        }
        rows.append(row | {f"gap_{season.season}": season.gap for season in comparison.seasons.itertuples()})
        detail = {"sub_models": ", ".join(comparison.sub_models["model"]), "verdict": comparison.verdict}
        for table in (comparison.markets, comparison.bets):
            detail |= table.set_index("model")["gap"].to_dict()
        details.append(detail)
    return pd.DataFrame(rows).join(pd.DataFrame(details))


def resolve_runs(runs: Sequence[Run | str], home: Home, data: GameData) -> list[Run]:
    """Return `runs` with each name replaced by its run. With `data`, a preset or a config file is backtested on it."""
    if data is None:
        return [run if isinstance(run, Run) else load_run(run, home) for run in runs]
    league = read_league_games(data).name
    league_runs = [run for run in load_all_runs(home) if run.record.get("league") == league]

    def resolve_name(name: str) -> Run:
        if name in list_presets() or Path(name).suffix in (".yaml", ".yml"):
            return backtest(name, home=home, data=data)
        return select_run(name, league_runs)

    return [run if isinstance(run, Run) else resolve_name(str(run)) for run in runs]


def _build_table(metrics: Sequence[PairedMetric]) -> pd.DataFrame:
    """Return a row for each of `metrics`."""
    return pd.DataFrame([metric.to_row() for metric in metrics], columns=PAIRED_COLUMNS)


def _describe_significant_changes(metrics: dict[str, PairedMetric]) -> Iterator[str]:
    """Yield a sentence on those of `metrics` that are significantly worse in the second run, and one on the better."""
    for finding in ("worse", "better"):
        changes = [
            f"{name} ({metric.first:.5f} to {metric.second:.5f})"
            for name, metric in metrics.items()
            if metric.regret.finding == finding
        ]
        if changes:
            yield f"The second run is significantly {finding} in {', '.join(changes)}."


def _compute_log_loss(games: pd.DataFrame, model: str) -> float:
    """Return the mean log loss of the column `model` of `games`."""
    return compute_log_losses(games[model], games["home_win"]).mean()


def _get_last_stack_weights(run: Run) -> dict[str, float]:
    """Return each sub-model's weight in the last stack of `run`, or {} unless `run` is a backtest."""
    if run.record["kind"] != "backtest":
        return {}
    return run.table("stack_weights").groupby("model")["weight"].last().to_dict()


def _align_predictions(first: Run, second: Run) -> TablePair:
    """Return each run's predictions for the games that both have, or raise `InputError` if they cannot be paired."""
    first_games = first.predictions.set_index("game_id")
    second_games = second.predictions.set_index("game_id")
    first_games, second_games = first_games.align(second_games, join="inner", axis=0)
    if first_games.empty:
        raise InputError(
            f"The runs have no games in common: {first.id} covers {first.record['seasons']} "
            f"and {second.id} covers {second.record['seasons']}."
        )
    is_conflicting = first_games["home_win"] != second_games["home_win"]
    if is_conflicting.any():
        raise InputError(
            f"The runs have different games: they disagree on who won game {is_conflicting.idxmax()}."
        )
    return first_games, second_games
