"""The append-only ledger: one immutable file per issued forecast, with the stakes that it advised."""

import json
import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import AwareDatetime, BaseModel

from salad.betting.chain import append_document, list_entry_paths
from salad.cache import Cache
from salad.data.migrations import upgrade_ledger, upgrade_ledger_entry
from salad.data.odds.prices import to_decimal
from salad.data.schemas import SELECTION
from salad.hockey import calendar
from salad.markets.selections import SELECTION_TYPES
from salad.utils.hashing import hash_module_code, hash_values
from salad.utils.serialization import to_json
from salad.utils.workspace import CorruptDocumentError, DocumentSchema, Home, Workspace, read_document

Entry = dict[str, Any]
EntryKind = Literal["forecast", "challenger", "void"]
"""A `challenger` is a forecast without stakes, for comparison. A `void` entry cancels earlier stakes."""
FORMAT_VERSION = 4
MAX_LEAD_TIME = pd.Timedelta(days=21)  # no book posts a price earlier
_HEADER_BYTES = 256
_HEADER_DATE = re.compile(rb'"date": "(\d{4}-\d\d-\d\d)"')
_STAKE_KEY = ["issued_utc", "run", *SELECTION]
_UTC_DTYPE = "datetime64[us, UTC]"
_RUN_TYPES = {"issued_utc": _UTC_DTYPE, "date": "datetime64[us]"}
_FORECAST_TYPES = _RUN_TYPES | {
    "config": "str",
    "model": "str",
    "game_id": "int64",
    "p_home": float,
    "side": "str",
    "best_decimal": float,
    "stake": float,
}
_STAKE_TYPES = {
    **_RUN_TYPES,
    **SELECTION_TYPES,
    "price": float,
    "book": "str",
    "stake": float,
    "market_p": float,
    "decimal": float,
    "run": "int64",
    "void_reason": "str",
}
PRICE_TYPES = SELECTION_TYPES | {"book": "str", "timing": "str", "quoted_utc": _UTC_DTYPE, "price": float}
log = logging.getLogger("salad")


class _Game(BaseModel):
    game_id: int
    home: str
    away: str
    p_home: float
    side: str | None
    best_decimal: float | None
    stake: float


class _Selection(BaseModel):
    game_id: int
    market: str
    player_id: int | None
    line: float | None
    side: str


class _Price(_Selection):
    price: float
    book: str
    timing: Literal["open", "pregame", "close"]
    quoted_utc: AwareDatetime | None


class _Stake(_Selection):
    price: float
    stake: float
    market_p: float | None = None
    decimal: float | None = None


class _Void(_Selection):
    issued_utc: AwareDatetime
    run: int
    void_reason: str


class _Entry(DocumentSchema):
    newest_format = FORMAT_VERSION
    issued_utc: AwareDatetime
    date: date
    run: int
    config: str
    model: str
    games: list[_Game]
    prices: list[_Price]
    stakes: list[_Stake]
    kind: EntryKind = "forecast"
    voids: tuple[_Void, ...] = ()


def check_writable(workspace: Workspace) -> None:
    """Raise an error if the last entry has a newer format version."""
    for path in list_entry_paths(workspace)[-1:]:
        with suppress(CorruptDocumentError):
            _read_entry(path)


def read_entries(
    workspace: Workspace,
    day: pd.Timestamp | None = None,
    kinds: tuple[EntryKind, ...] = ("forecast",),
    skip_corrupt: bool = False,
) -> list[Entry]:
    """Return the entries of `kinds`, oldest first: all of them, or those for the games of `day`.

    Each stake has a `void_reason`, which is "" unless a later entry voided it.
    """
    paths = list_entry_paths(workspace)
    if day is not None:
        first_name = f"{day - MAX_LEAD_TIME:%Y%m%d}"
        paths = [path for path in paths if path.name >= first_name and _read_date(path) == day.date()]
    documents = _read_intact_entries(paths) if skip_corrupt else map(_read_entry, paths)
    entries = upgrade_ledger(_sort_entries(documents))

    reasons = {_get_stake_key(void): void["void_reason"] for entry in entries for void in entry["voids"]}
    for entry in entries:
        for stake in entry["stakes"]:
            stake["void_reason"] = reasons.get(_get_stake_key(entry | stake), "")
    return [entry for entry in entries if entry["kind"] in kinds]


def read_forecast_index(workspace: Workspace, cache: Cache) -> list[Entry]:
    """Return every readable forecast and challenger, oldest first, reduced to what grading needs.

    The result is cached for each day of issue, so only new entries are parsed.
    """
    entries = []
    for _, group in groupby(list_entry_paths(workspace), key=lambda path: path.name[:8]):
        paths = list(group)
        key = hash_values([(path.name, path.stat().st_size) for path in paths], hash_module_code(__name__))
        entries += cache.fetch(key, partial(_index_entries, paths))
    return entries


def _read_intact_entries(paths: list[Path]) -> list[Entry]:
    """Return the entries at `paths`, omitting each corrupt one with a warning."""
    entries = []
    for path in paths:
        try:
            entries.append(_read_entry(path))
        except CorruptDocumentError as error:
            log.warning("%s", error)
    return entries


def _index_entries(paths: list[Path]) -> list[Entry]:
    """Return the entries at `paths` with only their forecasts, and each config's last moneylines for a game."""
    entries = _read_intact_entries(paths)
    index = []
    priced_games: set[tuple[str, int]] = set()
    for entry in reversed(_sort_entries(entries)):
        prices = [
            price
            for price in entry["prices"]
            if price["market"] == "moneyline" and (entry["config"], price["game_id"]) not in priced_games
        ]
        priced_games.update((entry["config"], price["game_id"]) for price in prices)
        games = [{name: game[name] for name in ("game_id", "p_home")} for game in entry["games"]]
        header = {name: entry[name] for name in ("issued_utc", "date", "kind", "config", "model")}
        if games:
            index.append(header | {"games": games, "prices": prices})
    return index[::-1]


def _read_entry(path: Path) -> Entry:
    return {"kind": "forecast", "voids": []} | read_document(path, _Entry, upgrade_ledger_entry)


def _read_date(path: Path) -> date | None:
    """Return the date of an entry's games from the start of its file, or else its day of issue from its name."""
    with path.open("rb") as file, suppress(ValueError):
        if match := _HEADER_DATE.search(file.read(_HEADER_BYTES)):
            return date.fromisoformat(match[1].decode())
    with suppress(CorruptDocumentError):
        return date.fromisoformat(_read_entry(path)["date"])
    issued = pd.to_datetime(path.name[:15], format="%Y%m%dT%H%M%S", utc=True, errors="coerce")
    return None if pd.isna(issued) else issued.tz_convert(calendar.LEAGUE_ZONE).date()


def _sort_entries(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (pd.Timestamp(entry["issued_utc"]), entry["run"]))


def _get_stake_key(stake: Entry) -> tuple:
    return pd.Timestamp(stake["issued_utc"]), *(stake[name] for name in _STAKE_KEY[1:])


def append_entry(
    workspace: Workspace,
    day: pd.Timestamp,
    run: int,
    model: dict,
    kind: EntryKind = "forecast",
    **frames: pd.DataFrame,
) -> None:
    """Write an entry with the frames `games`, `lineups`, `prices`, `stakes` and `news`. `run` is its index in `day`."""
    entry = {"format_version": FORMAT_VERSION, "issued_utc": calendar.now().isoformat()}
    entry |= {"date": f"{day:%Y-%m-%d}", "run": run, "kind": kind}
    entry |= {name: model[name] for name in ("config", "model", "libraries")}
    entry |= {"games": [], "prices": [], "stakes": []}
    entry |= {name: json.loads(to_json(frame)) for name, frame in frames.items()}
    append_document(workspace, entry)


def append_voids(workspace: Workspace, stakes: pd.DataFrame) -> None:
    """Void `stakes`, rows of `extract_stakes` with their `void_reason`, by writing an entry for each date."""
    no_model = {"config": "", "model": "", "libraries": {}}
    for day, rows in stakes.groupby("date"):
        # `to_json` would truncate the times to milliseconds.
        voids = rows[[*_STAKE_KEY, "void_reason"]].assign(
            issued_utc=rows["issued_utc"].map(pd.Timestamp.isoformat)
        )
        append_entry(workspace, day, 0, no_model, "void", voids=voids)


def read_ledger(home: Home = None) -> pd.DataFrame:
    """Read every issued forecast, oldest first.

    Parameters
    ----------
    home : str or pathlib.Path, optional
        The workspace. The default is `SALAD_HOME`, or else the platform's user data directory.

    Returns
    -------
    pandas.DataFrame
        One row per game of each issued slate: `issued_utc`, `date`, `config`, `model`, `game_id`, `p_home`, `side`,
        `best_decimal` and `stake`.

    Examples
    --------
    >>> salad.read_ledger().columns.tolist()[:4]
    ['issued_utc', 'date', 'config', 'model']
    """
    return extract_forecasts(read_entries(Workspace.from_home(home)))


def extract_forecasts(entries: list[Entry]) -> pd.DataFrame:
    """Return one row per game of each entry."""
    rows = [
        entry | game for entry in entries for game in sorted(entry["games"], key=lambda game: game["game_id"])
    ]
    return _build_frame(rows, _FORECAST_TYPES)


def extract_stakes(entries: list[Entry]) -> pd.DataFrame:
    """Return one row per advised stake, at the price of the run that advised it. `decimal` is net of any fee."""
    rows = [entry | stake for entry in entries for stake in entry["stakes"] if stake["stake"] > 0]
    stakes = _build_frame(rows, _STAKE_TYPES)
    return stakes.assign(
        decimal=np.where(stakes["decimal"].isna(), to_decimal(stakes["price"]), stakes["decimal"])
    )


def extract_prices(entries: list[Entry]) -> pd.DataFrame:
    """Return one row per price that `entries` recorded."""
    return _build_frame([price for entry in entries for price in entry["prices"]], PRICE_TYPES)


def _build_frame(rows: list[Entry], types: dict[str, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=list(types))
    for column in (column for column, dtype in types.items() if dtype == _UTC_DTYPE):
        frame[column] = pd.to_datetime(frame[column], format="ISO8601", utc=True)
    return frame.astype(types)
