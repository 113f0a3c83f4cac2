"""Loads delimited text, xlsx, xls and ods files as text cells under a detected header row."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from salad.utils.errors import InputError
from salad.utils.text import decode_text

MAX_MEGABYTES = 50
MAX_UNPACKED_MEGABYTES = 200
MAX_ROWS = 500_000
MAX_CELLS = 10_000_000
HEADER_SEARCH_ROWS = 50
SEPARATORS = (",", ";", "\t", "|")
MAX_QUOTED_LENGTH = 40
_MEGABYTE = 10**6
_HEADER_SEARCH_CHARACTERS = 500_000
_MAX_QUOTED_CELLS = 12
_ZIP_SIGNATURE = b"PK\x03\x04"  # xlsx and ods
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_CELL_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,8})(\d{1,12})""")
_BLANK_OR_RULED_LINE = re.compile(r"[-=_+|:`\s]*")
_HASH_VALUE = re.compile(r"#N/A|#[A-Z/0]+[!?]|#+|#\d\d?( .*)?")  # spreadsheet errors and jersey numbers

type Grid = list[list[str]]


class HeaderScore(NamedTuple):
    """The result of testing one row as the header."""

    match_count: int
    problem: str
    """Why the row is not the header, or "" if it is."""


type HeaderScorer = Callable[[Sequence[str]], HeaderScore]


class Sheet(NamedTuple):
    """The data rows of a file, indexed by row number, plus the tab's name if several tabs have the header."""

    cells: pd.DataFrame
    """Stripped text under unique column names. `attrs["path"]` is the file's path."""
    headers: dict[str, str]
    """The header text of each column name."""
    titles: pd.Series
    """For each row, its tab's name and the text above its header."""
    is_overlong: pd.Series
    """Whether each row has more cells than its header."""

    @classmethod
    def from_frame(cls, cells: pd.DataFrame, source: str) -> Sheet:
        """Wrap a frame of text whose column names are the headers. `source` replaces the path in messages."""
        cells = cells.copy()
        cells.attrs["path"] = source
        titles = pd.Series("", cells.index, dtype="str")
        return cls(cells, {name: name for name in cells}, titles, pd.Series(False, cells.index))


class _HeaderRow(NamedTuple):
    """A candidate header row. The tuple's order ranks the candidates."""

    is_valid: bool
    match_count: int
    width: int
    row_index: int
    problem: str


def build_row_error(sheet: pd.DataFrame | pd.Series, row: Hashable, problem: str) -> InputError:
    """Return an error that names `row` and the file in `sheet.attrs`."""
    return InputError(f"{sheet.attrs.get('path', 'The table')}, row {row}: {problem}")


def reject_cells(cells: pd.Series, is_invalid: pd.Series, problem: str) -> None:
    """Raise `InputError` for the first cell that `is_invalid` marks, naming its file, row and column."""
    if is_invalid.any():
        row = is_invalid.idxmax()
        raise build_row_error(cells, row, f"{cells.name} '{cells[row][:MAX_QUOTED_LENGTH]}' {problem}")


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, or raise `InputError` if it is unreadable or over `MAX_MEGABYTES`."""
    max_bytes = MAX_MEGABYTES * _MEGABYTE
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > max_bytes:
        raise InputError(f"{path} is over the limit of {MAX_MEGABYTES} MB. Split it into smaller files.")
    return content


def is_workbook(content: bytes) -> bool:
    """Return whether `content` starts with the signature of an xlsx, xls or ods file."""
    return content.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE))


def load_sheet(content: bytes, path: Path, score_header: HeaderScorer) -> Sheet:
    """Return the rows below the first header that `score_header` accepts, from every tab that has one."""
    if is_workbook(content):
        grids = _read_workbook(content, path)
    else:
        text = decode_text(content)
        grids = {"": _read_delimited(text, _detect_separator(text, score_header), path)}
    header_rows = {tab: _find_header_row(grid, score_header) for tab, grid in grids.items()}
    tabs = [tab for tab, header_row in header_rows.items() if header_row.is_valid]
    if not tabs:
        raise _build_header_error(path, grids, header_rows, score_header)

    names: dict[tuple[str, int], str] = {}
    headers: dict[str, str] = {}
    frames = []
    annotations = []
    for tab in tabs:
        grid = grids[tab]
        header_index = header_rows[tab].row_index
        tab_headers = _name_columns(grid[header_index], names)
        headers |= tab_headers
        frame, is_overlong = _read_data_rows(grid, header_index, path)
        if len(tabs) > 1:
            frame.index = pd.Index([f"{row} of sheet '{tab}'" for row in frame.index])
        frames.append(frame.set_axis(list(tab_headers), axis="columns"))
        title = " ".join([tab, *chain.from_iterable(grid[:header_index])]).strip()
        annotations.append(pd.DataFrame({"title": title, "is_overlong": is_overlong}, frame.index))
    cells = pd.concat(frames).fillna("").rename_axis("row")
    cells.attrs["path"] = str(path)
    by_row = pd.concat(annotations).astype({"title": "str", "is_overlong": bool})
    return Sheet(cells, headers, by_row["title"], by_row["is_overlong"])


def _name_columns(header_cells: Sequence[str], names: dict[tuple[str, int], str]) -> dict[str, str]:
    """Map a unique name to each header. `names` is shared, so that tabs agree despite case and spacing."""
    occurrences: Counter[str] = Counter()
    headers = {}
    for number, header in enumerate(map(str.strip, header_cells), start=1):
        key = "".join(header.casefold().replace("_", " ").split())
        occurrences[key] += 1
        is_unique = header and header not in names.values()
        name = header if is_unique else f"{header} [column {number}]".strip()
        headers[names.setdefault((key or name, occurrences[key]), name)] = header
    return headers


def _find_header_row(rows: Iterable[Sequence[str]], score_header: HeaderScorer) -> _HeaderRow:
    """Return the first row that `score_header` accepts, or else the best rejected one."""
    best = _HeaderRow(False, 0, 0, 0, score_header(()).problem)
    for row_index, cells in enumerate(islice(rows, HEADER_SEARCH_ROWS)):
        match_count, problem = score_header(cells)
        candidate = _HeaderRow(not problem, match_count, len(cells), row_index, problem)
        if candidate.is_valid:
            return candidate
        if candidate[:3] > best[:3]:
            best = candidate
    return best


def _build_header_error(
    path: Path, grids: dict[str, Grid], header_rows: dict[str, _HeaderRow], score_header: HeaderScorer
) -> InputError:
    if not any(any(row) for grid in grids.values() for row in grid):
        return InputError(f"{path} is empty. It {score_header(()).problem}.")
    tab = max(header_rows, key=lambda tab: header_rows[tab][:3])
    best = header_rows[tab]
    cells = [cell[:MAX_QUOTED_LENGTH] for cell in grids[tab][best.row_index] if cell and cell.isprintable()]
    return InputError(
        f"{path} {best.problem} within its first {HEADER_SEARCH_ROWS} rows; "
        f"row {best.row_index + 1} starts: {', '.join(cells[:_MAX_QUOTED_CELLS])}."
    )


def _read_data_rows(grid: Grid, header_index: int, path: Path) -> tuple[pd.DataFrame, list[bool]]:
    """Return the data rows and which are overlong, skipping blank and ruled lines, comments and repeated headers."""
    header_cells = [cell.strip() for cell in grid[header_index]]
    width = len(header_cells)
    _check_size(path, len(grid), len(grid) * width)
    rows = {}
    is_overlong = []
    for number, row in enumerate(grid[header_index + 1 :], start=header_index + 2):
        cells = [cell.strip() for cell in row]
        if cells == header_cells or _BLANK_OR_RULED_LINE.fullmatch("".join(cells)):
            continue
        if cells[0].startswith("#") and not _HASH_VALUE.fullmatch(cells[0]):
            continue
        is_overlong.append(any(cell and not cell.startswith("#") for cell in cells[width:]))
        rows[number] = cells[:width] + [""] * (width - len(cells))
    return pd.DataFrame(list(rows.values()), list(rows), range(width), dtype="str"), is_overlong


def _detect_separator(text: str, score_header: HeaderScorer) -> str:
    """Return the separator that gives the best header. Excel's `sep=` line is skipped as a title."""

    def rank_separator(separator: str) -> tuple[int, ...]:
        with suppress(csv.Error):
            rows = _split_rows(text[:_HEADER_SEARCH_CHARACTERS], separator)
            return _find_header_row(rows, score_header)[:3]
        return ()

    return max(SEPARATORS, key=rank_separator)


def _split_rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _read_delimited(text: str, separator: str, path: Path) -> Grid:
    _check_size(path, max(text.count("\n"), text.count("\r")), text.count(separator))
    rows: Grid = []
    try:
        rows.extend(_split_rows(text + "\n\n", separator))
    except csv.Error:
        raise InputError(
            f"{path}, row {len(rows) + 1}: a cell is too long or a quote is never closed."
        ) from None
    if rows[-1]:  # an open quote consumed the appended blank line
        raise InputError(f"{path}, row {len(rows)}: a quote is never closed.")
    return rows


def _read_workbook(content: bytes, path: Path) -> dict[str, Grid]:
    """Return the cells of each visible worksheet as text, keeping empty rows so that row numbers match."""
    grids = {}
    try:
        if content.startswith(_ZIP_SIGNATURE):
            _check_archive_size(content, path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for tab in workbook.sheets_metadata:
            if tab.typ == SheetTypeEnum.WorkSheet and tab.visible == SheetVisibleEnum.Visible:
                worksheet = workbook.get_sheet_by_name(tab.name, load_merged_cells=False)
                last_row, last_column = worksheet.end or (0, 0)
                _check_size(path, last_row, last_row * last_column)
                rows = worksheet.to_python(skip_empty_area=False)
                grids[tab.name] = [[_format_cell(cell) for cell in row] for row in rows]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a readable spreadsheet ({error}). Save it again as xlsx.") from None
    return grids


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)


def _check_size(path: Path, row_count: int, cell_count: int) -> None:
    if row_count > MAX_ROWS or cell_count > MAX_CELLS:
        raise InputError(
            f"{path} is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
            "Split it, or delete stray cells far from the table."
        )


def _check_archive_size(content: bytes, path: Path) -> None:
    """Reject an oversized zipped workbook before Calamine allocates the bounding box of its cells."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_MEGABYTES * _MEGABYTE:
            raise InputError(f"{path} unpacks to over the limit of {MAX_UNPACKED_MEGABYTES} MB. Split it.")
        for name in archive.namelist():
            xml = archive.read(name)  # fails if the member is larger than it declares
            if "worksheets/" in name and (addresses := _CELL_ADDRESS.findall(xml)):
                column_letters, row_numbers = map(set, zip(*addresses, strict=True))
                row_count = max(map(int, row_numbers))
                _check_size(path, row_count, row_count * max(map(_parse_column_letters, column_letters)))


def _parse_column_letters(letters: bytes) -> int:
    """Return a spreadsheet column's number: 1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))
