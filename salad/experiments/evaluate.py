"""`salad backtest`, `salad cv` and `salad report`, which score a config on past seasons and write the results."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from salad.config.loading import ConfigSource, Overrides, format_overrides
from salad.config.settings import load_backtest_config
from salad.evaluation.backtest import Backtest
from salad.evaluation.cross_validation import cross_validate
from salad.evaluation.runs import BASE_TABLES, PRICE_TABLES, Run, load_run, save_run
from salad.features.lineups import LineupKind
from salad.hockey.calendar import Seasons, parse_seasons
from salad.training.league_games import GameData, open_games
from salad.training.workers import Workers
from salad.utils.errors import StoreError
from salad.utils.outputs import Outputs
from salad.utils.serialization import to_csv, to_csv_with_arrow
from salad.utils.workspace import Home, write_atomically

PREDICTIONS_FILE = "predictions.csv"
SCORES_FILE = "scores.csv"
PLAYERS_FILE = "players.csv"
BETS_FILE = "bets.csv"
REPORT_FILE = "report.html"
log = logging.getLogger("salad")


def backtest(
    config: ConfigSource | None = None,
    seasons: Seasons = None,
    lineups: LineupKind = "actual",
    out: Path | str | None = None,
    overrides: Overrides = None,
    home: Home = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    players: bool = False,
    data: GameData = None,
) -> Run:
    """Predict past seasons walk-forward, score the predictions against the market, and store the run.

    Parameters
    ----------
    config : str, Path or Config, optional
        A preset name, a YAML file or a `Config`. By default, the config in `settings`.
    seasons : int, str or iterable of int, optional
        Test seasons, such as ``"2011-2019"``. By default, every stored season from the third.
    lineups : {"actual", "projected"}, default "actual"
        The lineups at puck drop, or those projected from earlier games.
    out : str or Path, optional
        A directory for the files of `write_report`. The run's own gets only the predictions and the scores.
    overrides : mapping or sequence of str, optional
        Config values to replace, as in `load_config`.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    jobs : int, optional
        Number of worker processes. By default, one per core, up to 4.
    scheduler : str, optional
        Address of a Dask scheduler on which to fit the sub-models.
    cache : bool, default True
        Whether to use the workspace's cache.
    players : bool, default False
        Whether to also write `players.csv` and score the player markets.
    data : str, Path or DataFrame, optional
        Another league's games, in place of the workspace's: `season`, `date`, `home`, `away`, `home_score`,
        `away_score`, and optionally `home_ml`, `away_ml` and numeric features.

    Returns
    -------
    Run
        Its `predictions` have `game_id`, `p_home`, `season`, `date`, `home`, `away`, `home_win`, a column per
        sub-model, ensemble and baseline, and the totals and puck-line forecasts. Its `scores` have `season`, `model`,
        `games`, `log_loss`, `brier`, `accuracy`, `gap`, `gap_low`, `gap_high` and `gap_games`.

    Examples
    --------
    >>> run = salad.backtest("lean", jobs=1)
    >>> list(run.predictions.columns[:4])
    ['game_id', 'p_home', 'season', 'date']
    """
    loaded_config = load_backtest_config(config, overrides, home)
    requested_seasons = parse_seasons(seasons)
    if out:
        file_names = [
            PREDICTIONS_FILE,
            SCORES_FILE,
            REPORT_FILE,
            *([BETS_FILE] if data is None else []),
            *([PLAYERS_FILE] if players else []),
        ]
        Outputs(home).reserve_paths(Path(out) / name for name in file_names)

    times: dict[str, float] = {}
    with open_games(home, data, cache) as workspace:
        with record_duration(times, "features_and_fits"):
            workers = Workers(jobs, scheduler)
            results = Backtest(
                workspace.tables, loaded_config, requested_seasons, lineups, workspace.cache, workers, players
            )
        with record_duration(times, "scoring"):
            tables = {name: getattr(results, name) for name in BASE_TABLES}
        if players:
            with record_duration(times, "players"):
                tables["players"] = results.players
        if out:  # computed while the models are loaded
            with record_duration(times, "report"):
                names = ["importance", *(PRICE_TABLES if data is None else ())]
                tables |= {name: getattr(results, name) for name in names}
        run = save_run(
            workspace, "backtest", loaded_config, lineups, tables, times, format_overrides(overrides), results
        )
    for name, text in _format_forecast_files(run).items():
        write_atomically(run.folder / name, text)
    if out:
        write_report(run, out)
    return run


def write_report(run: Run | str = "last", out: Path | str | None = None, home: Home = None) -> Path:
    """Write a backtest's `report.html`, `predictions.csv`, `scores.csv`, `bets.csv` and any `players.csv`.

    Parameters
    ----------
    run : Run or str, default "last"
        A backtest, or a name that `load_run` accepts.
    out : str or Path, optional
        Output directory. By default, the run's own.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.

    Returns
    -------
    Path
        The path of `report.html`.

    Examples
    --------
    >>> salad.write_report(salad.backtest("lean", jobs=1), "results").as_posix()
    'results/report.html'
    """
    from salad.report.page import (
        report_page,  # imports Jinja, which a backtest without a report does not need
    )

    run = run if isinstance(run, Run) else load_run(run, home)
    files = {REPORT_FILE: report_page(run)} | _format_forecast_files(run)
    if not run.record.get("league"):
        try:
            files[BETS_FILE] = to_csv(run.table("bet_log"))
        except StoreError as error:
            log.warning("Skipping %s: %s", BETS_FILE, error)
    directory = Path(out) if out else run.folder
    write_file = Outputs(run.folder.parents[1]).write if out else write_atomically
    for name, text in files.items():
        write_file(directory / name, text)
    return directory / REPORT_FILE


def _format_forecast_files(run: Run) -> dict[str, str]:
    """Return the text of the predictions, the scores and any player projections of `run`, by file name."""
    files = {PREDICTIONS_FILE: to_csv_with_arrow(run.predictions), SCORES_FILE: to_csv(run.scores)}
    if (run.folder / "players.parquet").exists():
        files[PLAYERS_FILE] = to_csv(run.table("players"))
    return files


def cv(
    config: ConfigSource | None = None,
    seasons: Seasons = None,
    holdout: int | None = None,
    overrides: Overrides = None,
    home: Home = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    data: GameData = None,
) -> Run:
    """Cross-validate a config with each season held out in turn, as the article does, and store the run.

    Parameters
    ----------
    config : str, Path or Config, optional
        A preset name, a YAML file or a `Config`. By default, the config in `settings`.
    seasons : int, str or iterable of int, optional
        Seasons to train and test on. By default, all but the first stored.
    holdout : int, optional
        A later season that is excluded from cross-validation and scored as a final test.
    overrides : mapping or sequence of str, optional
        Config values to replace, as in `load_config`.
    home : str or Path, optional
        Workspace directory. By default, `SALAD_HOME`.
    jobs : int, optional
        Number of worker processes. By default, one per core, up to 4.
    scheduler : str, optional
        Address of a Dask scheduler on which to fit the sub-models.
    cache : bool, default True
        Whether to use the workspace's cache.
    data : str, Path or DataFrame, optional
        Another league's games, as in `backtest`.

    Returns
    -------
    Run
        Its `scores` have `model`, `games`, `log_loss`, `gap`, `gap_low`, `gap_high` and `gap_games` and, with
        `holdout`, `holdout_games` and `holdout_log_loss`.

    Examples
    --------
    >>> run = salad.cv("lean", overrides={"stack.bags": 1, "stack.shrinkage": 100}, jobs=1)
    >>> "stack" in run.scores["model"].tolist()
    True
    """
    loaded_config = load_backtest_config(config, overrides, home)
    requested_seasons = parse_seasons(seasons)
    times: dict[str, float] = {}
    with open_games(home, data, cache) as workspace:
        with record_duration(times, "features_and_fits"):
            workers = Workers(jobs, scheduler)
            scores, predictions = cross_validate(
                workspace.tables, loaded_config, requested_seasons, holdout, workspace.cache, workers
            )
        tables = {"predictions": predictions, "scores": scores}
        return save_run(workspace, "cv", loaded_config, "actual", tables, times, format_overrides(overrides))


@contextmanager
def record_duration(times: dict[str, float], stage: str) -> Iterator[None]:
    """Measure how many seconds a block of code takes, and record them in `times` under the name `stage`."""
    start_time = time.perf_counter()
    yield
    times[stage] = round(time.perf_counter() - start_time, 2)
