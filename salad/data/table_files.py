"""Reads a stored table or a schedule from a user's CSV file or spreadsheet."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from salad.data.schemas import SCHEMAS, conform_to_schema
from salad.hockey.calendar import IDS_PER_SEASON, PLAYOFF, REGULAR, get_game_type
from salad.hockey.teams import TEAMS, find_franchises
from salad.tabular.columns import read_sheet
from salad.tabular.datetimes import parse_dates, parse_utc_times
from salad.tabular.loader import reject_cells
from salad.tabular.numbers import blank_missing_cells, parse_flags, parse_numbers
from salad.utils.errors import InputError

_SCHEDULE_COLUMNS = ("game_id", "date", "start_utc", "home", "away", "neutral_site")
_VENUE_COLUMNS = ("venue", "venue_timezone")
_MAX_START_HOURS = 32  # after midnight UTC on the game's date: a late game on the Pacific coast
_ID_LIST = r"[\[(]?[\s,;|]*(\d{1,10}[\s,;|]+)*(\d{1,10})?[\])]?"


def read_rows(name: str, path: Path) -> tuple[pa.Table, np.ndarray]:
    """Read `path` as typed but unvalidated rows of the table `name`, and return them with their row numbers."""
    columns = SCHEMAS[name].columns
    required = [label for label, column in columns.items() if not column.nullable]
    sheet = read_sheet(path, required, optional=list(columns))
    arrays = {label: _parse_column(sheet, label, columns[label].type) for label in sheet}
    return pa.table(arrays), sheet.index.to_numpy()


def _parse_column(sheet: pd.DataFrame, label: str, data_type: pa.DataType) -> pa.Array:
    cells = sheet[label][blank_missing_cells(sheet[label]).ne("")]
    if pa.types.is_boolean(data_type):
        values = parse_flags(cells).astype("boolean")
    elif pa.types.is_date(data_type):
        values = parse_dates(cells)
    elif pa.types.is_timestamp(data_type):
        values = parse_utc_times(cells)
    elif pa.types.is_list(data_type):
        reject_cells(cells, ~cells.str.fullmatch(_ID_LIST), "is not a list of ids.")
        values = cells.str.findall(r"\d+").map(lambda ids: list(map(int, ids))).astype(object)
    elif pa.types.is_large_string(data_type):
        values = cells
    else:
        values = parse_numbers(cells, sheet)
    return pa.array(values.reindex(sheet.index), from_pandas=True)


def read_schedule(path: Path) -> pa.Table:
    """Read `path` as validated rows of the `schedule` table. `season` and `playoff` default to the game id's."""
    sheet = read_sheet(path, _SCHEDULE_COLUMNS, ["season", "playoff", "home_score", *_VENUE_COLUMNS])
    if sheet.empty:
        raise InputError(f"{path} has a header but no games.")
    if "home_score" in sheet:
        problem = "is a result, but a schedule file holds only games to be played."
        reject_cells(sheet["home_score"], parse_numbers(sheet["home_score"], sheet).notna(), problem)

    ids = parse_numbers(sheet["game_id"], sheet)
    game_types = get_game_type(ids)
    problem = "is not the id of a regular-season or playoff game, such as 2026020001."
    reject_cells(sheet["game_id"], ~game_types.isin([REGULAR, PLAYOFF]), problem)
    seasons = ids // IDS_PER_SEASON
    games = pd.DataFrame(
        {
            "game_id": ids,
            "start_utc": parse_utc_times(sheet["start_utc"]),
            "season": parse_numbers(sheet["season"], sheet) if "season" in sheet else seasons,
            "playoff": parse_flags(sheet["playoff"]) if "playoff" in sheet else game_types == PLAYOFF,
            "date": parse_dates(sheet["date"]),
            "neutral_site": parse_flags(sheet["neutral_site"]),
            "home": _parse_team_codes(sheet["home"], sheet["away"], seasons),
            "away": _parse_team_codes(sheet["away"], sheet["home"], seasons),
        }
    )
    for column in sheet.columns.intersection(_VENUE_COLUMNS):
        games[column] = sheet[column].where(sheet[column].ne(""))

    hours = (games["start_utc"].dt.tz_localize(None) - games["date"]) / pd.Timedelta(hours=1)
    reject_cells(sheet["start_utc"], ~hours.between(0, _MAX_START_HOURS), "does not fall on the row's date.")
    reject_cells(sheet["start_utc"], hours.eq(0), "has lost its time of day.")
    return conform_to_schema("schedule", games, str(path), sheet.index.to_numpy())


def _parse_team_codes(cells: pd.Series, opponents: pd.Series, seasons: pd.Series) -> pd.Series:
    """Parse `cells` as team codes. An unknown code is a new team if it is also in `opponents`, else an error."""
    upper_case = cells.str.upper()
    known = upper_case.where(upper_case.isin(TEAMS), find_franchises(cells, (), seasons))
    codes = known.fillna(upper_case.where(upper_case.isin(opponents.str.upper())))
    reject_cells(cells, codes.isna(), "is not the name of one NHL team.")
    return codes
