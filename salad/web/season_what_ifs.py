"""The base class of the pages that accept season-long injuries and trades as what-ifs."""

from functools import cached_property
from typing import NamedTuple

import pandas as pd

from salad.forecast.lineup_overrides import LineupOverride, OverrideStatus, load_saved_overrides
from salad.forecast.player_news import DayNews, is_live_day
from salad.forecast.ratings import Ratings, apply_lineup_overrides
from salad.utils.errors import InputError
from salad.web.page import Page, UndoLink
from salad.web.request import MAX_WHAT_IFS

STATUS_BY_PARAMETER: dict[str, OverrideStatus] = {"absent": "out", "joins": "in"}
"""The query parameters of season-long what-ifs, which are distinct from those of single-game what-ifs."""


class _Entry(NamedTuple):
    """One value of a what-if parameter, with its parsed `override` or else the `error` that rejected it."""

    parameter: str
    text: str
    override: LineupOverride | None = None
    error: str = ""


class SeasonWhatIfPage(Page):
    """A page that applies the valid what-ifs in its query, and returns the others to their form with an error."""

    has_date_picker = True
    has_seasons = True
    preserved_parameters = tuple(STATUS_BY_PARAMETER)

    @cached_property
    def _entries(self) -> list[_Entry]:
        """The unique what-ifs in the query, without those that the user has since saved."""
        query = self.request.query
        pairs = [(name, text.strip()) for name in STATUS_BY_PARAMETER for text in query.get(name, ())]
        pairs = [(name, text) for name, text in dict.fromkeys(pairs) if text]
        if len(pairs) > MAX_WHAT_IFS:
            raise InputError(f"A page takes at most {MAX_WHAT_IFS} lineup changes.")
        if not pairs:
            return []
        day = self.request.ratings.requested_day
        day_news = DayNews(self.data.tables, day, is_live_day(self.data.tables, day))
        saved = load_saved_overrides(self.data.workspace, day)
        saved_absences = set(saved.query("status == 'out'")[["player_id", "until"]].itertuples(index=False))
        entries = []
        player_ids: set[int] = set()
        for parameter, text in pairs:
            try:
                override = LineupOverride.parse(text, STATUS_BY_PARAMETER[parameter])
                player_id = _validate_override(override, day_news, player_ids)
            except InputError as error:
                entries.append(_Entry(parameter, text, error=str(error)))
                continue
            player_ids.add(player_id)
            if not (day_news.live and (player_id, override.until) in saved_absences):
                entries.append(_Entry(parameter, text, override))
        return entries

    @cached_property
    def ratings(self) -> Ratings:
        """The request's ratings with the valid what-ifs applied."""
        ratings = self.request.ratings
        ratings.warn_of_missing_rosters()
        overrides = tuple(entry.override for entry in self._entries if entry.override)
        if not overrides:
            return ratings
        return self.data.memoize(
            "what-if ratings",
            (ratings, overrides),
            lambda: apply_lineup_overrides(self.data.opened, ratings, overrides),
        )

    def list_what_ifs(self) -> list[UndoLink]:
        applied = [entry for entry in self._entries if entry.override]
        links = []
        for entry in applied:
            remaining = {
                name: [other.text for other in applied if other.parameter == name and other is not entry]
                for name in STATUS_BY_PARAMETER
            }
            label = f"{STATUS_BY_PARAMETER[entry.parameter].capitalize()}: {entry.text}"
            links.append(UndoLink(label, self.request.build_current_url(**remaining)))
        return links

    def render_what_if_form(self) -> str:
        """Render the form that adds a what-if. A static page has none."""
        if self.request.is_static:
            return ""
        return self.request.render_macro("ratings.html", "render_what_if_form", entries=self._entries)


def _validate_override(override: LineupOverride, day_news: DayNews, used_player_ids: set[int]) -> int:
    """Return the id of the player in `override`. Raise `InputError` if it is invalid or in `used_player_ids`."""
    player_id = int(day_news.resolve_overrides([override])["player_id"].iloc[0])
    if player_id in used_player_ids:
        raise InputError(f"{day_news.players.at[player_id, 'name']} already has a what-if. Undo it first.")
    if pd.notna(override.until) and override.until < day_news.day:
        raise InputError(f"His last day out, {override.until:%Y-%m-%d}, is before {day_news.day:%Y-%m-%d}.")
    return player_id
