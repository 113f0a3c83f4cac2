"""CPU time of a forecast with 3,000 ledger entries, relative to one with none.

python -m benchmarks.ledger_size WORKSPACE SCRATCH_DIRECTORY

It copies the workspace's last four seasons, up to the last busy night of the regular season, and forecasts that night.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import salad
from salad.betting.chain import HEAD_FILE
from salad.data.store import Store
from salad.data.tables import GAME_TABLES, Tables
from salad.utils.workspace import Workspace

ENTRY_COUNT = 3000
BOOK_COUNT = 10
SEASON_COUNT = 4
MIN_NIGHT_GAMES = 8
FORECAST = """
import sys, time
from salad.utils import process
process.tune_process()
import pandas, salad
from salad.hockey import calendar
calendar.now = lambda: pandas.Timestamp(sys.argv[1])
salad.forecast_games(config="lean", offline=True, jobs=1)
print(time.process_time())
"""


def copy_history(source: Path, home: Path) -> pd.Timestamp:
    """Store the last seasons of `source` in `home`, with one night unplayed, and return that night's date."""
    tables = salad.load_tables(source)
    game_counts = tables.games.query("not playoff").groupby("date").size()
    day = game_counts[game_counts >= MIN_NIGHT_GAMES].index.max()
    played_ids = tables.games["game_id"][tables.games["date"] < day]
    frames = {name: tables.read(name, tables.seasons[-SEASON_COUNT:]) for name in GAME_TABLES}
    frames = {name: rows[rows["game_id"].isin(played_ids)] for name, rows in frames.items()}
    frames |= {"players": tables.read("players"), "schedule": tables.calendar[tables.calendar["date"] == day]}
    Store(Workspace(home)).update(lambda _: Tables.from_frames(frames))
    return day


def measure_forecast(home: Path, day: pd.Timestamp) -> float:
    """Return the CPU seconds of a forecast for `day` in a new process, without the day's earlier entries."""
    for path in home.glob(f"ledger/{day:%Y%m%d}*"):
        path.unlink()
    command = [sys.executable, "-c", FORECAST, f"{day:%Y-%m-%d}T15:00Z"]
    return float(subprocess.check_output(command, env=os.environ | {"SALAD_HOME": str(home)}))


def write_entries(home: Path, template: dict, count: int) -> None:
    """Write `count` copies of the entry `template`, spread over the last season's nights, with synthetic prices."""
    games = salad.load_tables(home).games
    nights = list(games[games["season"] == games["season"].max()].groupby("date"))
    for index, night_index in enumerate(np.linspace(len(nights) - 1, 0, count).astype(int)):
        day, night = nights[night_index]
        issued_utc = day.tz_localize("UTC") + pd.Timedelta(hours=15, seconds=index + count)
        quote = {"market": "moneyline", "player_id": None, "line": None, "timing": "pregame", "price": -105}
        quote["quoted_utc"] = issued_utc.isoformat()
        entry = template | {"issued_utc": issued_utc.isoformat(), "date": f"{day:%Y-%m-%d}"}
        entry["games"] = [template["games"][0] | {"game_id": game_id} for game_id in night["game_id"]]
        entry["prices"] = [
            quote | {"game_id": game_id, "book": f"book{book}", "side": side}
            for game_id in night["game_id"]
            for book in range(BOOK_COUNT)
            for side in ("home", "away")
        ]
        (home / "ledger" / f"{issued_utc:%Y%m%dT%H%M%S}-copy.json").write_text(json.dumps(entry))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("scratch_directory", type=Path)
    arguments = parser.parse_args()
    empty, full = arguments.scratch_directory / "empty", arguments.scratch_directory / "full"
    arguments.scratch_directory.mkdir()
    day = copy_history(arguments.workspace, empty)
    measure_forecast(empty, day)  # trains
    template = json.loads(next(empty.glob("ledger/*")).read_text())
    shutil.copytree(empty, full)
    (full / HEAD_FILE).unlink()

    def report_ratio(label: str) -> None:
        baseline, seconds = measure_forecast(empty, day), measure_forecast(full, day)
        print(f"{label}: {seconds:.2f} s against {baseline:.2f} s, or {seconds / baseline:.2f} times")

    write_entries(full, template, ENTRY_COUNT)
    report_ratio("Once, to index the ledger")
    write_entries(full, template, 1)
    report_ratio("The first forecast of a day")
    report_ratio("A later forecast")


if __name__ == "__main__":
    main()
