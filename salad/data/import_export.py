"""`salad import` and `salad export`: the tables as plain files."""

import dataclasses
import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from salad.data.invariants import BOX_SCORE
from salad.data.merging import count_changes, match_games, replace_units, upsert_rows
from salad.data.partitions import Chunk
from salad.data.price_merging import hash_content, merge_prices
from salad.data.price_views import VIEWS, convert_from_view, select_active_prices, split_for_export
from salad.data.schemas import OFFER, SCHEMAS, conform_to_schema, convert_to_frame
from salad.data.store import Store, load_tables
from salad.data.table_files import read_rows, read_schedule
from salad.data.tables import Tables, split_by_season
from salad.utils.errors import InputError
from salad.utils.outputs import Outputs
from salad.utils.workspace import Home, Workspace

SIMULATED_NOTICE = "SIMULATED.txt"
UNFINISHED_NOTICE = "UNFINISHED.txt"
PRICE_TABLES = ("book_prices", *VIEWS)
SUFFIXES = (".parquet", ".csv", ".tsv", ".xlsx", ".xls", ".ods")
IMPORT_SOURCE = "import"
COUNT_COLUMNS = ["added", "replaced", "unchanged", "removed", "left_out"]
log = logging.getLogger("salad")


def import_tables(source: Path | str, home: Home = None, replace: bool = False) -> pd.DataFrame:
    """Merge a directory of tables, one table or a schedule file into the workspace, atomically.

    Rows are inserted or updated, and a null keeps the stored value. A row that violates its table's schema aborts
    the import. A result, box score or set of plays that violates hockey's invariants is left out, and `status`
    lists it.

    Parameters
    ----------
    source : path-like
        A directory with files such as `games.parquet`, `skaters.csv` or `events/2023.parquet`, one such file, or a
        schedule.
    home : path-like, optional
        The workspace directory. Defaults to `SALAD_HOME`, then to the user data directory.
    replace : bool, default False
        Whether a game's incoming box score or plays replace all of its stored rows.

    Returns
    -------
    DataFrame
        One row for each imported `table`, with its number of incoming `rows`, the row counts `added`, `replaced`,
        `unchanged`, `removed` and `left_out`, and whether the table `changed`.

    Examples
    --------
    >>> files = salad.export_tables("tables")
    >>> report = salad.import_tables("tables/games.parquet", home="copy")
    >>> report[["table", "left_out", "changed"]].to_numpy().tolist()
    [['games', 0, True]]
    """
    source = Path(source)
    incoming = _read_source(source)
    directory = _find_export_directory(source)
    if (directory / UNFINISHED_NOTICE).exists():
        raise InputError(
            f"The export to {directory} was cut short, so its tables are incomplete. Export them again."
        )
    simulated = (directory / SIMULATED_NOTICE).exists()
    counts: dict[str, Counter[str]] = {}

    def merge_tables(stored: Tables) -> Tables:
        if (stored.parts or stored.damaged_files) and stored.simulated != simulated:
            raise InputError(f"Importing {source} would mix simulated and real games. Use another --home.")
        unpriced = {name: table for name, table in incoming.items() if name not in PRICE_TABLES}
        strategy = replace_units if replace else upsert_rows
        merged = stored.ingest(unpriced, strategy=strategy, source=IMPORT_SOURCE)
        counts.update(
            {name: _count_table_changes(name, stored, rows, merged) for name, rows in unpriced.items()}
        )
        for name in [name for name in incoming if name in PRICE_TABLES]:
            merged, outcomes = merge_prices(merged, _convert_to_prices(name, incoming[name], source))
            counts[name] = Counter(outcomes.replace("new", "added").value_counts().to_dict())
        return dataclasses.replace(merged, simulated=simulated)

    tables = Store(Workspace.from_home(home)).update(merge_tables)
    if "events" in counts:
        _warn_of_renumbered_plays(incoming["events"], counts["events"]["left_out"], tables)
    rows = [
        {"table": name, "rows": len(table)} | counts[name] for name, table in incoming.items() if len(table)
    ]
    report = (
        pd.DataFrame(rows, columns=["table", "rows", *COUNT_COLUMNS])
        .fillna(0)
        .astype(dict.fromkeys(COUNT_COLUMNS, int))
    )
    return report.assign(changed=report[["added", "replaced", "removed"]].any(axis=1))


def _count_table_changes(name: str, stored: Tables, incoming: pa.Table, merged: Tables) -> Counter[str]:
    """Sum `count_changes` over the seasons of the `incoming` rows of table `name`."""
    counts: Counter[str] = Counter()
    for season, rows in split_by_season(name, incoming).items():
        stored_rows = stored.read_arrow(name, [season])
        # Into an empty partition only the number of merged rows matters, so one column is enough.
        merged_rows = merged.read_arrow(name, [season], None if len(stored_rows) else rows.column_names[:1])
        counts.update(count_changes(name, stored_rows, rows, merged_rows))
    return counts


def _warn_of_renumbered_plays(plays: pa.Table, left_out_count: int, tables: Tables) -> None:
    """Warn if more `plays` were left out than validation rejected, which only conflicting `seq` numbers cause."""
    rejected_ids = [each.game_id for each in tables.rejections if each.component != BOX_SCORE]
    renumbered_count = left_out_count - plays.select(["game_id"]).filter(match_games(rejected_ids)).num_rows
    if renumbered_count > 0:
        log.warning(
            "%d plays are left out: their seq numbers conflict with stored plays that hold more values. "
            "Pass --replace to import them anyway.",
            renumbered_count,
        )


def _convert_to_prices(name: str, table: pa.Table, source: Path) -> pd.DataFrame:
    """Convert `table`, one of `PRICE_TABLES`, to the input of `merge_prices`, with `source` as its origin."""
    rows = convert_to_frame(name, table)
    if name in VIEWS:
        prices = convert_from_view(name, rows)
    else:
        prices = select_active_prices(rows)
        prices = prices.set_index(prices.groupby(OFFER, dropna=False).ngroup())
    return prices.assign(
        origin=source.resolve().name,
        origin_mark=hash_content(Chunk.encode(table).content),
        timing_stated=True,
    )


def export_tables(folder: Path | str, home: Home = None) -> pd.DataFrame:
    """Write the workspace's tables as Parquet files, in the layout that `import_tables` reads.

    Only an earlier, unmodified export of this workspace is overwritten. The workspace may be read-only.

    Parameters
    ----------
    folder : path-like
        The output directory, which is created if it does not exist.
    home : path-like, optional
        The workspace directory. Defaults to `SALAD_HOME`, then to the user data directory.

    Returns
    -------
    DataFrame
        The path of each written `file` and its number of `rows`.

    Examples
    --------
    >>> files = salad.export_tables("tables")
    >>> bool(files["file"].str.endswith("games.parquet").any())
    True
    """
    tables = load_tables(home)
    directory = Path(folder)
    outputs = Outputs(home)
    unfinished_notice = directory / UNFINISHED_NOTICE
    existing_paths = [path for name in SCHEMAS for path in _find_table_files(directory, name)]
    if existing_paths and tables.damaged_files:
        raise InputError(
            f"The store has damaged files, and the export in {directory} may hold their rows. "
            "Import it to restore them, or export to another directory."
        )
    existing_paths += [path for path in (directory / SIMULATED_NOTICE, unfinished_notice) if path.exists()]
    outputs.reserve_paths(existing_paths)
    files = {
        directory / name: table for name, table in sorted(_build_export_tables(tables).items()) if len(table)
    }

    outputs.write(unfinished_notice, "This export is in progress, or was interrupted.\n")
    outputs.remove(set(existing_paths) - files.keys() - {unfinished_notice})
    if tables.simulated:
        outputs.write(directory / SIMULATED_NOTICE, "These tables hold a simulated league, not real games.\n")
    for path, table in files.items():
        outputs.write(path, Chunk.encode(table).content)
    outputs.remove([unfinished_notice])
    return pd.DataFrame([(str(path), len(table)) for path, table in files.items()], columns=["file", "rows"])


def _build_export_tables(tables: Tables) -> dict[str, pa.Table]:
    """Return the tables to export, by relative path."""
    files = {
        f"{name}.parquet": tables.read_arrow(name) for name in SCHEMAS.keys() - {"events", *PRICE_TABLES}
    }
    for season in tables.list_seasons("events"):
        files[f"events/{season}.parquet"] = tables.read_arrow("events", [season])
    for name, rows in split_for_export(select_active_prices(tables.read("book_prices"))).items():
        files[f"{name}.parquet"] = conform_to_schema(name, rows, f"The {name} table").select(list(rows))
    return files


def _find_export_directory(source: Path) -> Path:
    """Return the directory that holds the notice files of the export that `source` belongs to."""
    if source.is_dir():
        return source
    return source.parent.parent if source.parent.name == "events" else source.parent


def _list_table_files(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.glob("[!.~]*") if path.suffix.lower() in SUFFIXES and path.is_file()
    )


def _find_table_files(directory: Path, name: str) -> list[Path]:
    return [path for path in _list_table_files(directory) if path.stem.lower() == name] + _list_table_files(
        directory / name
    )


def _read_source(source: Path) -> dict[str, pa.Table]:
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_file():
        named = [name for name in (source.stem.lower(), source.parent.name) if name in SCHEMAS]
        if not named and source.suffix.lower() == ".parquet":
            raise InputError(f"{source} is not named after a table. The tables are {', '.join(SCHEMAS)}.")
        return _read_file(named[0] if named else "schedule", source)
    paths = {name: _find_table_files(source, name) for name in SCHEMAS}
    if not any(paths.values()):
        raise InputError(f"{source} holds no tables. Expected files such as games.parquet or skaters.csv.")
    if skipped := [path.name for path in _list_table_files(source) if path.stem.lower() not in SCHEMAS]:
        log.warning("Not named after a table, so not imported: %s.", ", ".join(skipped))
    tables_by_name: dict[str, list[pa.Table]] = {}
    path_by_game: dict[tuple[str, int], Path] = {}
    for name, path in [(table, file) for table, files in paths.items() for file in files]:
        for table_name, table in _read_file(name, path).items():
            tables_by_name.setdefault(table_name, []).append(table)
            for game in table["game_id"].unique().to_pylist() if SCHEMAS[table_name].by_season else [0]:
                if (first_path := path_by_game.setdefault((table_name, game), path)) != path:
                    raise InputError(
                        f"{first_path} and {path} overlap. Keep each game or player in one file."
                    )
    return {name: pa.concat_tables(tables) for name, tables in tables_by_name.items()}


def _read_file(name: str, path: Path) -> dict[str, pa.Table]:
    if path.suffix.lower() == ".parquet":
        try:
            table = pq.ParquetFile(path).read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} is not a readable Parquet file: {error}") from None
        row_numbers = np.arange(1, len(table) + 1)
    elif name == "schedule":
        return {name: read_schedule(path)}
    else:
        table, row_numbers = read_rows(name, path)
    if name != "games" or not {"home_score", "away_score"} <= set(table.column_names):
        return {name: conform_to_schema(name, table, str(path), row_numbers)}
    unplayed = table.select(["home_score", "away_score"]).to_pandas().isna().all(axis=1).to_numpy()
    return {
        table_name: conform_to_schema(table_name, table.filter(rows), str(path), row_numbers[rows])
        for table_name, rows in {"games": ~unplayed, "schedule": unplayed}.items()
    }
