"""The base class of the pages, and the rendering of a page inside the shared layout."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from salad.utils.errors import SaladError, suggest_choice
from salad.web.app_state import CapturedLogs, capture_logs
from salad.web.pages import PAGES
from salad.web.request import PageRequest

FINAL_ATTRIBUTE = "data-final"  # in the HTML of a finished game or season, which is published only once
_STATUS_PHRASES = {"start": "starts", "in": "is in", "out": "is out"}
_LAYOUT_DEFAULTS = {
    "controls": "",
    "warnings": [],
    "what_ifs": [],
    "season_urls": {},
    "simulated": False,
    "has_date_picker": False,
    "refresh": 0,
}


class UndoLink(NamedTuple):
    """An active what-if's description, and the URL of the page without it."""

    label: str
    url: str


class Page(ABC):
    """Base class of the pages. A subclass defines `title` and `body`, and is registered in `pages.PAGES`."""

    title: str
    in_menu: ClassVar[bool] = True
    id_parameter: ClassVar[str] = "id"
    """The query parameter that holds the page's id."""
    has_date_picker: ClassVar[bool] = False
    """Whether the page has a date picker, and so whether links to it include `date`."""
    has_seasons: ClassVar[bool] = False
    """Whether the page accepts `season`, and so has a season menu."""
    is_archived: ClassVar[bool] = False
    """Whether a static site also has the page for each season, with the ids that `published` returns for it."""
    accepts_what_ifs: ClassVar[bool] = False
    """Whether the page applies and lists the lineup overrides in its URL, and so whether links preserve them."""
    preserved_parameters: ClassVar[tuple[str, ...]] = ()
    """Other query parameters that links to this page preserve."""

    def __init__(self, request: PageRequest) -> None:
        self.request = request
        self.data = request.data
        self.desk = request.data  # released alias of `data`

    @classmethod
    def published(cls, request: PageRequest) -> Iterable[object]:
        """Return the ids to publish for the date of `request`. "" is the page without an id."""
        return [""]

    @classmethod
    def is_outdated(cls, request: PageRequest, id: str, html: str) -> bool:
        """Return whether to render again the previously published `html`, whose `id` is no longer in `published`."""
        return id == ""

    def list_seasons(self) -> dict[int, str]:
        """Return the seasons of the season menu, each with the page's id in that season."""
        return dict.fromkeys(self.data.tables.seasons, self.request.get_parameter(self.id_parameter))

    def list_what_ifs(self) -> list[UndoLink]:
        """Return a link for each active what-if. An unknown player is labelled with the raw query value."""
        if not self.accepts_what_ifs or not self.request.what_ifs:
            return []
        names = self.data.tables.players["name"].rename(str)
        return [
            UndoLink(
                f"{names.get(override.player, override.player)} {_STATUS_PHRASES[override.status]}",
                self.request.build_undo_url(override),
            )
            for override in self.request.what_ifs
        ]

    def render_controls(self) -> str:
        """Return the HTML of the controls. They are shown even if `body` raises, so the user can undo the cause."""
        return ""

    @abstractmethod
    def body(self) -> str:
        """Return the HTML of the page's content."""


def render_page(request: PageRequest, captured_logs: CapturedLogs | None = None) -> str:
    """Return the HTML of the requested page, or only of the deferred fragment that the `part` parameter names."""
    if request.page not in PAGES:
        message = f"There is no page called '{request.page[:40]}'. {suggest_choice(request.page, PAGES)}"
        return render_layout(request, "Not found", request.render_message("problem", message))
    page: Page = PAGES[request.page](request)
    with capture_logs(captured_logs) as captured_logs:
        body = request.render_or_error(page.body)
        if part := request.get_parameter("part"):
            return request.render_or_error(request.fragments[part]) if part in request.fragments else ""
        layout_context: dict[str, Any] = {"has_date_picker": page.has_date_picker and not request.is_static}
        if not request.data.public:  # a warning may contain a private path
            layout_context["warnings"] = captured_logs.warnings
        with suppress(SaladError, OSError):  # the body already shows this error
            layout_context["simulated"] = request.data.tables.simulated
            layout_context["what_ifs"] = page.list_what_ifs()
            layout_context["season_urls"] = _build_season_urls(page)
            layout_context["controls"] = page.render_controls()
        return render_layout(request, page.title, body, **layout_context)


def render_layout(request: PageRequest, title: str, body: str, **layout_context: object) -> str:
    """Render `body` inside the shared layout. `layout_context` overrides `_LAYOUT_DEFAULTS`."""
    menu = {name: page.title for name, page in PAGES.items() if page.in_menu and request.build_url(name)}
    return request.render_template(
        "layout.html", title=title, body=body, menu=menu, **_LAYOUT_DEFAULTS | layout_context
    )


def _build_season_urls(page: Page) -> dict[int, str]:
    """Return the URLs of the season menu of `page` by season, latest first."""
    request = page.request
    if not page.has_seasons or (request.is_static and not page.is_archived):
        return {}
    urls = {
        season: request.build_url(request.page, id, season=season)
        for season, id in sorted(page.list_seasons().items(), reverse=True)
    }
    return {season: url for season, url in urls.items() if url}
