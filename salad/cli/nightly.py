"""The commands for one day's games: `salad train`, `forecast`, `markets` and `players`."""

import json
import re
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer
from typer import Option

import salad
from salad.cli.options import (
    ConfigOption,
    DateOption,
    Format,
    FormatOption,
    GoalieOption,
    HomeOption,
    InOption,
    JobsOption,
    LineupFileOption,
    MinutesOption,
    OfflineOption,
    OutOption,
    SchedulerOption,
    SetOption,
    WhatIfOption,
)
from salad.cli.output import print_frame, print_note
from salad.utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_PROBABILITY_COLUMNS = ("p", "p_push", "p_bet", "p_home", "market_p", "market_p_home", "p_over", "p_under")
_AMERICAN_PRICE_COLUMNS = ("fair_american", "worst_price", "best_price", "over_american", "under_american")
PRICE_STYLES = {
    **dict.fromkeys(_PROBABILITY_COLUMNS, ".3f"),
    **dict.fromkeys(_AMERICAN_PRICE_COLUMNS, "+.0f"),
    **dict.fromkeys(("stake", "staked"), ".1%"),
    "edge": "+.1%",
    "line": "g",
    "amount": ",.0f",
}
BankrollOption = Annotated[float | None, Option(help="Your bankroll, to get stakes as amounts.")]
BookOption = Annotated[
    list[str] | None,
    Option("--book", help="A book that you can bet at. Repeatable. Default: see `salad settings`."),
]
TeamOption = Annotated[str | None, Option(help="Show only this team's game.")]

app = typer.Typer()

_MARKET_TABLE_COLUMNS = [
    "away",
    "home",
    "bet",
    "p",
    "p_push",
    "fair_american",
    "worst_price",
    "best_price",
    "book",
    "edge",
    "stake",
    "no_stake",
]

_DATA_ONLY_PLAYER_COLUMNS = [
    *("game_id", "player_id", "is_home", "games", "statistic"),
    *("p_assist", "p_point", "p_shots_over_2_5"),
]
_PLAYER_COLUMN_LABELS = {"over_worst_price": "over_from", "under_worst_price": "under_from"}
_PLAYER_STYLES = {"minutes": ".1f", "chance": ".0%", "over_from": "+.0f", "under_from": "+.0f"}
_LINE_PATTERN = re.compile(r"(?P<statistic>[a-z]+)\s*[=: ]\s*(?P<line>\d{1,3}(?:\.\d+)?)")


def append_stake_overrides(
    overrides: list[str] | None, bankroll: float | None, books: list[str] | None
) -> list[str]:
    """Return the `--set` `overrides`, followed by the config overrides for `bankroll` and `books`."""
    options = {"bankroll": bankroll, "books": books}
    stake_overrides = [
        f"stakes.{key}={json.dumps(value)}" for key, value in options.items() if value is not None
    ]
    return [*(overrides or ()), *stake_overrides]


class DevigMethod(StrEnum):
    """The methods for removing a book's margin from its prices."""

    odds_ratio = "odds-ratio"
    proportional = "proportional"
    power = "power"
    shin = "shin"


@app.command()
def train(
    config: ConfigOption = None,
    date: DateOption = None,
    overrides: SetOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Fit and store the model that forecasts use."""
    print_frame(salad.train(config, date, overrides, home, jobs, scheduler), format)


@app.command()
def forecast(
    date: DateOption = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    offline: OfflineOption = False,
    goalie: GoalieOption = None,
    skater_in: InOption = None,
    out: OutOption = None,
    minutes: MinutesOption = None,
    lineup_file: LineupFileOption = None,
    what_if: WhatIfOption = False,
    bankroll: BankrollOption = None,
    books: BookOption = None,
    details: Annotated[
        bool, Option("--details", help="Also print fair prices, attributions and lineups.")
    ] = False,
    timezone: Annotated[str | None, Option(help="For start times. Default: see `salad settings`.")] = None,
    devig: Annotated[
        DevigMethod, Option(help="The method for removing the margin from prices.")
    ] = DevigMethod.odds_ratio,
    home: HomeOption = None,
    format: FormatOption = Format.table,
    jobs: JobsOption = None,
) -> None:
    """Sync, train if needed, and print the day's slate."""
    from salad.cli.slate_output import show_slate
    from salad.config.settings import load_settings, validate_timezone

    timezone = timezone or load_settings(home).timezone
    zone = ZoneInfo(validate_timezone(timezone)) if timezone else None
    slate = salad.forecast_games(
        date,
        config,
        append_stake_overrides(overrides, bankroll, books),
        offline,
        goalies=goalie or (),
        skaters_in=skater_in or (),
        out=out or (),
        minutes=minutes or (),
        lineup_file=lineup_file,
        devig=devig.value,
        home=home,
        jobs=jobs,
        what_if=what_if,
    )
    show_slate(slate, format, zone, details)


@app.command()
def markets(
    date: DateOption = None,
    team: TeamOption = None,
    lines: Annotated[
        list[float] | None, Option("--line", help="Also price this total or handicap. Repeatable.")
    ] = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    offline: OfflineOption = False,
    goalie: GoalieOption = None,
    skater_in: InOption = None,
    out: OutOption = None,
    minutes: MinutesOption = None,
    lineup_file: LineupFileOption = None,
    what_if: WhatIfOption = False,
    bankroll: BankrollOption = None,
    books: BookOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Price the moneyline, three-way, puck lines, totals and team totals."""
    from salad.forecast.lineup_overrides import collect_lineup_overrides
    from salad.hockey.teams import filter_games_by_team

    lineup_overrides = collect_lineup_overrides(goalie, skater_in, out, lineup_file, minutes)
    overrides = append_stake_overrides(overrides, bankroll, books)
    rows = salad.price_markets(date, config, overrides, offline, lineup_overrides, lines or (), what_if, home)
    selected_rows = filter_games_by_team(team, rows)
    if hidden_stake_count := (rows["stake"].drop(selected_rows.index) > 0).sum():
        print_note(f"Stakes on other games: {hidden_stake_count}. Omit --team to see them.")
    if not format.is_data:
        selected_rows = _build_market_table(selected_rows)
    print_frame(selected_rows, format, PRICE_STYLES)


def _build_market_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `_MARKET_TABLE_COLUMNS` of `rows`, without the player lines that have no stake."""
    has_stake = (rows["stake"] > 0) | (rows["staked"] > 0)
    is_shown = rows["player_id"].isna() | has_stake | rows["price_check"].ne("")
    if not is_shown.all():
        print_note("Players' lines without a stake are in `salad players`, and in --format csv.")
    rows = rows[is_shown]
    columns = list(_MARKET_TABLE_COLUMNS)
    if rows["staked"].any():
        columns.insert(columns.index("no_stake"), "staked")
    if rows["amount"].gt(0).any():
        columns.insert(columns.index("stake") + 1, "amount")
    columns += [column for column in ("goalie_risk", "price_check") if rows[column].ne("").any()]
    return rows[columns].replace({"no price": ""})


@app.command()
def players(
    date: DateOption = None,
    team: TeamOption = None,
    line: Annotated[
        str | None, Option(help="Price one line for everyone: shots=3.5, saves=27.5, points=1.")
    ] = None,
    markets: Annotated[
        list[str] | None, Option("--market", help="Only lines in this market, such as shots. Repeatable.")
    ] = None,
    prices: Annotated[
        bool, Option("--prices", help="Buy the prices from The Odds API, at a credit a market and game.")
    ] = False,
    config: ConfigOption = None,
    overrides: SetOption = None,
    offline: OfflineOption = False,
    goalie: GoalieOption = None,
    skater_in: InOption = None,
    out: OutOption = None,
    minutes: MinutesOption = None,
    lineup_file: LineupFileOption = None,
    what_if: WhatIfOption = False,
    bankroll: BankrollOption = None,
    books: BookOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Project each player's counts if he plays, and show his best line and its worst acceptable prices."""
    from salad.forecast.lineup_overrides import collect_lineup_overrides

    line_value = None
    if line:
        statistic, line_value = _parse_line(line)
        markets = [*(markets or ()), statistic]
    rows = salad.project_players(
        date,
        config,
        append_stake_overrides(overrides, bankroll, books),
        offline,
        collect_lineup_overrides(goalie, skater_in, out, lineup_file, minutes),
        home,
        markets=markets or (),
        line=line_value,
        team=team,
        fetch_prices=prices,
        what_if=what_if,
    )
    if format.is_data or rows.empty:
        print_frame(rows, format)
        return
    table = _build_player_table(rows)
    default_styles = dict.fromkeys(table.select_dtypes("floating"), ".2f")
    print_frame(table, format, default_styles | PRICE_STYLES | _PLAYER_STYLES)
    print_note("over_from and under_from are the worst acceptable prices. --format csv has every column.")


def _build_player_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` for terminal display, without `_DATA_ONLY_PLAYER_COLUMNS` or columns that are entirely empty."""
    table = rows.drop(columns=_DATA_ONLY_PLAYER_COLUMNS, errors="ignore").rename(
        columns=_PLAYER_COLUMN_LABELS
    )
    table["market"] = table["market"].str.removeprefix("player_")
    for column in ("no_stake", "price_check"):
        table[column] = table[column].mask(table[column].isin(["", "no price"]))
    for column in ("stake", "amount", "staked"):
        table[column] = table[column].where(table[column] > 0)
    return table.dropna(axis="columns", how="all")


def _parse_line(text: str) -> tuple[str, float]:
    """Parse `text` such as `shots=3.5` into the statistic and the line."""
    match = _LINE_PATTERN.fullmatch(text.strip().lower())
    if not match:
        raise InputError(f"Invalid --line '{text}': expected STATISTIC=LINE, as in shots=3.5.")
    return match["statistic"], float(match["line"])
