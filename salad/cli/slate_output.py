"""Print a slate as a summary table with one row for each game, and optional detail tables."""

from collections import Counter
from datetime import datetime, tzinfo

import pandas as pd

from salad.cli.options import Format
from salad.cli.output import escape_markdown, print_frame, print_heading, strip_control_characters
from salad.forecast.advice_columns import SEPARATOR
from salad.forecast.lineup_summary import split_news_items
from salad.forecast.player_news import USER_SOURCE

UNPRINTED_REASONS = (
    "no edge",
    "small edge",
    "no price",
)  # the reasons for no stake that are too common to print
_ALREADY_STAKED_REASONS = ("advised earlier", "already staked")
_SIDES = ("away", "home")
_MAX_ZONE_ABBREVIATION_LENGTH = 5
_LEGEND = "Away team first. Take from is the worst acceptable price. A goalie with ? is not confirmed."
_BET_LIST_TITLES = {
    "player_bets": "The best bets on players",
    "advised": "Advised earlier, and still standing",
    "withdrawn": "Advised earlier, and now withdrawn",
    "your_bets": "Your logged bets",
}
_PRICE_DETAIL_STYLES = {
    "game_id": "",
    "away": "",
    "home": "",
    "p_home": ".3f",
    "away_american": "+.0f",
    "home_american": "+.0f",
    "market_p_home": ".3f",
    "p_bet": ".3f",
    "side": "",
    "best_price": "+.0f",
    "book": "",
    "edge": "+.1%",
    "stake": ".1%",
    "no_stake": "",
}


def show_slate(
    slate: pd.DataFrame, format: Format, zone: tzinfo | None = None, details: bool = False
) -> None:
    """Print `slate` in `format`. CSV and JSON have every column. Tables use `zone`, or local time if None."""
    if format.is_data or slate.empty:
        print_frame(slate, format)
        return
    games = slate.to_dict("records")
    print_frame(_build_summary_table(games, zone), format)
    notes = [
        _LEGEND,
        *_summarize_news(games),
        *_format_game_notes(games, "price_check", "Check the price, {game}: {text}. It gets no stake."),
        *_format_game_notes(games, "goalie_risk", "{game}, {text}."),
        *_format_game_notes(games, "since_last_run", "Since the last run, {game}: {text}"),
    ]
    for line in map(strip_control_characters, notes):
        print(f"- {escape_markdown(line)}" if format is Format.markdown else line)
    _show_bets(slate, format)
    if details:
        _show_details(slate, format)


def _show_bets(slate: pd.DataFrame, format: Format) -> None:
    """Print a table for each column of `slate` in `_BET_LIST_TITLES` that is not empty."""
    for column, title in _BET_LIST_TITLES.items():
        bets = slate[slate[column].ne("")]
        if len(bets):
            print_heading(title)
            lines = {"Game": bets["away"] + " at " + bets["home"], "Bet": bets[column].str.split(SEPARATOR)}
            print_frame(pd.DataFrame(lines).explode("Bet"), format)


def _build_summary_table(games: list[dict], zone: tzinfo | None) -> pd.DataFrame:
    """Return one row for each of `games`, with start times in `zone`, dropping columns that are entirely empty."""
    first_start = games[0]["start_utc"].to_pydatetime().astimezone(zone)
    time_heading = f"{first_start:%b %d} {format_timezone(first_start)}"
    rows = []
    for game in games:
        start = game["start_utc"].to_pydatetime().astimezone(zone)
        next_day_mark = "+1" if start.date() > first_start.date() else ""
        row = {
            time_heading: f"{start:%H:%M}{next_day_mark}",
            "Game": _format_matchup(game),
            "Win %": _format_percentages(game["p_home"]),
            "Market": _format_percentages(game["market_p_home"]),
            "Take from": " ".join(_format_price(game[f"{side}_worst_price"]) for side in _SIDES),
            "Goalies": ", ".join(_format_likeliest_starter(game[f"{side}_goalies"]) for side in _SIDES),
            "Bet": "; ".join(filter(None, (_format_moneyline_advice(game), game["other_bets"]))),
        }
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.loc[:, table.ne("").any()]


def format_timezone(timestamp: datetime) -> str:
    """Return the zone abbreviation of `timestamp`, or its UTC offset if the name is not abbreviated (Windows)."""
    name = timestamp.tzname() or ""
    if 0 < len(name) <= _MAX_ZONE_ABBREVIATION_LENGTH:
        return name
    return f"UTC{timestamp:%z}".removesuffix("00")


def _format_matchup(game: dict) -> str:
    """Format `game` as `BUF at CHI`."""
    return f"{game['away']} at {game['home']}"


def _format_percentages(p_home: float) -> str:
    """Format `p_home` as whole percentages, `AWAY-HOME`, or return "" if it is NaN."""
    if pd.isna(p_home):
        return ""
    home = round(100 * p_home)
    return f"{100 - home}-{home}"


def _format_price(american: float) -> str:
    """Format the price `american` with its sign, or return a padded dash if it is NaN."""
    return "   -" if pd.isna(american) else f"{american:+.0f}"


def _format_likeliest_starter(goalies: str) -> str:
    """Return the first surname in the `goalies` text, followed by `?` unless he is confirmed."""
    *name, label = goalies.split(", ")[0].split()
    surname = " ".join(name[1:] or name)
    return surname if label == "confirmed" else f"{surname}?"


def _format_moneyline_advice(game: dict) -> str:
    """Format the moneyline stake of `game`, or its `no_stake` reason unless that is in `UNPRINTED_REASONS`."""
    if game["stake"] > 0:
        size = f"{game['stake']:.1%}" if pd.isna(game["amount"]) else f"{game['amount']:,.0f}"
        advice = f"{game['side']} {game['best_price']:+.0f} {game['book']} {size}"
        return f"{advice} more" if game["staked"] > 0 else advice
    if game["no_stake"] in _ALREADY_STAKED_REASONS:
        return f"({game['side']}, {game['no_stake']})"
    return "" if game["no_stake"] in UNPRINTED_REASONS else f"({game['no_stake']})"


def _summarize_news(games: list[dict]) -> list[str]:
    """Return lines that list the user's lineup overrides in `games` and count each feed's reports."""
    lineup_overrides = []
    count_by_feed: Counter[str] = Counter()
    for game in games:
        for item in split_news_items(game):
            report, _, source = item.removesuffix(")").rpartition(" (")
            if source == USER_SOURCE:
                lineup_overrides.append(report)
            else:
                count_by_feed[source] += 1

    lines = []
    if lineup_overrides:
        lines.append(f"Your lineup overrides: {'; '.join(lineup_overrides)}.")
    if count_by_feed:
        counts = ", ".join(f"{count} from {feed}" for feed, count in count_by_feed.items())
        lines.append(f"Players in the news: {counts}. See --details.")
    return lines or ["No injury or goalie news was used: lineups are projected from earlier games."]


def _format_game_notes(games: list[dict], column: str, template: str) -> list[str]:
    """Return `template` formatted with `game` and `text` for each of `games` whose `column` is not empty."""
    return [template.format(game=_format_matchup(game), text=game[column]) for game in games if game[column]]


def _show_details(slate: pd.DataFrame, format: Format) -> None:
    """Print the prices, the attributions and the projected lineups of `slate` as three tables."""
    print_heading("Fair prices, and the better side at the books")
    print_frame(slate[list(_PRICE_DETAIL_STYLES)], format, _PRICE_DETAIL_STYLES)

    print_heading("Attributions, in percentage points toward the home team, and the expected score")
    attributions = slate.filter(like="points_").rename(columns=lambda name: name.removeprefix("points_"))
    scores = slate[["away_goals", "home_goals", "p_overtime"]]
    styles = dict.fromkeys(attributions, "+z.1f") | dict.fromkeys(scores, ".2f")
    print_frame(slate[["away", "home"]].join(attributions).join(scores), format, styles)

    print_heading("Projected starters, changes to each team's last lineup, and news with its source")
    rows = [
        {"team": game[side], **{name: game[f"{side}_{name}"] for name in ("goalies", "changes", "news")}}
        for game in slate.to_dict("records")
        for side in _SIDES
    ]
    print_frame(pd.DataFrame(rows), format)
