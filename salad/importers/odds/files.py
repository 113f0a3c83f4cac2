"""Imports users' odds files, lists those imports, and removes one."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from salad.config.settings import load_settings
from salad.data.odds.checks import check_offers
from salad.data.odds.odds_api import flatten_response
from salad.data.odds.offers import convert_to_prices
from salad.data.price_merging import hash_content, merge_prices, remove_prices
from salad.data.price_views import format_origins
from salad.data.schemas import OFFER, ORIGIN, TIMINGS
from salad.data.store import Store, get_getting_started_hint
from salad.data.tables import Tables
from salad.hockey import calendar
from salad.importers.odds.checks import (
    reject_conflicts,
    split_offers_by_book,
    validate_imported_offers,
)
from salad.importers.odds.reader import SheetReader
from salad.importers.odds.sbr import SBR_SCHEMA, read_sbr_offers
from salad.importers.odds.schema import NoPricesError, OddsImportContext, SheetOffers
from salad.tabular.columns import SheetOptions, Table
from salad.tabular.datetimes import DateOrder
from salad.tabular.loader import HeaderScore, Sheet, is_workbook, load_sheet, read_bytes
from salad.tabular.matching import PlayerMatcher
from salad.utils.errors import FeedError, InputError, NotEnoughDataError, suggest_choice
from salad.utils.text import decode_text
from salad.utils.workspace import Home, Workspace

_UNKNOWN_ORIGIN = "(not recorded)"
_OUTCOMES = ["new", "replaced", "unchanged", "left_out"]
_SUMMARY_KEY = ["file", "source", "timing", "market"]
_LEFT_OUT_COLUMNS = ["file", "row", "game", "timing", "market", "reason"]
_MAX_LISTED_REASONS = 3
_MAX_LISTED_FILES = 10
log = logging.getLogger("salad")


class OddsImport(NamedTuple):
    """The result of `import_odds`, which documents its columns."""

    summary: pd.DataFrame
    left_out: pd.DataFrame
    columns: pd.DataFrame


def import_odds(
    files: Path | str | Iterable[Path | str],
    home: Home = None,
    timing: str | None = None,
    source: str | None = None,
    date_order: DateOrder | None = None,
    season: int | None = None,
    timezone: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> OddsImport:
    """Store the prices in odds files.

    Nothing is stored if a file cannot be read, or if the files have rows and none is a valid price.

    Parameters
    ----------
    files : path or iterable of paths
        Delimited text files, workbooks, or saved responses of The Odds API.
    home : path, optional
        The workspace directory.
    timing : {"open", "pregame", "close"}, optional
        The timing of rows that state none. The default is ``pregame``, unless the layout is one of closing lines.
    source : str, optional
        The book of rows that state none.
    date_order : {"day-first", "month-first"}, optional
        The order of dates such as 01/02/2024.
    season : int, optional
        The first year of a Sportsbook Reviews Online sheet that has under five games.
    timezone : str, optional
        The zone of times that name none. The default is the workspace's.
    columns : mapping of str to str, optional
        A replacement for each header, as in ``{"Heim": "home"}``. The label ``ignore`` drops a column.

    Returns
    -------
    OddsImport
        Three DataFrames. ``summary`` has ``file``, ``source``, ``timing``, ``market`` and the counts ``new``,
        ``replaced``, ``unchanged`` and ``left_out``. ``left_out`` has the ``file``, ``row``, ``game``, ``timing``,
        ``market`` and ``reason`` of each rejected offer. ``columns`` has ``file``, ``column``, ``status``
        (``used``, ``unused prices`` or ``ignored``) and ``meaning``.

    Examples
    --------
    >>> games = salad.load_tables().games.head(2)[["date", "home", "away"]]
    >>> games.assign(home_odds=-130, away_odds=110, book="acme").to_csv("odds.csv", index=False)
    >>> salad.import_odds("odds.csv").summary[["source", "market", "new"]].values.tolist()
    [['acme', 'moneyline', 2]]
    """
    paths = list(dict.fromkeys(map(Path, [files] if isinstance(files, str | Path) else files)))
    if not paths:
        raise InputError("Name at least one odds file.")
    timing = timing and timing.strip().lower()
    if timing and timing not in TIMINGS:
        raise InputError(f"'{timing}' is not a timing. {suggest_choice(timing, TIMINGS)}")
    options = SheetOptions.from_user(date_order, timezone, columns, load_settings(home).timezone)
    store = Store(Workspace.from_home(home))
    tables = store.load()
    if tables.calendar.empty:
        raise NotEnoughDataError(
            f"Odds are matched to games, and the workspace has none. {get_getting_started_hint(store.workspace)}"
        )
    if tables.simulated:
        log.warning("This workspace holds a simulated league, not real games.")
    context = OddsImportContext(
        PlayerMatcher(tables), timing, source and source.strip().lower(), season, options
    )

    contents = _read_files(paths, context)
    if not contents.origins.size:
        return OddsImport(
            pd.DataFrame(columns=[*_SUMMARY_KEY, *_OUTCOMES]),
            pd.DataFrame(columns=_LEFT_OUT_COLUMNS),
            contents.columns,
        )
    offers = validate_imported_offers(contents.offers, context)
    reject_conflicts(offers)
    check_offers(offers, context.sides, tables)
    _report_files_without_prices(offers, contents)
    offers = split_offers_by_book(offers)
    valid = offers[offers["reason"].eq("")].join(contents.origins, on="file")

    def merge_offers(stored: Tables) -> Tables:
        merged, offers["outcome"] = merge_prices(stored, convert_to_prices(valid, context.sides))
        return merged

    store.update(merge_offers)
    for message in (*_describe_unused_prices(contents.columns), *_describe_swapped_rows(valid)):
        log.warning("%s", message)
    left_out = offers.loc[offers["reason"].ne(""), _LEFT_OUT_COLUMNS]
    return OddsImport(_summarize_outcomes(offers), left_out.reset_index(drop=True), contents.columns)


def read_odds_file(content: bytes, path: Path, context: OddsImportContext) -> SheetOffers:
    """Return the unvalidated offers in a file's `content`. Raises `NoPricesError` if it is empty."""
    if not is_workbook(content):
        text = decode_text(content).strip()
        if not text:
            raise NoPricesError(f"{path} is empty.")
        if path.suffix.lower() == ".json" or text[0] + text[-1] in ("[]", "{}"):
            try:
                return SheetOffers(read_api_response(json.loads(text), context), {})
            except (json.JSONDecodeError, RecursionError) as error:
                raise InputError(f"{path} is not valid JSON: {error}.") from None
            except FeedError as error:
                raise InputError(f"{path} holds no odds. {error}") from None

    def score_header(headers: Sequence[str]) -> HeaderScore:
        sbr_score = SBR_SCHEMA.score_header(context.options, headers)
        return context.schema.score_header(context.options, headers) if sbr_score.problem else sbr_score

    sheet = load_sheet(content, path, score_header)
    if sheet.cells.empty:
        return SheetOffers(pd.DataFrame(), {})
    if SBR_SCHEMA.score_header(context.options, list(sheet.headers.values())).problem:
        return SheetReader(Table(sheet, context.schema, context.options), context).read_offers()
    return read_sbr_offers(Table(sheet, SBR_SCHEMA, context.options), context)


def read_api_response(body: object, context: OddsImportContext) -> pd.DataFrame:
    """Return the unvalidated offers in a decoded response of The Odds API, indexed by event number."""
    rows = flatten_response(body)
    events = rows.pop("event")
    is_valid = rows["reason"].eq("")
    parts = [rows.loc[~is_valid, ["reason"]]]
    if is_valid.any():
        cells = rows[is_valid].drop(columns="reason")
        description = cells.pop("description")
        is_team = context.players.games.find_franchises(description).notna()
        # Some books make the scorer the outcome's name, and give no description.
        is_scorer = cells["market"].str.contains("scorer") & description.eq("")
        cells["player"] = description.mask(is_team, "").mask(is_scorer, cells["outcome"])
        cells["team"] = description.where(is_team, "")
        cells["outcome"] = cells["outcome"].mask(is_scorer, "Yes")
        table = Table(Sheet.from_frame(cells, "The response"), context.schema, SheetOptions())
        parts.append(SheetReader(table, context).read_offers().offers)
    return pd.concat(parts).sort_index().rename(index=events)


class _FileContents(NamedTuple):
    """The contents of one import's files."""

    offers: pd.DataFrame
    columns: pd.DataFrame
    origins: pd.DataFrame
    """The `origin` and `origin_mark` of each file, except those without rows."""
    errors: dict[str, str]
    """The message of each file's `NoPricesError`."""


def _read_files(paths: list[Path], context: OddsImportContext) -> _FileContents:
    offers = []
    columns = []
    origins = {}
    errors = {}
    for path in paths:
        file = str(path)
        content = read_bytes(path)
        origins[file] = (path.name, hash_content(content))
        try:
            sheet = read_odds_file(content, path, context)
        except NoPricesError as error:
            errors[file] = str(error)
            continue
        if not sheet.columns and not len(sheet.offers):
            log.warning("%s has no rows, so it holds no prices.", file)
            del origins[file]
        if len(sheet.offers):
            offers.append(sheet.offers.assign(file=file))
        columns += [(file, name, *usage) for name, usage in sheet.columns.items()]
    return _FileContents(
        pd.concat(offers) if offers else pd.DataFrame(),
        pd.DataFrame(columns, columns=["file", "column", "status", "meaning"], dtype="str"),
        pd.DataFrame.from_dict(origins, orient="index", columns=ORIGIN),
        errors,
    )


def _report_files_without_prices(offers: pd.DataFrame, contents: _FileContents) -> None:
    """Log each file that has no valid price, or raise `NoPricesError` if no file has one."""
    valid_files = set(offers["file"][offers["reason"].eq("")].unique())
    files = [file for file in contents.origins.index if file not in valid_files]
    messages = [
        contents.errors.get(file) or _describe_rejected_file(file, offers, contents.columns)
        for file in files[:_MAX_LISTED_FILES]
    ]
    if len(files) > _MAX_LISTED_FILES:
        messages.append(f"{len(files) - _MAX_LISTED_FILES} more files have no usable price.")
    if not valid_files:
        raise NoPricesError("\n".join([*messages, "Nothing was imported."]))
    for message in messages:
        log.warning("%s", message)


def _describe_rejected_file(file: str, offers: pd.DataFrame, columns: pd.DataFrame) -> str:
    """Return a message with the most frequent reasons among the rows of `file`, and its unused price columns."""
    rows = offers[offers["file"].eq(file)]
    columns = columns[columns["file"].eq(file)]
    if len(rows):
        lines = [f"{file} has no usable price for a game in the workspace."]
    else:
        lines = [f"{file} has no columns of prices that Salad understands. Say which they are with --column."]
    examples = rows.drop_duplicates("reason").set_index("reason")
    for reason, count in rows["reason"].value_counts().head(_MAX_LISTED_REASONS).items():
        lines.append(f"  {count} like row {examples['row'][reason]} ({examples['game'][reason]}): {reason}")
    lines += [f"  {message}" for message in _describe_unused_prices(columns)]
    if len(rows) and len(columns):
        lines.append(
            "  If a column has the wrong role, use --column 'HEADER=MEANING' or --column 'HEADER=ignore'."
        )
    return "\n".join(lines)


def _describe_unused_prices(columns: pd.DataFrame) -> list[str]:
    unused = columns[columns["status"].eq("unused prices")]
    return [
        f"Not used: {', '.join(f"'{name}'" for name in names.unique())} ({meaning})."
        for meaning, names in unused.groupby("meaning", sort=False)["column"]
    ]


def _describe_swapped_rows(offers: pd.DataFrame) -> list[str]:
    swapped = offers[offers["is_swapped"]].drop_duplicates(["file", "row"])
    return [
        f"{file}, row {rows.iloc[0]}{f' (and {len(rows) - 1} more)' if len(rows) > 1 else ''} has home and away "
        "swapped relative to the league. Each price stays with its team."
        for file, rows in swapped.groupby("file")["row"]
    ]


def _summarize_outcomes(offers: pd.DataFrame) -> pd.DataFrame:
    """Count each `outcome` by file, book, timing and market."""
    is_upcoming = offers["start_utc"] > calendar.now()
    timing = offers["timing"].mask(is_upcoming & offers["timing"].eq("close"), "pregame")
    offers = offers.assign(
        source=offers["book"],
        timing=timing.mask(offers["quoted_utc"].notna(), "quote"),
        outcome=offers["outcome"].fillna("left_out"),
    )
    counts = offers.groupby(_SUMMARY_KEY, sort=False)["outcome"].value_counts()
    summary = counts.unstack(fill_value=0).reindex(columns=_OUTCOMES, fill_value=0)
    return summary.rename_axis(columns=None).reset_index()


def list_odds(home: Home = None) -> pd.DataFrame:
    """List the imports and feeds that have prices in the workspace, the newest last.

    Parameters
    ----------
    home : path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        The columns ``import``, ``stored_utc``, and the counts ``prices``, ``games`` and ``books``.

    Examples
    --------
    >>> list(salad.list_odds().columns)
    ['import', 'stored_utc', 'prices', 'games', 'books']
    """
    return _list_imports(Store(Workspace.from_home(home)).load()).drop(columns=ORIGIN)


def _list_imports(tables: Tables) -> pd.DataFrame:
    # Each chunk is reduced to a row for each game, book and origin, which bounds memory.
    columns = list(dict.fromkeys([*OFFER, *ORIGIN, "seen_utc"]))
    frames = tables.iterate_frames("book_prices", columns)
    parts = [
        prices.drop_duplicates([*OFFER, *ORIGIN])
        .groupby([*ORIGIN, "game_id", "book"], dropna=False, as_index=False)
        .agg(seen_utc=("seen_utc", "max"), offer_count=("market", "size"))
        for prices in chain([tables.read_game_rows("book_prices", [])], frames)
    ]
    imports = (
        pd.concat(parts)
        .groupby(ORIGIN, dropna=False, as_index=False)
        .agg(
            stored_utc=("seen_utc", "max"),
            prices=("offer_count", "sum"),
            games=("game_id", "nunique"),
            books=("book", "nunique"),
        )
    )
    imports = imports.astype(dict.fromkeys(ORIGIN, "str"))
    imports.insert(0, "import", format_origins(imports).fillna(_UNKNOWN_ORIGIN))
    return imports.sort_values("stored_utc", na_position="first", ignore_index=True)


def remove_odds(name: str, home: Home = None) -> pd.DataFrame:
    """Remove the prices of one import.

    Prices that another import also supplied remain, and those that this one replaced are restored.

    Parameters
    ----------
    name : str
        The import's name in `list_odds`, its hash, or its file name.
    home : path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        The removed import's row of `list_odds`.

    Examples
    --------
    >>> games = salad.load_tables().games.head(2)[["date", "home", "away"]]
    >>> games.assign(home_odds=-130, away_odds=110, book="mistake").to_csv("wrong.csv", index=False)
    >>> result = salad.import_odds("wrong.csv")
    >>> salad.remove_odds("wrong.csv")["games"].tolist()
    [2]
    """
    store = Store(Workspace.from_home(home))
    imports = _list_imports(store.load())
    is_named = imports["import"].eq(name) | imports["origin_mark"].eq(name.lstrip("#"))
    matches = imports[is_named | imports["origin"].eq(Path(name).name)]
    if len(matches) != 1:
        problem = f"could be {', '.join(matches['import'][-5:])}" if len(matches) else "is not an import"
        raise InputError(f"'{name}' {problem}. `salad odds list` shows them.")
    origin, origin_mark = matches[ORIGIN].iloc[0]
    store.update(lambda stored: remove_prices(stored, origin, origin_mark))
    return matches.drop(columns=ORIGIN).reset_index(drop=True)
