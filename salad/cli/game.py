"""The `salad game` command, which prints one finished or live game."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import salad
from salad.cli.options import ConfigOption, Format, FormatOption, HomeOption
from salad.cli.output import Styles, print_frame, print_heading, print_note
from salad.utils.errors import InputError
from salad.utils.text import format_probability

if TYPE_CHECKING:
    from salad.forecast.game_summary import GameSummary

STYLES: Styles = {
    **dict.fromkeys(("goals", "assists", "shots", "saves", "shots_against"), ".0f"),
    **dict.fromkeys(("xg", "xg_against"), ".2f"),
    "p_home": format_probability,
    "minutes": ".1f",
}
app = typer.Typer()


@app.command()
def game(
    id_or_team: Annotated[str, Argument(help="The league's id, as in 2023020001, or a team, as in TOR.")],
    day: Annotated[str | None, Argument(help="The team's date. Default: its latest game to start.")] = None,
    date: Annotated[str | None, Option("--date", help="The team's date, given as an option.")] = None,
    live: Annotated[bool, Option("--live", help="Read a game in progress from the league's feed.")] = False,
    config: ConfigOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Show a finished or live game's goals, expected goals, shots and win probability by play."""
    if day and date:
        raise InputError(f"The date is given twice: '{day}' as an argument and '{date}' with --date.")
    summary = salad.game_story(id_or_team, live, config, home, day=day or date)
    if summary.data_limitations:
        print_note(summary.data_limitations)
    if format.is_data:
        print_frame(summary.plays, format)
        return
    _print_summary(summary)
    if len(summary.goals):
        print_heading("Goals")
        goals = summary.goals.rename(columns={"name": "scorer"})
        columns = [
            "period",
            "time",
            "team",
            "scorer",
            "assisted_by",
            "away_score",
            "home_score",
            "xg",
            "p_home",
        ]
        print_frame(goals[columns], format, STYLES)
    if len(summary.skaters):
        print_heading("Skaters")
        skaters = summary.skaters.assign(minutes=summary.skaters["toi_seconds"] / 60)
        print_frame(skaters[["team", "name", "minutes", "goals", "assists", "shots", "xg"]], format, STYLES)
        print_heading("Goalies")
        print_frame(summary.goalies[["team", "name", "shots_against", "saves", "xg_against"]], format, STYLES)


def _print_summary(summary: GameSummary) -> None:
    """Print the score, state, pre-game forecast, current win probability and expected goals of `summary`."""
    from salad.forecast.game_preview import describe_playoff_round
    from salad.forecast.game_summary import describe_game_state

    game = summary.game
    score = f"{game['away']} {game['away_score']} at {game['home']} {game['home_score']}"
    sentences = [f"{score}, {game['date']:%Y-%m-%d}", describe_playoff_round(game), describe_game_state(game)]
    print(". ".join(filter(None, sentences)) + ".")
    print(f"Before the game {game['home']} had {game['p_home']:.1%} ({game['forecast']}).")
    if summary.plays.empty:
        return
    last_play = summary.plays.iloc[-1]
    if not game["final"]:
        print(f"Now it has {format_probability(last_play['p_home'])}.")
    if summary.has_xg:
        away_xg = f"{game['away']} {last_play['away_xg']:.2f}"
        print(f"Expected goals: {away_xg}, {game['home']} {last_play['home_xg']:.2f}.")
