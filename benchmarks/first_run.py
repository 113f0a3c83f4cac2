"""Times a first forecast on an empty workspace, against a loopback server that renders real tables as each source.

    python -m benchmarks.first_run [TABLES] [--down SOURCE]... [--backtest]

The server enforces the services' real rates, and Salad keeps its default pace. The season files are rendered
before the clock starts. After that the server shares the machine's cores, and it has none of a network's delays.
"""

import argparse
import io
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import pandas as pd
import pytest

import salad
from benchmarks.measure import measure
from salad.hockey import calendar
from tests.league.replay import ReplayServer, get_closed_url
from tests.league.synthetic_api import SyntheticLeague
from tests.league.synthetic_files import SERIES_PATHS, WORKBOOK_SEASONS, WORKBOOKS, YEARS, get_release_path

DAY = "2024-01-13"
NEXT_DAY = "2024-01-14"
SUMMER_DAY = "2024-08-15"
URL_SETTINGS = {
    "statistics": "SALAD_NHL_STATS_URL",
    "releases": "SALAD_RELEASES_URL",
    "raw": "SALAD_RAW_URL",
    "espn": "SALAD_ESPN_URL",
}
SERVICES = {"v1": "web API", "stats": "statistics", "sportsdataverse": "season files"}
FIXED_CLOCK_SCRIPT = """
import sys, pandas
from salad.hockey import calendar
from salad.cli.app import run_process
now = pandas.Timestamp(sys.argv.pop(1))
calendar.now = lambda: now
run_process()
"""


def set_morning(server: ReplayServer, day: str) -> None:
    """Move the clock to 11:00 on that day, and render the season files as they then are."""
    server.set_time(f"{day} 11:00")
    for stem in SERIES_PATHS:
        for year in YEARS:
            server.source(get_release_path(stem, year))


def run_timed(server: ReplayServer, home: Path, *command: str) -> str:
    """Run a command in a process of its own at the server's time, print what it cost, and return its output."""
    server.requests.clear()
    server.bytes_sent = 0
    with TemporaryFile("w+") as out:
        arguments = [calendar.now(), *command, "--home", home]
        cost = measure(sys.executable, "-c", FIXED_CLOCK_SCRIPT, *arguments, out=out, log=sys.stderr)
        out.seek(0)
        printed = out.read()
    services = Counter(SERVICES.get(path.partition("/")[0], "other") for path in server.requests)
    requests = ", ".join(f"{count} to {service}" for service, count in services.most_common())
    print(
        f"salad {' '.join(command)} on {calendar.today():%Y-%m-%d}: {cost.seconds:.0f} s, "
        f"{cost.cpu_seconds:.0f} s of CPU, {cost.peak_gb:.1f} GB, {server.bytes_sent / 1e6:.0f} MB downloaded, "
        f"{len(server.refusals)} requests refused, {requests or 'none made'}",
        flush=True,
    )
    return printed


def forecast_two_days(server: ReplayServer, imported: Path, synced: Path) -> None:
    for day in (DAY, NEXT_DAY):
        set_morning(server, day)
        printed = run_timed(server, synced, "forecast", "--format", "csv")
        slate = pd.read_csv(io.StringIO(printed), index_col="game_id")
        complete = salad.forecast_games(day, offline=True, what_if=True, home=imported).set_index("game_id")
        distance = (slate["p_home"] - complete["p_home"]).abs()
        print(
            f"  {len(slate)} games from {len(salad.load_tables(synced).seasons)} seasons, on average "
            f"{distance.mean():.4f} from the imported tables' probabilities, and at most {distance.max():.4f}",
            flush=True,
        )


def backtest_from_empty_workspace(server: ReplayServer, imported: Path, synced: Path) -> None:
    set_morning(server, SUMMER_DAY)
    for season in WORKBOOK_SEASONS:
        path = f"{WORKBOOKS}/nhlodds{season}-{(season + 1) % 100:02}.xlsx"
        server.documents[path] = server.source(path)
    run_timed(server, synced, "sync", "--seasons", "2009-2023")
    run_timed(server, synced, "odds", "fetch")
    print(run_timed(server, synced, "backtest", "--seasons", "2011-2023"))
    for home in (synced, imported):
        record = salad.backtest(seasons="2011-2023", home=home).record
        print(
            f"  {home.name}: log loss {record['log_loss']:.5f}, gap to the closing line {record['gap']:+.5f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path, nargs="?", default=Path("../shared/nhl/tables"))
    parser.add_argument("--down", action="append", choices=URL_SETTINGS, help="make a source unreachable")
    parser.add_argument(
        "--backtest", action="store_true", help="time `sync`, `odds fetch` and `backtest` instead"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory, pytest.MonkeyPatch.context() as patch:
        imported = Path(temporary_directory) / "imported"
        salad.import_tables(options.tables, imported)
        with ReplayServer(SyntheticLeague(salad.load_tables(imported)), patch, speed=1) as server:
            patch.delenv("ODDS_API_KEY", raising=False)
            for source in options.down or ():
                patch.setenv(URL_SETTINGS[source], get_closed_url())
            run = backtest_from_empty_workspace if options.backtest else forecast_two_days
            run(server, imported, Path(temporary_directory) / "synced")


if __name__ == "__main__":
    main()
