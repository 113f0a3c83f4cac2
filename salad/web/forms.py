"""Handlers of the POST forms that save news and bets. Each returns a confirmation message."""

from collections.abc import Callable

import pandas as pd

import salad
from salad.forecast.lineup_overrides import LineupOverride, remove_saved_override, save_lineup_overrides
from salad.forecast.player_news import DayNews
from salad.hockey.calendar import parse_day
from salad.utils.errors import InputError
from salad.web.request import PageRequest

MAX_ID_DIGITS = 10


def confirm_goalie(form: PageRequest) -> str:
    """Save the form's `player` as the starting goalie on `date`."""
    name = _save_override(form, LineupOverride(form.get_parameter("player"), "start"))
    return f"{name} is confirmed."


def save_injury(form: PageRequest) -> str:
    """Save the form's `player` as out from `date` through `until`."""
    until = parse_day(form.get_parameter("until", form.get_parameter("date")))
    name = _save_override(form, LineupOverride(form.get_parameter("player"), "out", until))
    return f"{name} is out through {until:%Y-%m-%d}."


def save_return(form: PageRequest) -> str:
    """Save the form's `player` as back in the lineup on `date`."""
    name = _save_override(form, LineupOverride(form.get_parameter("player"), "in"))
    return f"{name} is back."


def remove_news(form: PageRequest) -> str:
    """Delete the saved news on the form's `player` that applies on `date`."""
    remove_saved_override(
        form.data.workspace, _parse_id(form, "player"), parse_day(form.get_parameter("date"))
    )
    return "Your news is taken back."


def log_bet(form: PageRequest) -> str:
    """Store the form's `bet`, `price`, `stake` and `book` as a bet on `game`."""
    stake = float(pd.to_numeric(form.get_parameter("stake"), errors="coerce"))
    game_id = _parse_id(form, "game")
    added = salad.add_bet(
        form.get_parameter("bet"),
        form.get_parameter("price"),
        stake,
        book=form.get_parameter("book").strip(),
        home=form.data.home,
        game_id=game_id,
    )
    bet = added.iloc[0]
    return f"Bet {bet['id']} is logged: {bet['stake']:g} on {bet['bet']} at {bet['price']:+.0f}."


def remove_bet(form: PageRequest) -> str:
    """Remove the user's bet whose id is the form's `number`."""
    bet_id = _parse_id(form, "number")
    salad.remove_bet(bet_id, home=form.data.home)
    return f"Bet {bet_id} is removed."


def _parse_id(form: PageRequest, name: str) -> int:
    """Return the form field `name` as an integer id. Raise `InputError` if it is not one."""
    text = form.get_parameter(name)
    if not text.isdecimal() or len(text) > MAX_ID_DIGITS:
        raise InputError(f"The form's {name} must be an id, not '{text:.40}'.")
    return int(text)


def _save_override(form: PageRequest, override: LineupOverride) -> str:
    """Save `override` for the form's `date`, and return the player's name."""
    day = parse_day(form.get_parameter("date"))
    tables = form.data.tables
    if day < form.today or tables.simulated:
        raise InputError(f"Cannot save news for {day:%Y-%m-%d}: it must be today or later, in a real league.")
    if override.until is not None and override.until < day:
        raise InputError(f"His last day out, {override.until:%Y-%m-%d}, is before the game.")
    day_news = DayNews(tables, day, live=True)
    reports = day_news.resolve_overrides([override])
    save_lineup_overrides(form.data.workspace, reports, day)
    return day_news.players.at[reports["player_id"].iloc[0], "name"]


FORM_HANDLERS: dict[str, Callable[[PageRequest], str]] = {
    "goalie": confirm_goalie,
    "injury": save_injury,
    "back": save_return,
    "retract": remove_news,
    "bet": log_bet,
    "remove": remove_bet,
}
