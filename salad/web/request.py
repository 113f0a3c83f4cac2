"""One page request: its query parameters, the URLs of its links, and its template rendering."""

import logging
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pandas as pd
from markupsafe import Markup

from salad.config.settings import load_settings
from salad.data.store import resolve_day
from salad.forecast.freshness import MAX_GAME_DURATION
from salad.forecast.lineup_overrides import (
    LineupOverride,
    OverrideStatus,
    drop_superseded_starters,
    load_saved_overrides,
)
from salad.forecast.player_news import is_live_day
from salad.forecast.ratings import Ratings, resolve_ratings_day
from salad.hockey import calendar
from salad.hockey.calendar import LAST_SEASON, parse_day
from salad.report.templating import format_season_label
from salad.utils.errors import InputError, NotEnoughDataError, SaladError
from salad.web.app_state import AppState, add_page_warnings
from salad.web.pages import PAGES
from salad.web.rendering import render_macro, render_template

Query = dict[str, list[str]]
WHAT_IF_PARAMETERS: tuple[OverrideStatus, ...] = ("start", "out", "in")
MAX_WHAT_IFS = 60
log = logging.getLogger("salad")


class PageKey(NamedTuple):
    """Identifies one page of a published site. `season` is "" for a page that follows the published date."""

    page: str
    id: str = ""
    season: str = ""


SiteFiles = dict[PageKey, str]
"""The file name of each page of a published site."""


@dataclass
class PageRequest:
    """The query string of a page, which determines everything that the page shows."""

    data: AppState
    query: Query
    files: SiteFiles | None = None
    """The file names of the static site, or None if the page is served."""
    fragments: dict[str, Callable[[], str]] = field(default_factory=dict)
    """The renderers that `defer_fragment` has registered, by name."""

    def get_parameter(self, name: str, default: str = "") -> str:
        """Return the first non-empty value of the query parameter `name`, or `default`."""
        return next(filter(None, self.query.get(name, ())), default)

    @property
    def page(self) -> str:
        """The registry name of the requested page."""
        return self.get_parameter("page", "tonight")

    @property
    def is_static(self) -> bool:
        """Whether the page is being rendered for a static site."""
        return self.files is not None

    @cached_property
    def selected_date(self) -> pd.Timestamp | None:
        """The parsed `date` parameter, or None if it is absent. An invalid one adds a warning and gives None."""
        try:
            return parse_day(self.get_parameter("date")) if self.get_parameter("date") else None
        except InputError as error:
            add_page_warnings([f"{error} This is the page without a date."])
            return None

    @cached_property
    def link_date(self) -> pd.Timestamp | None:
        """The `date` parameter of links to other pages. It defaults to `selected_date`, and a page may set it."""
        return self.selected_date

    @cached_property
    def selected_season(self) -> int | None:
        """The `season` parameter, or None if it is absent. An invalid one adds a warning and gives None."""
        text = self.get_parameter("season")
        if re.fullmatch("[0-9]{4}", text):
            return int(text)
        if text:
            add_page_warnings([f"'{text:.40}' is not a season, such as 2023 for 2023-24, and is ignored."])
        return None

    @cached_property
    def link_season(self) -> int | None:
        """The `season` parameter of links to teams and players. It defaults to `selected_season`."""
        return self.selected_season

    @cached_property
    def timezone(self) -> ZoneInfo:
        """The zone in which times are shown: that of the workspace's settings, or the league's on a public page."""
        name = None if self.data.public else load_settings(self.data.home).timezone
        return ZoneInfo(name) if name else calendar.LEAGUE_ZONE

    @cached_property
    def today(self) -> pd.Timestamp:
        """Today's date in New York, or yesterday's while any of last night's games may still be in play."""
        tables = self.data.tables
        today = resolve_day(tables, None)
        if tables.simulated:
            return today
        now = calendar.now()
        in_play = tables.schedule["start_utc"].between(now - MAX_GAME_DURATION, now)
        return min([today, *tables.schedule["date"][in_play]])

    @cached_property
    def slate_date(self) -> pd.Timestamp:
        """`selected_date`, or by default the date with games that is nearest to `today`."""
        if self.selected_date is not None:
            return self.selected_date
        dates = self.data.tables.calendar["date"]
        latest_first = dates[::-1]  # so that a tie resolves to the later date
        return dates[(latest_first - self.today).abs().idxmin()]

    @cached_property
    def ratings_date(self) -> pd.Timestamp:
        """`selected_date`, or by default a date whose ratings include every stored game."""
        if self.selected_date is not None:
            return self.selected_date
        tables = self.data.tables
        day_after_last_game = tables.calendar["date"].max() + pd.Timedelta(days=1)
        return min(resolve_ratings_day(tables, None), day_after_last_game)

    @cached_property
    def ratings(self) -> Ratings:
        """The ratings on `ratings_date` or, if `selected_season` ended before that, after its last game."""
        season = self.selected_season
        if season is None:
            return self.data.get_ratings(self.ratings_date)
        fixtures = self.data.tables.calendar
        season_dates = fixtures["date"][fixtures["season"] == season]
        if len(season_dates):
            day = min(self.ratings_date, season_dates.max() + pd.Timedelta(days=1))
            is_latest = season == fixtures["season"].max()
            ratings = self.data.get_ratings(day, LAST_SEASON if is_latest else season)
            if ratings.season == season:
                return ratings
        raise NotEnoughDataError(f"The workspace has no finished game of {format_season_label(season)}.")

    @cached_property
    def what_ifs(self) -> list[LineupOverride]:
        """The unique lineup overrides in the query, by player id, except those that the user has since saved."""
        overrides = [
            LineupOverride(player, status)
            for status in WHAT_IF_PARAMETERS
            for player in dict.fromkeys(self.query.get(status, ()))
            if player
        ]
        if not overrides:
            return []
        day = self.link_date or self.slate_date
        if not is_live_day(self.data.tables, day):  # a replay ignores saved news
            return overrides
        saved = drop_superseded_starters(load_saved_overrides(self.data.workspace, day))
        saved_overrides = set(
            map(LineupOverride, saved["player_id"].astype(str), saved["status"], strict=True)
        )
        return [override for override in overrides if override not in saved_overrides]

    @property
    def validated_what_ifs(self) -> tuple[LineupOverride, ...]:
        """`what_ifs` as a hashable tuple. Raises `InputError` if there are more than `MAX_WHAT_IFS`."""
        if len(self.what_ifs) > MAX_WHAT_IFS:
            raise InputError(f"A page takes at most {MAX_WHAT_IFS} lineup changes.")
        return tuple(self.what_ifs)

    @cached_property
    def form_token(self) -> str:
        """An idempotency token that is unique to this render, so that a form submitted twice is saved once."""
        return uuid.uuid4().hex

    def build_url(self, page: str, id: object = "", **query: Any) -> str:
        """Return the URL of `page` and `id`, or "" if the static site does not include it.

        The URL preserves the season or else `link_date`, and the what-ifs, if the target accepts them.
        A `date` in `query` selects another day, so the what-ifs are then dropped.
        """
        target = PAGES[page]
        season = query.pop("season", self.selected_season if target.in_menu else self.link_season)
        if self.files is not None:
            return self.files.get(PageKey(page, str(id), str(season or "") if target.is_archived else ""), "")
        parameters: dict[str, Any] = {"page": page, target.id_parameter: str(id)}
        if target.has_seasons and season:
            parameters["season"] = season
        elif target.has_date_picker:
            parameters["date"] = self.link_date
        if target.accepts_what_ifs and "date" not in query:
            parameters |= {name: self.query.get(name) for name in WHAT_IF_PARAMETERS}
        parameters |= {name: self.query.get(name) for name in target.preserved_parameters}
        return _encode_query(parameters | query)

    def build_current_url(self, **replacements: Any) -> str:
        """Return this page's URL with `replacements` applied to its query. An empty value removes the parameter."""
        return _encode_query(self.query | replacements | {"part": None})

    def build_undo_url(self, override: LineupOverride) -> str:
        """Return this page's URL without the what-if `override`."""
        other_players = [player for player in self.query[override.status] if player != override.player]
        return self.build_current_url(**{override.status: other_players})

    def defer_fragment(self, name: str, render: Callable[[], str]) -> Markup:
        """Register `render` as the fragment `name`, and return a placeholder that the browser replaces after load.

        A static page renders the fragment inline.
        """
        if self.is_static:
            return Markup(self.render_or_error(render))
        self.fragments[name] = render
        return Markup(self.render_macro("components.html", "render_placeholder", name=name))

    def render_template(self, template: str, /, **context: Any) -> str:
        """Render `template` with `context`, and with this object as `request`."""
        return render_template(template, request=self, **context)

    def render_macro(self, template: str, macro: str, /, **arguments: Any) -> str:
        """Call `macro` in `template` with `arguments`, and with this object as `request`."""
        return render_macro(template, macro, {"request": self}, arguments)

    def render_message(self, kind: Literal["missing", "problem"], message: str) -> str:
        """Render `message` as a section that reports missing data or an error."""
        return self.render_macro("components.html", "render_message", kind=kind, message=message)

    def render_or_error(self, render: Callable[[], str]) -> str:
        """Return the HTML from `render`, or an error message if it raises `SaladError` or `OSError`."""
        try:
            return render()
        except NotEnoughDataError as error:
            message = (
                str(error).replace(str(self.data.home), "SALAD_HOME") if self.data.public else str(error)
            )
            return self.render_message("missing", message)
        except (SaladError, OSError) as error:
            if not self.data.public:
                return self.render_message("problem", str(error))
            log.warning("Omitted part of page %r. %s", self.page, error)  # the error may contain a path
            return self.render_message("problem", "This could not be shown.")


def _encode_query(query: dict[str, Any]) -> str:
    """Encode `query` as a relative URL, omitting empty values."""
    values = {
        name: f"{value:%Y-%m-%d}" if isinstance(value, pd.Timestamp) else value
        for name, value in query.items()
        if value
    }
    return "?" + urlencode(values, doseq=True)
