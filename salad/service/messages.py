"""Composes notifications from the ledger and the store, so that none is lost if a run is killed before sending."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal
from zoneinfo import ZoneInfo

import pandas as pd

from salad.betting import ledger
from salad.betting.chain import SHORT_HASH_LENGTH, read_head
from salad.betting.record import grade_entries, settle_advice
from salad.config.settings import load_settings
from salad.data.tables import Tables
from salad.forecast.advice_columns import SEPARATOR
from salad.hockey import calendar
from salad.markets.selections import format_labels
from salad.service.state import Message, WatchState
from salad.utils.workspace import CorruptDocumentError, Workspace

EVENT_RETENTION = pd.Timedelta(days=14)
_RESULT_LOOKBACK_DAYS = 7
_DATE_FORMAT = "%a %b %d"
Lines = dict[str, str]
"""Lines of a message, each under the key of the event that it reports."""
log = logging.getLogger("salad")


@dataclass(frozen=True)
class Composer:
    """Adds a message to the outbox of `state` for the events that no earlier message has reported."""

    workspace: Workspace
    state: WatchState
    bankroll: float | None

    def enqueue(
        self,
        title: str,
        lines: Iterable[str],
        event_keys: Iterable[str] = (),
        severity: Literal["info", "warning", "failure"] = "info",
    ) -> None:
        """Add a message that ends with the ledger's newest hash, and mark `event_keys` as reported."""
        body = "\n".join(lines).strip()
        if head := read_head(self.workspace):
            body += f"\n\nLedger entry {head.sequence}:\n{head.hash[:SHORT_HASH_LENGTH]}"
        self.state.outbox.append(Message(title=f"Salad: {title}", body=body, severity=severity))
        self.state.reported_events |= dict.fromkeys(event_keys, calendar.now())
        log.info("Salad: %s\n%s", title, body)

    def forget_old_events(self) -> None:
        """Drop the event keys that are older than `EVENT_RETENTION`."""
        cutoff = calendar.now() - EVENT_RETENTION
        events = self.state.reported_events
        self.state.reported_events = {key: time for key, time in events.items() if time >= cutoff}

    def report_advice(self, tables: Tables, day: pd.Timestamp, morning_utc: pd.Timestamp) -> None:
        """Report the slate of `day` once it has a forecast since `morning_utc`, and after that only changes."""
        entries = ledger.read_entries(self.workspace, day)
        slate_key = _get_day_key("slate", day)
        is_slate_reported = slate_key in self.state.reported_events
        if not entries or not (is_slate_reported or pd.Timestamp(entries[-1]["issued_utc"]) >= morning_utc):
            return
        games = {game["game_id"]: game for entry in entries for game in entry["games"]}
        stakes = ledger.extract_stakes(entries)
        stakes = stakes.assign(
            **{side: [games[game_id][side] for game_id in stakes["game_id"]] for side in ("home", "away")}
        )
        stakes["bet"] = format_labels(stakes, tables)
        is_void = stakes["void_reason"].ne("")
        new_bets = self._drop_reported(self._describe_stakes(stakes[~is_void], games))
        withdrawn = self._drop_reported(
            _describe_withdrawals(entries[-1]) | _describe_postponements(games, tables, day)
        )
        lines = [*_format_section("Bets", new_bets), *_format_section("Withdrawn", withdrawn)]

        if not is_slate_reported:
            lines = [*self._describe_games(entries[-1]), *(lines or ["", "No bets."])]
            self.enqueue(f"slate for {day:{_DATE_FORMAT}}", lines, [slate_key, *new_bets, *withdrawn])
        elif lines:
            changes = [label for label, items in (("new", new_bets), ("withdrawn", withdrawn)) if items]
            severity: Literal["info", "warning"] = "warning" if withdrawn else "info"
            self.enqueue(f"{' and '.join(changes)} advice", lines, [*new_bets, *withdrawn], severity)

    def report_results(self, tables: Tables, today: pd.Timestamp) -> None:
        """Report each recent day whose slate was reported, once all its games have results."""
        for day in pd.date_range(end=today, periods=_RESULT_LOOKBACK_DAYS):
            key = _get_day_key("results", day)
            events = self.state.reported_events
            if (
                key in events
                or _get_day_key("slate", day) not in events
                or tables.schedule["date"].eq(day).any()
            ):
                continue
            try:
                entries = ledger.read_entries(self.workspace, day)
            except CorruptDocumentError:  # the daily health check reports it
                continue
            graded = grade_entries(entries, tables)
            if graded.empty:
                continue
            scores = tables.games[["game_id", "home_score", "away_score"]]
            lines = [
                f"{game.away} {game.away_score}, {game.home} {game.home_score} "
                f"(had {_format_favourite(game.home, game.away, game.p_home)})"
                for game in graded.merge(scores).itertuples()
            ]
            bets = settle_advice(entries, tables)
            if len(bets):
                lines += ["", *(f"{bet.bet} {bet.price:+.0f}: {bet.result}" for bet in bets.itertuples())]
                lines.append(f"Profit: {self._format_amount(bets['profit'].sum(), '+')}")
            self.enqueue(f"results of {day:{_DATE_FORMAT}}", lines, [key])

    def report_failures(self, today: pd.Timestamp) -> None:
        """Report the failures that have begun since the last call. One that recurs is reported once a day."""
        failures = {
            name: error for task in self.state.tasks.values() for name, error in task.failures.items()
        }
        lines = {
            _get_day_key(f"failure of {name}", today): f"No {name}. {error}"
            for name, error in failures.items()
            if name not in self.state.reported_failures
        }
        self.state.reported_failures = list(failures)
        if lines := self._drop_reported(lines):
            self.enqueue("failure", [*lines.values(), "Salad will retry."], lines, "failure")

    def report_breaches(self, breaches: dict[str, str]) -> None:
        """Report `breaches`, the details by check, except of checks already breached within `EVENT_RETENTION`."""
        lines = {
            f"breach of {check}": f"{check.capitalize()}: {detail}" for check, detail in breaches.items()
        }
        if new_lines := self._drop_reported(lines):
            self.enqueue("health warning", new_lines.values(), severity="warning")
        self.state.reported_events |= dict.fromkeys(lines, calendar.now())

    def _drop_reported(self, lines: Lines) -> Lines:
        return {key: line for key, line in lines.items() if key not in self.state.reported_events}

    def _describe_games(self, entry: ledger.Entry) -> list[str]:
        zone_name = load_settings(self.workspace.root).timezone
        zone = ZoneInfo(zone_name) if zone_name else None
        lines = []
        for game in entry["games"]:
            start = pd.Timestamp(game["start_utc"]).to_pydatetime().astimezone(zone)
            favourite = _format_favourite(game["home"], game["away"], game["p_home"])
            lines.append(f"{start:%H:%M} {_format_matchup(game)}: {favourite}")
            if game.get("price_check"):
                lines.append(f"  Price check: {game['price_check']}")
        return lines

    def _describe_stakes(self, stakes: pd.DataFrame, games: dict[int, Any]) -> Lines:
        lines = {}
        for stake in stakes.itertuples():
            game = games[stake.game_id]
            line = f"{_format_matchup(game)}: {stake.bet} {stake.price:+.0f} {stake.book}"
            line += f", stake {self._format_amount(stake.stake)}"
            worst_price = game.get(f"{stake.side}_worst_price")
            if stake.market == "moneyline" and worst_price:
                line += f", take from {worst_price:+.0f}"
            line += "".join(
                f", {risk.removeprefix(f'{stake.bet}: ')}"
                for risk in (game.get("goalie_risk") or "").split(SEPARATOR)
                if risk.startswith(f"{stake.bet}: ")
            )
            lines[f"stake {stake.issued_utc.isoformat()} {stake.run} {stake.game_id} {stake.bet}"] = line
        return lines

    def _format_amount(self, fraction: float, sign: str = "") -> str:
        """Format a `fraction` of the bankroll as an amount, or as a percentage if there is no bankroll."""
        return f"{fraction * self.bankroll:{sign}z,.2f}" if self.bankroll else f"{fraction:{sign}z.1%}"


def _describe_withdrawals(entry: ledger.Entry) -> Lines:
    """Return a line for each stake that `entry` withdraws. Its key omits the reason, which may change."""
    return {
        f"withdrawal {game['game_id']} {item.partition(', since ')[0]}": f"{_format_matchup(game)}: {item}"
        for game in entry["games"]
        for item in filter(None, (game.get("withdrawn") or "").split(SEPARATOR))
    }


def _describe_postponements(games: dict[int, Any], tables: Tables, day: pd.Timestamp) -> Lines:
    """Return a line for each of the forecast `games` that is no longer scheduled on `day`."""
    scheduled_ids = set(tables.calendar["game_id"][tables.calendar["date"].eq(day)])
    return {
        _get_day_key(
            f"postponement of {game_id}", day
        ): f"{_format_matchup(game)} is postponed. Any bet is void."
        for game_id, game in games.items()
        if game_id not in scheduled_ids
    }


def _get_day_key(event: str, day: pd.Timestamp) -> str:
    return f"{event} {day:%Y-%m-%d}"


def _format_section(heading: str, lines: Lines) -> list[str]:
    return ["", f"{heading}:", *lines.values()] if lines else []


def _format_matchup(game: ledger.Entry) -> str:
    return f"{game['away']} at {game['home']}"


def _format_favourite(home: str, away: str, p_home: float) -> str:
    return f"{home} {p_home:.0%}" if p_home >= 0.5 else f"{away} {1 - p_home:.0%}"
