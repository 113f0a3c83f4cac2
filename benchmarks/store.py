"""Times a one-row `salad odds import` into a workspace without prices, and into one with 2 million.

    python -m benchmarks.store [--prices 2000000] [--repeats 5]

Both workspaces hold one simulated season. The prices are random, and all in that season. The exit status is 1 if
the second import takes 0.5 GB or more, or over 1.5 times as long as the first.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

MAX_PEAK_GB = 0.5
MAX_TIME_RATIO = 1.5
BOOK_COUNT = 8
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


def build_workspaces(directory: Path, price_count: int) -> None:
    """Create the workspaces `empty` and `full`, and the one-row file `price.csv`, in `directory`."""
    # The timing process imports none of these, because a child's peak memory includes its parent's.
    import numpy as np
    import pandas as pd

    import salad
    from salad.data.store import Store
    from salad.utils.workspace import Workspace

    tables = salad.simulate_league(seasons=1, teams=32, games_per_team=82).tables.drop_table("book_prices")
    Store(Workspace(directory / "empty")).update(lambda _: tables)

    skaters = tables.read("skaters", columns=["game_id", "player_id"])
    rng = np.random.default_rng(0)
    offer, is_under = np.divmod(np.arange(price_count), 2)
    variant, skater = np.divmod(offer, len(skaters))
    line, book = np.divmod(variant, BOOK_COUNT)
    start = tables.games.set_index("game_id")["start_utc"][skaters["game_id"]].array[skater]
    prices = skaters.iloc[skater].assign(
        market="player_shots",
        line=line + 0.5,
        side=np.array(["over", "under"])[is_under],
        book=np.array([f"book {number}" for number in range(BOOK_COUNT)])[book],
        timing="pregame",
        quoted_utc=start - pd.to_timedelta(rng.integers(60, 36_000, price_count)[offer], "s"),
        price=rng.integers(100, 300, price_count) * rng.choice([-1.0, 1.0], price_count),
        origin="simulated props.csv",
        origin_mark="000000",
        import_number=1,
    )
    Store(Workspace(directory / "full")).update(lambda _: tables.merge_frames({"book_prices": prices}))

    game = tables.games.iloc[len(tables.games) // 2]
    row = f"{game['date']:%Y-%m-%d},{game['home']},{game['away']},-120,+100"
    (directory / "price.csv").write_text(f"date,home,away,home_ml,away_ml\n{row}\n")


def measure_import(workspace: Path, file: Path) -> tuple[float, float, float]:
    """Import `file` into a copy of `workspace`, and return the wall seconds, CPU seconds and peak GB."""
    with TemporaryDirectory() as directory:
        home = shutil.copytree(workspace, Path(directory) / "home")
        command = [sys.executable, "-m", "salad", "odds", "import", str(file), "--home", str(home)]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command} failed.")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * MAXRSS_BYTES / 1e9


def main(prices: int, repeats: int) -> bool:
    """Print the median costs, and return whether they meet the targets."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        with ProcessPoolExecutor(1) as pool:
            pool.submit(build_workspaces, directory, prices).result()
        samples = [
            [
                measure_import(directory / workspace, directory / "price.csv")
                for workspace in ("empty", "full")
            ]
            for _ in range(repeats)
        ]
    empty, full = (
        [median(values) for values in zip(*costs, strict=True)] for costs in zip(*samples, strict=True)
    )
    for price_count, (seconds, cpu_seconds, peak_gb) in ((0, empty), (prices, full)):
        print(f"{price_count:>9,} prices stored: {seconds:.2f} s, {cpu_seconds:.2f} CPU s, {peak_gb:.2f} GB")
    print(f"Ratio: {full[0] / empty[0]:.2f} in wall time, {full[1] / empty[1]:.2f} in CPU time")
    return full[2] < MAX_PEAK_GB and full[0] <= MAX_TIME_RATIO * empty[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prices", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    sys.exit(not main(**vars(parser.parse_args())))
