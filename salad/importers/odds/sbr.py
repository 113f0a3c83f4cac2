"""Reads season sheets of Sportsbook Reviews Online, which have two rows for each game and dates without a year."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from salad.importers.odds.qualifiers import add_qualifiers, add_unlabelled_players
from salad.importers.odds.reader import describe_columns
from salad.importers.odds.schema import NoPricesError, OddsImportContext, SheetOffers
from salad.tabular.columns import Role, Schema, Table
from salad.tabular.matching import reject_rows
from salad.tabular.numbers import parse_lines, split_line_and_price

_REQUIRED_ROLES = {
    "date": "month and day of the game",
    "vh": "visitors or home team",
    "team": "team",
    "open": "open moneyline: price",
    "close": "close moneyline: price",
}
_LINE_ROLES = {
    "puck_line": ("puck_line", "close"),
    "open_ou": ("total", "open"),
    "close_ou": ("total", "close"),
}
"""The market and timing of each line column. Its price is in the same cell, or in the next, without a header."""
SBR_SCHEMA = Schema(
    [*map(Role, (*_REQUIRED_ROLES, *_LINE_ROLES)), Role("market"), Role("period"), Role("timing")],
    {role: [role] for role in _REQUIRED_ROLES},
)
_MIN_GAMES_TO_INFER_SEASON = 5  # about 1% of rows match any other season by chance
_ROW_PAIRS = {("V", "H"), ("N", "N")}
_YEAR = re.compile(r"(?<!\d)(20\d\d)(?!\d)")


def read_sbr_offers(table: Table, context: OddsImportContext) -> SheetOffers:
    """Return the offers in a table of `SBR_SCHEMA`."""
    cells = _read_cells(table)
    cells["reason"] = _check_unknown_columns(table, context)
    away_indexes, home_indexes = np.array(list(_pair_rows(cells))).T
    away = cells.iloc[away_indexes]
    home = cells.iloc[home_indexes].set_axis(away.index)

    games = pd.DataFrame({"date": away["date"], "home": home["team"], "away": away["team"]})
    games["reason"] = away["reason"].mask(away["reason"].eq(""), home["reason"])
    reject_rows(games, away_indexes == home_indexes, "not one of a V row and an H row with the same date")
    games["day"] = _infer_dates(games, context, Path(table.path))
    reject_rows(games, games["day"].isna(), "the date is not a month and day")
    games["book"] = context.source or "sbr"

    offers = [
        games.assign(timing=timing, first=home[timing], second=away[timing]) for timing in ("open", "close")
    ]
    for role, (market, timing) in _LINE_ROLES.items():
        if table.get_column(role):
            first, second = (away, home) if market == "total" else (home, away)  # the away row has the over
            lines = parse_lines(first[role])
            other_lines = parse_lines(second[role]) * (1 if market == "total" else -1)
            prices = {"first": first[f"{role}_price"], "second": second[f"{role}_price"]}
            offers.append(games.assign(market=market, timing=timing, line=lines, **prices))
            reject_rows(offers[-1], (lines - other_lines).abs() > 0, "the two rows give different lines")

    descriptions = dict(_REQUIRED_ROLES)
    for role, (market, timing) in _LINE_ROLES.items():
        descriptions |= {role: f"{timing} {market}: line", f"{role}_price": f"{timing} {market}: price"}
    for column in table.columns:
        column.role = descriptions.get(column.role, column.role)
    return SheetOffers(pd.concat(offers), describe_columns(table, context))


def _read_cells(table: Table) -> pd.DataFrame:
    """Return the text of each role, with each line's price in a column of its own."""
    for previous, column in pairwise(table.columns):
        if previous.role in _LINE_ROLES and re.fullmatch("|Unnamed.*", column.label):
            column.role = f"{previous.role}_price"
    cells = pd.DataFrame({role: table.get_text(role) for role in _REQUIRED_ROLES})
    for role in _LINE_ROLES:
        texts = table.get_text(role)
        parts = pd.DataFrame(list(map(split_line_and_price, texts)), texts.index, ["line", "price"])
        is_combined = parts["line"].ne("")
        cells[role] = texts.mask(is_combined, parts["line"])
        cells[f"{role}_price"] = table.get_text(f"{role}_price").mask(is_combined, parts["price"])
    return cells


def _check_unknown_columns(table: Table, context: OddsImportContext) -> pd.Series:
    """Return why another column disqualifies each row, or ""."""
    rows = pd.DataFrame("", table.index, ["player", "team", "reason"], dtype="str")
    add_unlabelled_players(rows, table, context)
    add_qualifiers(rows, table, context)
    is_qualified = rows[["player", "market", "timing"]].ne("").any(axis=1) | rows["needs_player"]
    problem = "another column names a market, a timing or a player, which this layout never has"
    reject_rows(rows, is_qualified | rows["is_full_time"], problem)
    return rows["reason"]


def _pair_rows(cells: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """Yield the indexes of each game's two rows. An unpaired row is yielded as both."""
    sides = cells["vh"].str.upper().tolist()
    dates = cells["date"].tolist()
    index = 0
    while index < len(cells):
        is_paired = tuple(sides[index : index + 2]) in _ROW_PAIRS and dates[index] == dates[index + 1]
        yield index, index + is_paired
        index += 1 + is_paired


def _infer_dates(games: pd.DataFrame, context: OddsImportContext, path: Path) -> pd.Series:
    """Return the dates of `games`, which are written as MMDD, in the stored season that they match best."""
    matcher = context.players.games
    month_days = games["date"].str.extract(r"^([0-9]{3,4})(?:\.0)?$")[0].str.zfill(4)
    games = matcher.add_pairs(games)
    year_in_name = _YEAR.search(path.name)
    named_season = context.season or (int(year_in_name[1]) if year_in_name else None)

    dates_by_season = {}
    match_counts = {}
    for season, league in matcher.add_pairs(matcher.calendar).groupby("season"):
        if context.season not in (None, season):
            continue
        earliest = league["date"].min() - pd.Timedelta(days=1)
        years = earliest.year + month_days.lt(earliest.strftime("%m%d"))
        dates = pd.to_datetime(years.astype("str") + month_days, format="%Y%m%d", errors="coerce").dt.as_unit(
            "us"
        )
        match_count = len(games.assign(date=dates).merge(league, on=["pair", "date"]))
        comparable_count = (
            dates.between(league["date"].min(), league["date"].max()) & games["pair"].notna()
        ).sum()
        if match_count >= max(
            1 if season == named_season else _MIN_GAMES_TO_INFER_SEASON, comparable_count / 2
        ):
            dates_by_season[season] = dates
            match_counts[season] = match_count

    best = [season for season, count in match_counts.items() if count == max(match_counts.values())]
    if named_season in best or len(best) == 1:
        return dates_by_season[named_season if named_season in best else best[0]]
    raise NoPricesError(
        f"{path} has no years, and its games do not fit exactly one season in the workspace. "
        "Sync or import that season's games first, or name the season of a short sheet with --season."
    )
