"""`salad publish`: writes one day's pages as a static site, and keeps the pages of earlier days."""

import hashlib
import re
from pathlib import Path

import pandas as pd

from salad.betting.chain import export_ledger
from salad.config.loading import ConfigSource
from salad.hockey.calendar import Day, parse_day
from salad.utils import progress
from salad.utils.outputs import Outputs
from salad.utils.workspace import DocumentSchema, Home, read_document, write_document
from salad.web.app_state import AppState
from salad.web.data_files import DATA_PATH_PATTERN, render_data_files
from salad.web.page import FINAL_ATTRIBUTE, render_page
from salad.web.pages import PAGES
from salad.web.rendering import ASSETS
from salad.web.request import PageKey, PageRequest, Query, SiteFiles

MANIFEST_FILE = ".salad-site.json"
LEDGER_FILE = "ledger.jsonl"
HOME_PAGE = "tonight"
_PAGE_FILE_PATTERN = re.compile(r"(?P<page>\w+)(?:-(?P<id>.+?))?(?:\.(?P<season>\d{4}))?\.html")


class _SiteManifest(DocumentSchema):
    """The list of a site's files, which allows republishing after a move or from another workspace."""

    files: dict[str, list[str]]
    """The SHA-256 digests that identify each file as unmodified."""


def publish(
    folder: Path | str, day: Day = None, config: ConfigSource | None = None, home: Home = None
) -> pd.DataFrame:
    """Write one day's pages as a static site, without the user's bets, bankroll or books.

    Only files that an earlier call wrote are overwritten. None is deleted, so links to earlier pages keep working.

    Parameters
    ----------
    folder : str or Path
        The output directory.
    day : str or date, optional
        The date to publish. Default: the date with games that is nearest to today.
    config : str, Path or Config, optional
        A preset name, YAML file or loaded config. By default, the config in `settings`.
    home : str or Path, optional
        The workspace directory.

    Returns
    -------
    pandas.DataFrame
        One row per page written, with its `page` name and its `file`.

    Examples
    --------
    >>> pages = salad.publish("site", config="lean")
    >>> "index.html" in pages["file"].tolist()
    True
    """
    site_directory = Path(folder).expanduser()
    outputs = Outputs(home)
    existing_digests = _adopt_existing_site(site_directory, outputs)
    fixed_names = (_format_file_name(PageKey(HOME_PAGE)), LEDGER_FILE, *ASSETS)
    outputs.reserve_paths(site_directory / name for name in fixed_names)

    data = AppState(config, home, public=True, snapshot=True)
    slate_date = PageRequest(data, {}).slate_date if day is None else parse_day(day)
    request = PageRequest(data, {"date": [f"{slate_date:%Y-%m-%d}"]})
    data.get_slate(slate_date)  # a day that cannot be forecast fails here, before anything is written
    existing_pages = _parse_page_files(list(existing_digests))
    new_pages = _list_current_pages(request)
    new_pages |= _find_outdated_pages(request, existing_pages, site_directory, outputs)
    new_pages |= _list_season_pages(request, existing_pages, site_directory)
    outputs.reserve_paths(site_directory / name for name in new_pages.values())

    contents = {name: text for name, (text, _) in ASSETS.items()}
    contents[LEDGER_FILE] = export_ledger(data.home)
    contents |= render_data_files(request)
    outputs.reserve_paths(site_directory / name for name in contents)
    all_pages = existing_pages | new_pages
    for key, name in progress.track_progress(new_pages.items(), "Pages", len(new_pages)):
        contents[name] = render_page(PageRequest(data, _build_query(key, request), all_pages))

    for name, text in contents.items():
        outputs.write(site_directory / name, text)
    (site_directory / ".nojekyll").touch()
    digests = {name: [hashlib.sha256(text.encode()).hexdigest()] for name, text in contents.items()}
    write_document(site_directory / MANIFEST_FILE, {"files": existing_digests | digests}, version=1)
    return pd.DataFrame([(key.page, name) for key, name in new_pages.items()], columns=["page", "file"])


def _adopt_existing_site(site_directory: Path, outputs: Outputs) -> dict[str, list[str]]:
    """Register the manifest's unmodified files with `outputs`, and return the digests of those that still exist."""
    if not (site_directory / MANIFEST_FILE).exists():
        return {}
    manifest_digests = read_document(site_directory / MANIFEST_FILE, _SiteManifest)["files"]
    existing_digests = {
        name: manifest_digests[name]
        for name in manifest_digests
        if (Path(name).name == name or DATA_PATH_PATTERN.fullmatch(name))
        and (site_directory / name).is_file()
    }
    for name, digests in existing_digests.items():
        outputs.adopt(site_directory / name, digests)
    return existing_digests


def _format_file_name(key: PageKey) -> str:
    if key.page == HOME_PAGE:
        return "index.html"
    stem = f"{key.page}-{key.id}" if key.id else key.page
    return f"{stem}.{key.season}.html" if key.season else f"{stem}.html"


def _build_query(key: PageKey, request: PageRequest) -> Query:
    """Return the query of the page `key` for the date of `request`.

    A finished game links to its season's and its players' pages, so those include that date's games once all are over.
    """
    day = request.slate_date
    if (key.season or key.page == "player") and not request.data.tables.schedule["date"].eq(day).any():
        day += pd.Timedelta(days=1)
    query = {"page": key.page, PAGES[key.page].id_parameter: key.id, "season": key.season}
    return {name: [value] for name, value in query.items()} | {"date": [f"{day:%Y-%m-%d}"]}


def _list_current_pages(request: PageRequest) -> SiteFiles:
    """Return the file name of each page and id to publish for the date of `request`."""
    keys = [PageKey(name, str(id)) for name, page in PAGES.items() for id in page.published(request)]
    return {key: _format_file_name(key) for key in keys}


def _list_season_pages(request: PageRequest, existing_pages: SiteFiles, site_directory: Path) -> SiteFiles:
    """Return the archived pages of each season up to the date of `request`, except those published as final."""
    games = request.data.tables.games
    keys = []
    for season in games["season"][games["date"] < request.slate_date].unique().astype(str):
        query = _build_query(PageKey(HOME_PAGE, season=season), request)
        season_request = PageRequest(request.data, query)
        for name, page in PAGES.items():
            if page.is_archived:
                keys += [PageKey(name, str(id), season) for id in page.published(season_request)]

    def is_final(key: PageKey) -> bool:
        return FINAL_ATTRIBUTE in (site_directory / existing_pages[key]).read_text(encoding="utf-8")

    return {key: _format_file_name(key) for key in keys if key not in existing_pages or not is_final(key)}


def _parse_page_files(file_names: list[str]) -> SiteFiles:
    """Return `file_names` by their `PageKey`, omitting names that match no registered page."""
    matches = filter(None, map(_PAGE_FILE_PATTERN.fullmatch, file_names))
    return {PageKey(**match.groupdict("")): match.string for match in matches if match["page"] in PAGES}


def _find_outdated_pages(
    request: PageRequest, existing_pages: SiteFiles, site_directory: Path, outputs: Outputs
) -> SiteFiles:
    """Return the unmodified `existing_pages` to render again, such as a game page without its result."""
    return {
        key: name
        for key, name in existing_pages.items()
        if not key.season
        and outputs.is_owned(site_directory / name)
        and PAGES[key.page].is_outdated(request, key.id, (site_directory / name).read_text(encoding="utf-8"))
    }
