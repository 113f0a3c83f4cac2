"""The commands `salad ratings` and `salad simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import salad
from salad.cli.options import ConfigOption, DateOption, Format, FormatOption, HomeOption
from salad.cli.output import print_frame, print_heading
from salad.utils.text import format_probability

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
SKATER_COLUMNS = ["name", "team", "position", "games", "war", "offence", "defence", "penalties", "aging"]
DEFAULT_PLAYER_ROWS = 20
MIN_SERIES_PROBABILITY = 0.1

SeasonInOption = Annotated[
    list[str] | None, Option("--in", help="A player who is back or has moved: 'NAME' or 'NAME for TOR'.")
]
SeasonOutOption = Annotated[
    list[str] | None,
    Option("--out", help="A player who is out: 'NAME' for the season, or 'NAME until 2027-01-20'."),
]
SeasonLineupFileOption = Annotated[
    Path | None, Option("--lineup-file", help="A file of lineup overrides, as for `salad forecast`.")
]
TeamFilterOption = Annotated[str | None, Option(help="Show only this team.")]


class RatingsTable(StrEnum):
    """The tables that `salad ratings` can print."""

    teams = "teams"
    skaters = "skaters"
    goalies = "goalies"


class OddsTable(StrEnum):
    """The tables that `salad simulate` can print."""

    teams = "teams"
    series = "series"
    points = "points"


@app.command()
def ratings(
    kind: Annotated[RatingsTable | None, typer.Argument(help="Default: the top of all three.")] = None,
    date: DateOption = None,
    team: TeamFilterOption = None,
    player_in: SeasonInOption = None,
    out: SeasonOutOption = None,
    lineup_file: SeasonLineupFileOption = None,
    top: Annotated[
        int | None, Option(min=1, help="Rows of each list. Default: 20 players in a table, else all.")
    ] = None,
    config: ConfigOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Rate teams, skaters and goalies as of a date."""
    from salad.forecast.lineup_overrides import collect_lineup_overrides

    league_ratings = salad.open_ratings(
        date, config, home, collect_lineup_overrides(skaters_in=player_in, out=out, file=lineup_file)
    )
    team_code = league_ratings.get_team_code(team) if team else None
    if format.is_data:
        table = _filter_team(getattr(league_ratings, kind or RatingsTable.teams), team_code)
        print_frame(table.iloc[:top], format)
        return
    for table_name in [kind] if kind else RatingsTable:
        table = _filter_team(getattr(league_ratings, table_name), team_code).drop(
            columns="player_id", errors="ignore"
        )
        if table_name is RatingsTable.skaters:
            table = table[SKATER_COLUMNS]
        default_row_count = None if table_name is RatingsTable.teams or team_code else DEFAULT_PLAYER_ROWS
        styles = dict.fromkeys(table.select_dtypes("floating"), "z.2f") | {"elo": ".0f", "save_pct": ".3f"}
        print_heading(f"{table_name.title()} after the games of {league_ratings.last_game_date:%Y-%m-%d}")
        print_frame(table.iloc[: top or default_row_count], format, styles)
    if team_code:
        _show_absences(_filter_team(league_ratings.absences, team_code), format)


@app.command()
def simulate(
    kind: Annotated[
        OddsTable, typer.Argument(help="Each team's odds, each series, or each total of points.")
    ] = OddsTable.teams,
    date: DateOption = None,
    team: TeamFilterOption = None,
    player_in: SeasonInOption = None,
    out: SeasonOutOption = None,
    lineup_file: SeasonLineupFileOption = None,
    points: Annotated[
        int | None, Option(min=0, help="Add each team's chance of at least this many points.")
    ] = None,
    runs: Annotated[int, Option(help="The number of seasons to simulate.")] = 100_000,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same odds.")] = 0,
    config: ConfigOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Simulate the rest of the season: points, divisions, each series and the Cup."""
    from salad.forecast.lineup_overrides import collect_lineup_overrides
    from salad.forecast.season_odds import simulate_from_ratings

    league_ratings = salad.open_ratings(
        date, config, home, collect_lineup_overrides(skaters_in=player_in, out=out, file=lineup_file)
    )
    team_code = league_ratings.get_team_code(team) if team else None
    outlook = simulate_from_ratings(league_ratings, runs, seed)
    odds = _filter_team(getattr(outlook, kind), team_code)
    if points is not None and kind is OddsTable.teams:
        odds[f"p_{points}_points"] = odds["team"].map(outlook.get_probability_at_least(points))
    if kind is OddsTable.series and not format.is_data:
        odds = odds[odds["p_meet"] >= min(MIN_SERIES_PROBABILITY, odds["p_meet"].max())]
    styles = dict.fromkeys(odds.filter(regex="^p($|_)"), format_probability)
    print_frame(odds, format, styles | dict.fromkeys(odds.filter(like="expected_points"), ".1f"))
    if team_code and not format.is_data:
        _show_absences(_filter_team(league_ratings.absences, team_code), format)


def _filter_team(rows: pd.DataFrame, team_code: str | None) -> pd.DataFrame:
    """Return the `rows` whose `team` is `team_code`, or all of them if that is None."""
    return rows[rows["team"] == team_code] if team_code else rows


def _show_absences(absences: pd.DataFrame, format: Format) -> None:
    """Print `absences` under a heading in `format`, unless it is empty."""
    if len(absences):
        print_heading("Expected to miss regular-season games")
        print_frame(absences[["name", "position", "games_out", "basis"]], format, {"games_out": ".0f"})
