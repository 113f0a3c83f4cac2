"""Parse the user's lineup overrides from options or a file, and store them in the workspace's `injuries.json`."""

import datetime
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from pydantic import AwareDatetime, BaseModel

from salad.data.migrations import upgrade_saved_news
from salad.hockey import calendar
from salad.hockey.calendar import parse_day
from salad.tabular.columns import read_sheet
from salad.tabular.datetimes import parse_dates
from salad.tabular.loader import build_row_error
from salad.tabular.numbers import blank_missing_cells
from salad.utils.errors import InputError
from salad.utils.text import normalize_name
from salad.utils.workspace import DocumentSchema, Workspace, read_document, write_document

OverrideStatus = Literal["start", "in", "out"]
MAX_FILE_ROWS = 2000
_MAX_NAMES_IN_WARNING = 5
_REQUIRED_COLUMNS = ["player", "status"]
_OPTIONAL_COLUMNS = ["until", "team", "date", "minutes"]
_STATUS_ALIASES: dict[str, OverrideStatus] = {
    **dict.fromkeys(("start", "starts", "starting", "starter", "goalie", "confirmed"), "start"),
    **dict.fromkeys(("in", "playing", "plays", "back"), "in"),
    **dict.fromkeys(("out", "injured", "injury", "ir", "scratch", "scratched", "suspended"), "out"),
}
_COLUMN_ALIASES = {
    **dict.fromkeys(("name", "player_name", "player_id"), "player"),
    **dict.fromkeys(("out_until", "through", "end", "end_date"), "until"),
    "game_date": "date",
    **dict.fromkeys(("min", "mins", "toi", "ice_time", "time_on_ice"), "minutes"),
}
# A spreadsheet saves 21:30 as 21:30:00.
_ICE_TIME_PATTERN = re.compile(
    r"(?P<decimal>\d{1,3}(?:[.,]\d+)?)|(?P<minutes>\d{1,3}):(?P<seconds>[0-5]\d)(?::00)?"
)
log = logging.getLogger("salad")

_SAVED_DTYPES = {
    "player_id": "int64",
    "team": "str",
    "status": "str",
    "date": "datetime64[us]",
    "until": "datetime64[us]",
    "seen_utc": "datetime64[us, UTC]",
    "minutes": "float64",
}


class LineupOverride(NamedTuple):
    """A lineup override: one player starts in goal, is in the lineup, or is out.

    Parameters
    ----------
    player : str
        The player's name or id.
    status : {"start", "in", "out"}
        Whether he starts in goal, is in the lineup, or is out.
    until : pandas.Timestamp, optional
        The last day of the absence. Requires `status="out"`.
    team : str, optional
        His team. Needed only after a trade, or for an ambiguous name.
    origin : str, default ""
        A prefix for error messages, such as the file and row.
    date : pandas.Timestamp, optional
        The only day on which the override applies or, with `until`, the first.
    minutes : float, optional
        A skater's ice time. Requires `status="in"`.

    Examples
    --------
    >>> salad.Change("Chris Tanev", "in", team="TOR").team
    'TOR'
    >>> salad.Change.parse("Tim Stutzle until 2027-01-20", "out").until
    Timestamp('2027-01-20 00:00:00')
    """

    player: str
    """His name or his id."""
    status: OverrideStatus
    until: pd.Timestamp | None = None
    """The last day on which he is out."""
    team: str | None = None
    """His team, which is needed only if he has just moved."""
    origin: str = ""
    """The file and row that the change came from, as the opening of an error message."""
    date: pd.Timestamp | None = None
    """If given, the change holds on this day alone, or from then to `until`."""
    minutes: float | None = None
    """The ice time of a skater who is in."""

    @classmethod
    def parse(cls, text: str, status: OverrideStatus) -> LineupOverride:
        """Parse `text` of the form `NAME`, `NAME for TEAM` or `NAME until DATE` as an override with `status`."""
        player, *clause_tokens = re.split(r"\s+(for|until)\s+", text.strip(), flags=re.IGNORECASE)
        clauses = {
            keyword.lower(): value
            for keyword, value in zip(clause_tokens[::2], clause_tokens[1::2], strict=True)
        }
        until = _parse_end_date(clauses["until"]) if "until" in clauses else None
        return cls(player, status, until, team=clauses.get("for"))

    @classmethod
    def parse_minutes(cls, text: str) -> LineupOverride:
        """Parse `text` of the form `NAME=21` or `NAME=21:30` as an override with `status="in"` and `minutes`."""
        player, separator, minutes = text.rpartition("=")
        if not separator:
            raise InputError(
                f"'{text:.60}' has no ice time. Expected NAME=MINUTES, as in 'Connor Bedard=21'."
            )
        return cls.parse(player, "in")._replace(minutes=_parse_ice_time(minutes))


Change = LineupOverride  # the name that `salad` exports


def _parse_ice_time(text: str) -> float:
    """Parse `text` such as 21, 21.5 or 21:30 as a number of minutes."""
    match = _ICE_TIME_PATTERN.fullmatch(text.strip())
    if not match:
        raise InputError(f"'{text:.40}' is not an ice time, such as 21, 21.5 or 21:30.")
    if match["decimal"]:
        return float(match["decimal"].replace(",", "."))
    return int(match["minutes"]) + int(match["seconds"]) / 60


def _parse_end_date(text: str) -> pd.Timestamp:
    """Parse `text` as the last day of an absence. `today` and `tonight` mean the current day."""
    return parse_day(None if text.lower() in ("today", "tonight") else text)


def read_lineup_file(path: Path | str) -> list[LineupOverride]:
    """Read lineup overrides from the table at `path`, which has the columns `player` and `status`.

    `until`, `team`, `date` and `minutes` are optional. A row with `minutes` and no `status` has the status `in`.
    """
    sheet = read_sheet(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS, _COLUMN_ALIASES)
    if len(sheet) > MAX_FILE_ROWS:
        raise InputError(f"{path} has {len(sheet):,} rows; the limit for a lineup file is {MAX_FILE_ROWS:,}.")
    sheet = sheet.reindex(columns=[*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMNS], fill_value="").astype("str")
    sheet = sheet.assign(**{column: blank_missing_cells(sheet[column]) for column in sheet})
    end_dates = parse_dates(sheet["until"][sheet["until"] != ""])
    start_dates = parse_dates(sheet["date"][sheet["date"] != ""])
    lineup_overrides = []
    for row_number, cells in sheet.iterrows():
        try:
            minutes = _parse_ice_time(cells["minutes"]) if cells["minutes"] else None
        except InputError as error:
            raise build_row_error(sheet, row_number, str(error)) from None
        status = _STATUS_ALIASES.get(normalize_name(cells["status"]))
        if minutes is not None and not cells["status"]:
            status = "in"
        if status is None:
            raise build_row_error(
                sheet, row_number, f"status is '{cells['status']:.40}' but must be start, in or out."
            )
        override = LineupOverride(
            player=cells["player"],
            status=status,
            until=end_dates.get(row_number),
            team=cells["team"] or None,
            origin=f"{path}, row {row_number}: ",
            date=start_dates.get(row_number),
            minutes=minutes,
        )
        lineup_overrides.append(override)
    return lineup_overrides


def select_active_overrides(
    lineup_overrides: Sequence[LineupOverride], day: pd.Timestamp
) -> list[LineupOverride]:
    """Return the `lineup_overrides` that apply on `day`, and log a warning that names the others."""
    if ignored_players := [
        override.player for override in lineup_overrides if not _is_active_on(override, day)
    ]:
        names = ", ".join(ignored_players[:_MAX_NAMES_IN_WARNING])
        if len(ignored_players) > _MAX_NAMES_IN_WARNING:
            names += ", ..."
        log.warning("Ignoring lineup overrides that do not apply on %s: %s", f"{day:%Y-%m-%d}", names)
    return [override for override in lineup_overrides if _is_active_on(override, day)]


def _is_active_on(override: LineupOverride, day: pd.Timestamp) -> bool:
    """Return whether `day` is within the date range of `override`. An override without dates always applies."""
    first_day = override.date or day
    last_day = pd.Timestamp(override.until or first_day)
    return first_day <= day <= last_day


def collect_lineup_overrides(
    goalies: Sequence[str] | None = None,
    skaters_in: Sequence[str] | None = None,
    out: Sequence[str] | None = None,
    file: Path | str | None = None,
    minutes: Sequence[str] | None = None,
) -> list[LineupOverride]:
    """Return the overrides in `file`, followed by those parsed from `goalies`, `skaters_in`, `out` and `minutes`."""
    lineup_overrides = read_lineup_file(file) if file else []
    texts_by_status: dict[OverrideStatus, Sequence[str] | None] = {
        "start": goalies,
        "in": skaters_in,
        "out": out,
    }
    for status, texts in texts_by_status.items():
        lineup_overrides += [LineupOverride.parse(text, status) for text in _ensure_list(texts)]
    return lineup_overrides + [LineupOverride.parse_minutes(text) for text in _ensure_list(minutes)]


def _ensure_list(texts: Sequence[str] | None) -> list[str]:
    """Return `texts` as a list, wrapping a single string and mapping None to an empty list."""
    return [texts] if isinstance(texts, str) else list(texts or ())


class _SavedOverride(BaseModel):
    """One stored override, which applies from `date` to `until` and was saved at `seen_utc`."""

    player_id: int
    team: str | None
    status: OverrideStatus
    date: datetime.date | None
    until: datetime.date
    seen_utc: AwareDatetime | None
    minutes: float | None = None  # absent before format 3


class _OverridesDocument(DocumentSchema):
    """The schema of `injuries.json`: every saved override, oldest first."""

    newest_format = 3
    reports: list[_SavedOverride]


def _get_overrides_path(workspace: Workspace) -> Path:
    """Return the path of `injuries.json` in `workspace`."""
    return workspace.root / "injuries.json"


def _read_saved_records(workspace: Workspace) -> list[dict[str, Any]]:
    """Return the JSON records of all overrides saved in `workspace`, oldest first."""
    if not _get_overrides_path(workspace).exists():
        return []
    return read_document(_get_overrides_path(workspace), _OverridesDocument, upgrade_saved_news)["reports"]


def load_saved_overrides(workspace: Workspace, day: pd.Timestamp) -> pd.DataFrame:
    """Return each player's newest saved override that applies on `day`, sorted newest first.

    An override applies from `date` to `until`, or to the `date` of one that was saved later for the same player.
    An override for today therefore does not replace one for a later day.
    """
    saved = pd.DataFrame(_read_saved_records(workspace), columns=list(_SAVED_DTYPES))
    saved["seen_utc"] = pd.to_datetime(saved["seen_utc"], format="ISO8601", utc=True)
    saved = saved.astype(_SAVED_DTYPES)
    starts_later = saved["date"] > day
    newest_first = saved[~starts_later].iloc[::-1]

    first_day = newest_first["date"].fillna(pd.Timestamp.min.ceil("D"))
    player_ids = newest_first["player_id"]
    latest_newer_start = first_day.groupby(player_ids).cummax().groupby(player_ids).shift()
    is_superseded = latest_newer_start >= first_day
    return newest_first[~is_superseded & (newest_first["until"] >= day)].drop_duplicates("player_id")


def drop_superseded_starters(saved: pd.DataFrame) -> pd.DataFrame:
    """Return `saved`, which is sorted newest first, with only the newest `start` of each team."""
    return saved[~(saved["status"].eq("start") & saved.duplicated(["team", "status"]))]


def save_lineup_overrides(workspace: Workspace, lineup_overrides: pd.DataFrame, day: pd.Timestamp) -> None:
    """Save resolved `lineup_overrides`, each through its `until` or else for `day` only."""
    with workspace.lock("injuries"):
        saved = load_saved_overrides(workspace, day)
        persistent = lineup_overrides.assign(
            until=lineup_overrides["until"].astype(_SAVED_DTYPES["until"]).fillna(day)
        )

        # A starter whom a newer override superseded must be saved again to take effect.
        key_columns = ["player_id", "team", "status", "until", "minutes"]
        saved_ids = persistent.merge(drop_superseded_starters(saved), on=key_columns)["player_id"]
        unsaved = persistent[~persistent["player_id"].isin(saved_ids)]
        if len(unsaved):
            records = _read_saved_records(workspace) + [
                _serialize_override(override, day) for override in unsaved.to_dict("records")
            ]
            _write_saved_records(workspace, records)


def remove_saved_override(workspace: Workspace, player_id: int, day: pd.Timestamp) -> None:
    """Delete the saved override of `player_id` that applies on `day`. One that it superseded applies again."""
    with workspace.lock("injuries"):
        saved = load_saved_overrides(workspace, day)
        record_indices = saved.index[saved["player_id"] == player_id]
        if record_indices.empty:
            raise InputError(f"No news on player {player_id} is saved for {day:%Y-%m-%d}.")
        records = _read_saved_records(workspace)
        del records[record_indices[0]]
        _write_saved_records(workspace, records)


def _write_saved_records(workspace: Workspace, records: list[dict[str, Any]]) -> None:
    write_document(_get_overrides_path(workspace), {"reports": records}, _OverridesDocument.newest_format)


def _serialize_override(override: dict[str, Any], day: pd.Timestamp) -> dict[str, Any]:
    """Return the JSON record of `override` for `day`, with the current time as `seen_utc`."""
    return {
        "player_id": int(override["player_id"]),
        "team": None if pd.isna(override["team"]) else override["team"],
        "status": override["status"],
        "date": f"{day:%Y-%m-%d}",
        "until": f"{override['until']:%Y-%m-%d}",
        "seen_utc": calendar.now().isoformat(),
        "minutes": None if pd.isna(override["minutes"]) else override["minutes"],
    }
