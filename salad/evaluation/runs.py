"""Stored runs: their records and result tables, and the check of their scores for feature leakage."""

import hashlib
import html
import logging
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from salad.cache import Cache
from salad.data.migrations import upgrade_run
from salad.data.store import load_tables
from salad.data.tables import Tables
from salad.evaluation.metrics import (
    MARKET,
    RIDGE_BASELINE,
    compute_paired_gap,
    is_priced,
    mask_sparse_gaps,
    select_scored_games,
)
from salad.hockey import calendar
from salad.numerics.losses import compute_log_losses
from salad.utils import user_code
from salad.utils.errors import InputError, SaladError, StoreError
from salad.utils.hashing import get_library_versions, hash_module_code
from salad.utils.workspace import (
    DocumentSchema,
    Home,
    Workspace,
    read_document,
    write_atomically,
    write_document,
)

if TYPE_CHECKING:  # it loads scikit-learn, which listing runs should not wait for
    from salad.config.schema import Config
    from salad.evaluation.backtest import Backtest
    from salad.training.league_games import GameSource, OpenGames

RECORD_FILE = "run.json"
CONFIG_FILE = "config.yaml"
BASE_TABLES = ("predictions", "scores", "comparisons", "stack_weights")
"""The tables of a `Backtest` that are cheap enough to store with every run."""
PRICE_TABLES = ("markets", "placed_bets", "bet_log", "bets", "bets_by_edge", "bankroll")
LISTING_COLUMNS = [
    "run",
    "kind",
    "config",
    "seasons",
    "lineups",
    "games",
    "log_loss",
    "gap",
    "gap_low",
    "gap_high",
    "seconds",
    "simulated",
    "gap_games",
    "overrides",
]
# In log loss. The whole interval must exceed it. The built-in forecast reaches about half of it.
MAX_PLAUSIBLE_ADVANTAGE = 0.006
log = logging.getLogger("salad")


class _StoredConfig(BaseModel):
    """The parts of a run's config that are read back, and so must be in its record."""

    market_blend: bool
    models: dict[str, dict[str, Any]]
    features: dict[str, Any]


class _RunRecord(DocumentSchema):
    """The fields that a run's record must have."""

    newest_format = 2
    kind: str
    config: str
    seasons: str
    lineups: str
    games: int
    log_loss: float
    gap: float
    gap_low: float
    gap_high: float
    seconds: float
    simulated: bool
    finished_utc: str
    seed: int
    libraries: dict[str, str]
    settings: _StoredConfig


@dataclass(frozen=True)
class Run:
    """A stored backtest, cross-validation or sweep trial, whose tables are loaded on demand.

    Obtain one from `backtest`, `cv` or `load_run`.

    Parameters
    ----------
    folder : Path
        The run's directory.
    record : dict
        The fields of `list_runs`, plus `seed`, `times`, `libraries`, the resolved config as `settings`, and hashes of
        the `data`, the `code` and the user's `files`.

    Examples
    --------
    >>> run = salad.backtest("lean", jobs=1)
    >>> run.record["kind"], "p_home" in run.predictions
    ('backtest', True)
    """

    folder: Path
    record: dict[str, Any]
    """The fields that `list_runs` shows, with `seed`, `times`, `libraries`, the resolved `settings`, and
    fingerprints of the `data`, Salad's `code` and the user's `files`."""

    def __repr__(self) -> str:
        return f"{self.leakage_warning}\n{self._summary.to_string()}".lstrip("\n")

    def _repr_html_(self) -> str:
        warning_html = f"<p><b>{html.escape(self.leakage_warning)}</b></p>" if self.leakage_warning else ""
        return warning_html + self._summary.to_html()

    @property
    def _summary(self) -> pd.DataFrame:
        """The run's row of `list_runs`, as a column of text without the fields that are empty."""
        row = mask_sparse_gaps(_build_listing([self])).drop(columns="run").iloc[0].dropna()
        texts = {
            key: f"{value:.4f}".rstrip("0") if isinstance(value, float) else value
            for key, value in row.items()
            if value != ""
        }
        return pd.Series(texts).to_frame(f"Run {self.id}")

    @cached_property
    def leakage_warning(self) -> str:
        """A warning if the run's gain from user-defined features is implausibly large, or else ""."""
        config_values = self.record["settings"]
        if self.record.get(
            "league"
        ):  # a legitimate column, such as a point spread, can beat the ridge by far
            is_checked = is_priced(self.predictions)
        else:
            is_checked = config_values["features"].get("files") or config_values["features"].get("functions")
        return build_leakage_warning(self.predictions, config_values) if is_checked else ""

    @property
    def id(self) -> str:
        """The run's name, which is the name of its directory."""
        return self.folder.name

    @property
    def label(self) -> str:
        """The name of the run's config, with any overrides."""
        return " with ".join(filter(None, (self.record["config"], self.record["overrides"])))

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the run's tables.

        Every run has `predictions` and `scores`. A backtest adds `comparisons` and `stack_weights`, and computes
        these on first use: `markets`, `market_losses`, `placed_bets`, `bet_log`, `bets`, `bets_by_edge`, `bankroll`,
        `importance` and, if asked, `players`.
        """
        if name in PRICE_TABLES and self.record.get("league"):
            return pd.DataFrame(columns=["date", "staking", "gap_low", "gap_high"], dtype=float)
        if name in self.record["empty_tables"]:
            return pd.DataFrame(columns=self.record["empty_tables"][name], dtype=float)
        path = self.folder / f"{name}.parquet"
        if name in self._deferred_tables and not path.exists():
            return self._compute_table(name, path)
        try:
            return pd.read_parquet(path)
        except FileNotFoundError, pa.ArrowException:
            raise StoreError(f"Run {self.id} has no readable table '{name}' in {self.folder}.") from None

    @property
    def _deferred_tables(self) -> list[str]:
        """The tables that can be computed on demand. A run from before they were listed has the inputs of one."""
        return self.record.get("deferred_tables", [] if self.record["kind"] == "cv" else ["market_losses"])

    def _compute_table(self, name: str, path: Path) -> pd.DataFrame:
        """Compute the deferred table `name` and store it at `path`, or raise `StoreError`."""
        try:
            table = getattr(self._backtest, name)
        except SaladError as error:
            raise StoreError(
                f"The table '{name}' of run {self.id} cannot be computed: {str(error).rstrip('.')}. "
                "Run the backtest again."
            ) from None
        content = table.to_parquet(index=False)
        if not Workspace(self.folder.parents[1]).is_read_only:
            write_atomically(path, content)
        return pd.read_parquet(BytesIO(content))

    @cached_property
    def _backtest(self) -> Backtest:
        """The backtest that produced this run, rebuilt from its config and predictions."""
        from salad.config.loading import load_config
        from salad.evaluation.backtest import Backtest
        from salad.training.workers import Workers

        workspace = Workspace(self.folder.parents[1])
        predictions = self.predictions
        return Backtest(
            load_tables(workspace.root),
            load_config(self.folder / CONFIG_FILE),
            predictions["season"].unique().tolist(),
            self.record["lineups"],
            Cache.from_workspace(workspace),
            Workers(),
            with_players="players" in self._deferred_tables,
            stored_predictions=predictions,
        )

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each game, with its result and every forecast of it."""
        return self.table("predictions")

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each forecast, with its log loss and its gap to the closing line."""
        return self.table("scores")


def save_run(
    workspace: OpenGames,
    kind: str,
    config: Config,
    lineups: str,
    tables: Mapping[str, pd.DataFrame],
    times: Mapping[str, float],
    overrides: str = "",
    backtest: Backtest | None = None,
) -> Run:
    """Store `tables` and `config` as a new run in `workspace`.

    The other tables of `backtest` are deferred until `Run.table` needs them, if the run can be replayed then.
    The record is written last, so an interrupted run is never listed.
    """
    run_directory = workspace.root / "runs" / f"{calendar.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    league = "" if isinstance(workspace.tables, Tables) else workspace.tables.name
    deferred_tables = _list_backtest_tables(backtest, league) if backtest else []
    if backtest and (kind != "trial" or league) and not _is_replayable(workspace, config):
        names = ["scores"] if kind == "trial" else deferred_tables
        tables = {name: getattr(backtest, name) for name in names if name not in tables} | dict(tables)
    games = tables["predictions"]
    gap = compute_paired_gap(games["p_home"], games[MARKET], games["home_win"])
    scored = select_scored_games(games)
    record = {
        "kind": kind,
        "config": config.name,
        "seasons": f"{games['season'].min()}-{games['season'].max()}",
        "lineups": lineups,
        **gap._asdict(),
        "games": len(scored),
        "gap_games": gap.games,
        "overrides": overrides,
        "log_loss": compute_log_losses(scored["p_home"], scored["home_win"]).mean(),
        "seconds": round(sum(times.values()), 1),
        "simulated": workspace.tables.simulated,
        "league": league,
        "deferred_tables": [] if league else deferred_tables,
        "finished_utc": calendar.now().isoformat(),
        "times": times,
        "seed": config.seed,
        **get_provenance(workspace.tables, config),
        "settings": user_code.replace_code_with_labels(config.model_dump()),
    }
    for name, table in tables.items():
        write_atomically(run_directory / f"{name}.parquet", table.to_parquet(index=False))
    write_atomically(run_directory / CONFIG_FILE, config.to_yaml())
    write_document(run_directory / RECORD_FILE, record, version=2)
    run = Run(run_directory, read_document(run_directory / RECORD_FILE, _RunRecord, upgrade_run))
    if run.leakage_warning:
        log.warning("Run %s: %s", run.id, run.leakage_warning)
    return run


def _list_backtest_tables(backtest: Backtest, league: str) -> list[str]:
    """Return the names of the tables that `backtest` can compute. Another `league` has no `PRICE_TABLES`."""
    names = [*BASE_TABLES, "market_losses", "importance", *(() if league else PRICE_TABLES)]
    return [*names, "players"] if backtest.with_players else names


def _is_replayable(workspace: OpenGames, config: Config) -> bool:
    """Return whether a run can be rebuilt later: its cache is permanent, and it reads no file that may be edited."""
    is_cached = workspace.cache.directory == Cache.from_workspace(Workspace(workspace.root)).directory
    uses_own_files = config.user_code_references or config.features.files
    return is_cached and isinstance(workspace.tables, Tables) and not uses_own_files


def get_provenance(tables: GameSource, config: Config) -> dict[str, Any]:
    """Return the record fields that identify a run's inputs: `data`, `libraries`, `code` and `files`."""
    from salad.training.league_games import hash_games  # listing runs needs none of its imports

    return {
        "data": hash_games(tables),
        "libraries": {"salad": _get_salad_version()} | get_library_versions(),
        "code": hash_module_code("salad.evaluation.backtest"),
        "files": _hash_user_files(config),
    }


@cache
def _get_salad_version() -> str:
    return version("salad-nhl")


def _hash_user_files(config: Config) -> dict[str, str]:
    """Return the hash of each code file, feature file and input that `config` references, by path."""
    sources = [
        user_code.split_reference(user_code.format_label(reference))[0]
        for reference in config.user_code_references
    ]
    paths = [Path(source) for source in sources if source.endswith(".py")]
    paths += [file.path for file in config.features.files]
    hashes = {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}
    return {path: digest[:12] for path, digest in (hashes | user_code.hash_inputs(config.inputs)).items()}


def load_all_runs(home: Home) -> list[Run]:
    """Return the workspace's runs, oldest first, skipping corrupt records with a warning."""
    runs = []
    for path in (Workspace.from_home(home).root / "runs").glob(f"*/{RECORD_FILE}"):
        try:
            runs.append(Run(path.parent, read_document(path, _RunRecord, upgrade_run)))
        except StoreError as error:
            log.warning("Skipping a corrupt run: %s", error)
    return sorted(
        runs, key=lambda run: (run.record["finished_utc"], (run.folder / RECORD_FILE).stat().st_mtime_ns)
    )


def _build_listing(runs: list[Run]) -> pd.DataFrame:
    """Return a row for each of these runs, with the `LISTING_COLUMNS` fields of its record."""
    return pd.DataFrame([run.record | {"run": run.id} for run in runs], columns=LISTING_COLUMNS)


def list_runs(home: Home = None) -> pd.DataFrame:
    """List the stored runs, oldest first.

    Parameters
    ----------
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.

    Returns
    -------
    DataFrame
        One row per run: `run`, `kind`, `config`, `seasons`, `lineups`, `games`, `log_loss`, `gap`, `gap_low`,
        `gap_high`, `seconds`, `simulated`, `gap_games` (the games with a closing line) and `overrides`.

    Examples
    --------
    >>> list(salad.list_runs().columns[:4])
    ['run', 'kind', 'config', 'seasons']
    """
    return _build_listing(load_all_runs(home))


def load_run(name: str, home: Home = None) -> Run:
    """Load a stored run.

    Parameters
    ----------
    name : str
        "last", "previous", a config name (for its latest run), or a unique substring of a run ID.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.

    Returns
    -------
    Run
        The matching run.

    Examples
    --------
    >>> run = salad.backtest("lean", jobs=1)
    >>> salad.load_run("last").id == run.id
    True
    """
    return select_run(name, load_all_runs(home))


def select_run(name: str, runs: list[Run]) -> Run:
    """Return the one of `runs` that `name` identifies, as described in `load_run`, or raise `InputError`."""
    query = name.strip().lower()
    by_position = {"last": runs[-1:], "previous": runs[-2:-1]}
    by_config = [run for run in runs if run.record["config"].lower() == query][-1:]
    by_id = [run for run in runs if query and query in run.id.lower()]
    matches = by_position.get(query) or by_config or by_id
    if len(matches) != 1:
        problem = f"could be {', '.join(run.id for run in matches[-5:])}" if matches else "is not a run"
        raise InputError(f"'{name}' {problem}. `salad runs` lists them.")
    return matches[0]


def build_leakage_warning(predictions: pd.DataFrame, config_values: Mapping[str, Any]) -> str:
    """Return a warning if `predictions` score implausibly well with user-defined features, or else "".

    This detects leakage that the checks on the features miss. The forecast or a sub-model must beat both the market and
    the baseline ridge, neither of which uses those features, by more than `MAX_PLAUSIBLE_ADVANTAGE`.
    """
    baselines = {MARKET: "the closing line"} if is_priced(predictions) else {}
    if RIDGE_BASELINE in predictions:
        baselines[RIDGE_BASELINE] = "the baseline ridge"
    forecasts = {"p_home": "the forecast"} | {
        name: f"the sub-model {name}" for name in config_values["models"]
    }
    for column, forecast in forecasts.items():
        gaps = {
            baseline: compute_paired_gap(predictions[column], predictions[name], predictions["home_win"])
            for name, baseline in baselines.items()
        }
        if gaps and all(
            gap.finding == "better" and gap.gap_high < -MAX_PLAUSIBLE_ADVANTAGE for gap in gaps.values()
        ):
            advantages = " and ".join(f"{baseline} by {-gap.gap:.4f}" for baseline, gap in gaps.items())
            return (
                f"This result is implausible. With your own features, {forecast} beats {advantages} in log loss. "
                f"An advantage over {MAX_PLAUSIBLE_ADVANTAGE} indicates that a feature leaks "
                "the results of its games. Check that each value was known before its game."
            )
    return ""
