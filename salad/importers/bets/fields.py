"""Combines the columns of a bet sheet into each row's text, game hint, amounts and result."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

import pandas as pd

from salad.hockey.calendar import LEAGUE_ZONE
from salad.importers.bets.bet import BetParseError, Result, convert_price_to_decimal, parse_status
from salad.importers.bets.parser import BetText, GameHint
from salad.importers.bets.schema import PRICE_ROLES, TEXT_ROLES
from salad.tabular.columns import Table
from salad.tabular.datetimes import parse_time
from salad.tabular.loader import MAX_QUOTED_LENGTH
from salad.tabular.matching import Game
from salad.tabular.numbers import CURRENCY_PATTERN, UNITS_PATTERN, convert_profit, parse_amounts

_FULL_GAME_PERIODS = ("0", "all")
_EARLIEST_START = time(7)  # an earlier start is in UTC or in a European time zone
_PAYOUT_TOLERANCE = 0.02  # relative
_ESCAPED_FORMULA = r"^'([=+@-])"  # Salad's CSV files escape text that a spreadsheet would evaluate


class Amounts(NamedTuple):
    """One row's amounts, with None for each that is missing."""

    stake: float | None
    profit: float | None
    payout: float | None
    """The total return, including the stake."""
    potential: float | None
    """What a win would pay, with or without the stake."""
    invalid_profit: str
    """The text of a profit that is not a number."""


def list_cells(table: Table, *roles: str) -> list[tuple[str, ...]]:
    """Return each row's non-missing cells in the columns that have `roles`."""
    columns = [
        column.cells.str.replace(_ESCAPED_FORMULA, r"\1", regex=True).tolist()
        for column in table.get_columns(*roles)
    ]
    return [tuple(filter(None, cells)) for cells in zip([""] * len(table.index), *columns, strict=True)]


def read_texts(table: Table, has_line_column: bool) -> list[BetText]:
    """Return the text of each row's bet. Without `has_line_column`, the `line` role holds prices and is skipped."""
    player_ids = table.get_text("player_id").str.removesuffix(".0")
    player_ids = player_ids.where(player_ids.str.fullmatch("[0-9]{7}"), "")  # other sites have their own ids
    periods = table.get_text("period")
    periods = periods.mask(periods.str.lower().isin(_FULL_GAME_PERIODS), "")
    periods = periods.mask(periods.str.fullmatch("[0-9.]+"), "period " + periods)
    home = table.get_text("home")
    away = table.get_text("away")
    matchups = (away + " @ " + home).where(home.ne(""), away)
    home_lines = table.parse("home_team_line")
    backed_lines = home_lines.mask(table.get_text("side").eq("away"), -home_lines)

    rows = zip(
        list_cells(table, *TEXT_ROLES),
        player_ids.tolist(),
        periods.tolist(),
        list_cells(table, "game"),
        matchups.tolist(),
        list_cells(table, "line") if has_line_column else list_cells(table),
        ["" if math.isnan(line) else f"{line:g}" for line in backed_lines.tolist()],
        strict=True,
    )
    return [
        BetText(
            words=(*words, *filter(None, (player_id, period))),
            game=(*games, matchup) if matchup else games,
            line=tuple(line for line in (*lines, backed_line) if line.strip("0.")),  # 0 means no line
        )
        for words, player_id, period, games, matchup, lines, backed_line in rows
    ]


class RowTimes:
    """The `date`, `start` and `placed` values of each row. Each is a date, a naive or aware datetime, or None."""

    def __init__(self, table: Table) -> None:
        self._zone = table.options.zone or table.options.default_zone
        start_texts = table.get_text("start").tolist()
        times_by_text = {text: parse_time(text) for text in set(start_texts)}
        start_times = map(times_by_text.get, start_texts)
        self._dates = list(map(self._localize, table.parse("date"), start_times, strict=True))
        self._starts = list(map(self._localize, table.parse("start")))
        self._placements = list(map(self._localize, table.parse("placed")))
        self._game_ids = table.get_text("game_id").str.removesuffix(".0").tolist()

    @property
    def is_all_utc_midnight(self) -> bool:
        """Whether every game time is 00:00 UTC, which is a common start but also how programs write a date."""
        values = [value for value in (*self._dates, *self._starts) if value]
        return bool(values) and all(
            isinstance(value, datetime) and value.time() == time() and value.utcoffset() == timedelta()
            for value in values
        )

    @property
    def placement_times(self) -> list[datetime | None]:
        """Each row's `placed` value, or None unless it has a time of day."""
        return [value if isinstance(value, datetime) else None for value in self._placements]

    def build_hints(self, games: Mapping[int, Game], ignore_times: bool = False) -> list[GameHint | None]:
        """Return each row's `GameHint`, or None for a row without a date or a known game id."""
        hints = []
        rows = zip(self._game_ids, self._starts, self._dates, self._placements, strict=True)
        for game_id, start, day, placed in rows:
            # The date column is more reliable than a start in an unknown time zone.
            game_time = start if _is_aware(start) else day or start
            if ignore_times and isinstance(game_time, datetime):
                game_time = game_time.date()
            game = games.get(int(game_id)) if re.fullmatch("[0-9]{10}", game_id) else None
            hints.append(_build_hint(game, game_time, placed))
        return hints

    def _localize(self, value: datetime | None, time_of_day: time | None = None) -> date | None:
        """Apply `time_of_day` and the sheet's time zone to `value`. A naive midnight becomes a date."""
        if value and time_of_day and not value.tzinfo and value.time() == time():
            value = datetime.combine(value.date(), time_of_day)
        if value is None or value.tzinfo:
            return value
        return value.date() if value.time() == time() else value.replace(tzinfo=self._zone)


def _is_aware(value: date | None) -> bool:
    return isinstance(value, datetime) and value.tzinfo is not None


def _build_hint(game: Game | None, game_time: date | None, placed: date | None) -> GameHint | None:
    placed_at = placed if isinstance(placed, datetime) and placed.tzinfo else None
    if game:
        return GameHint(game.date, game.game_id, placed_at)
    value = game_time or placed
    if value is None:
        return None
    hint = GameHint(value, placed=placed_at, is_placement_date=game_time is None)
    if not isinstance(value, datetime):
        return hint
    if value.tzinfo:
        return hint._replace(day=value.astimezone(LEAGUE_ZONE).date())
    return hint._replace(day=value.date(), may_be_previous_day=value.time() < _EARLIEST_START)


def read_amounts(table: Table) -> list[Amounts]:
    """Return each row's amounts: in money if the sheet has stakes in money, and otherwise in units."""
    stakes = table.get_text("stake")
    profits = table.get_text("profit")
    uses_units_column = not stakes.str.contains("[1-9]").any() and table.get_column("units") is not None
    if uses_units_column:
        stakes = table.get_text("units")
        profits = table.get_text("unit_profit" if table.get_column("unit_profit") else "profit")

    # Amounts that are marked as units and as money cannot be added, so those that differ from the stakes are dropped.
    has_unit_stakes = stakes.str.contains(UNITS_PATTERN).any() or not table.get_column("stake")
    is_in_units = has_unit_stakes and not stakes.str.contains(CURRENCY_PATTERN).any()
    other_unit = CURRENCY_PATTERN if is_in_units else UNITS_PATTERN
    texts = [
        cells.mask(cells.str.contains(other_unit), "")
        for cells in (stakes, profits, table.get_text("payout"), table.get_text("potential"))
    ]

    context = pd.concat([*texts, table.get_text(*PRICE_ROLES)], axis="columns", ignore_index=True)
    amounts = [parse_amounts(cells, context).mask(cells.str.contains("%")) for cells in texts]
    is_blank = texts[1].str.replace(CURRENCY_PATTERN, "", regex=True).str.strip(" -").eq("")
    invalid_profits = texts[1].where(amounts[1].isna() & ~is_blank, "")
    by_column = [[None if math.isnan(amount) else amount for amount in column.tolist()] for column in amounts]
    return list(map(Amounts, *by_column, invalid_profits.tolist(), strict=True))


def read_boosts(table: Table) -> list[float]:
    """Return each row's profit boost as a fraction, or 0 if it has none or has a boosted price."""
    boosts = table.parse("boost").fillna(0)
    is_percentage = (boosts > 1) & ~table.get_text("boost").str.contains("%")
    return boosts.mask(is_percentage, boosts / 100).where(table.get_text("boosted_price").eq(""), 0).tolist()


def apply_boost(price: float, boost: float, stake: float, amounts: Amounts) -> float:
    """Return the American `price` with its winnings raised by `boost`, unless `amounts` shows that it includes that."""
    winnings = convert_price_to_decimal(price) - 1
    stated = [amount / stake for amount in (amounts.potential, amounts.profit, amounts.payout) if amount]

    def is_stated(multiple: float) -> bool:
        return any(math.isclose(each, multiple, rel_tol=_PAYOUT_TOLERANCE) for each in stated)

    boosted = winnings * (1 + boost)
    is_included = (is_stated(winnings) or is_stated(winnings + 1)) and not is_stated(boosted)
    return price if is_included else round(convert_profit(boosted), 6)


def resolve_result(cells: Sequence[str], has_result_column: bool, profit: float | None) -> Result | None:
    """Return the result in a row's result `cells`, or None if the bet is open. Raise `BetParseError` if invalid.

    If the status is only `settled`, or there is no result column, the sign of `profit` gives the result.
    """
    statuses = set(map(parse_status, cells))
    if None in statuses:
        invalid = next(cell for cell in cells if parse_status(cell) is None)
        raise BetParseError(f"its result {invalid[:MAX_QUOTED_LENGTH]!r} is not one that Salad knows")
    results = {status for status in statuses if status and status != "open" and status != "settled"}
    for overriding in ("cashed out", "void"):
        if overriding in results:
            return overriding
    if len(results) > 1:
        raise BetParseError("it has two different results")
    if results:
        return results.pop()
    if profit and (statuses == {"settled"} or not has_result_column):
        return "won" if profit > 0 else "lost"
    return None


def resolve_profit(
    result: Result | None, stake: float, price: float | None, amounts: Amounts
) -> float | None:
    """Return the realised profit that `amounts` gives for `result`, or None. A potential profit is ignored."""
    if result is None:
        return None
    if amounts.profit is not None:
        is_potential = amounts.profit > 0 and result in ("lost", "half lost", "push", "void")
        return None if is_potential else amounts.profit
    if amounts.payout is None or price is None:
        return None
    # A payout column may hold the winnings alone, or the potential payout regardless of the result.
    decimal = convert_price_to_decimal(price)
    is_winnings = math.isclose(amounts.payout, stake * (decimal - 1), rel_tol=_PAYOUT_TOLERANCE)
    is_full_payout = math.isclose(amounts.payout, stake * decimal, rel_tol=_PAYOUT_TOLERANCE)
    is_paid_win = result == "won" and amounts.payout > stake and not is_winnings
    if is_paid_win or (result == "cashed out" and not is_full_payout):
        return round(amounts.payout - stake, 6)
    return None
