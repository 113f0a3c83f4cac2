"""The commands' tables as JSON and CSV files, which are served and published under `api/`."""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pandas as pd

import salad
from salad.betting.advice import MARKET_COLUMNS
from salad.forecast.player_forecast import PLAYER_FORECAST_COLUMNS
from salad.forecast.player_news import USER_SOURCE
from salad.forecast.slate import build_empty_slate
from salad.markets.kinds import create_player_markets
from salad.utils.errors import SaladError
from salad.utils.progress import log
from salad.utils.serialization import to_csv, to_json
from salad.web.request import PageRequest

DATA_PATH_PATTERN = re.compile(r"api/(?:(?P<date>\d{4}-\d\d-\d\d)/)?(?P<name>[a-z-]+)\.(?P<format>csv|json)")
NEWS_COLUMNS = ("home_news", "away_news", "since_last_run")
NEWS_SEPARATOR = "; "


class DataFormat(NamedTuple):
    """A file format: the function that serializes a table, and the media type of the result."""

    serialize: Callable[[pd.DataFrame], str]
    media_type: str


DATA_FORMATS = {"csv": DataFormat(to_csv, "text/csv"), "json": DataFormat(to_json, "application/json")}


def _build_slate_table(request: PageRequest) -> pd.DataFrame:
    slate = request.data.get_slate(request.slate_date)
    if slate is None:
        return build_empty_slate(request.data.tables)
    if not request.data.public:
        return slate.games
    return slate.games.assign(**{name: slate.games[name].map(_remove_user_news) for name in NEWS_COLUMNS})


def _remove_user_news(text: str) -> str:
    """Return the news items in `text` without those that the user saved."""
    items = text.split(NEWS_SEPARATOR)
    return NEWS_SEPARATOR.join(item for item in items if not item.endswith(f"({USER_SOURCE})"))


def _build_market_table(request: PageRequest) -> pd.DataFrame:
    slate = request.data.get_slate(request.slate_date)
    return slate.markets if slate else pd.DataFrame(columns=MARKET_COLUMNS)


def _build_player_table(request: PageRequest) -> pd.DataFrame:
    slate = request.data.get_slate(request.slate_date)
    if slate is None:
        return pd.DataFrame(columns=PLAYER_FORECAST_COLUMNS)
    return slate.players.merge(slate.select_best_lines(list(create_player_markets()), None))


def _build_ratings_table(kind: str, request: PageRequest) -> pd.DataFrame:
    return getattr(request.data.get_ratings(request.ratings_date), kind)


def _build_playoff_odds_table(request: PageRequest) -> pd.DataFrame:
    return request.data.get_outlook(request.data.get_ratings(request.ratings_date)).teams


def _build_record_table(request: PageRequest) -> pd.DataFrame:
    graded = salad.record(request.data.home)
    if request.selected_date is None or graded.empty:
        return graded
    return graded[graded["date"] <= request.selected_date]


DATA_TABLES: dict[str, Callable[[PageRequest], pd.DataFrame]] = {
    "slate": _build_slate_table,
    "markets": _build_market_table,
    "players": _build_player_table,
    "ratings": partial(_build_ratings_table, "teams"),
    "ratings-skaters": partial(_build_ratings_table, "skaters"),
    "ratings-goalies": partial(_build_ratings_table, "goalies"),
    "playoff-odds": _build_playoff_odds_table,
    "record": _build_record_table,
}


def render_data_files(request: PageRequest) -> dict[str, str]:
    """Return the text of each data file for the day of `request`, by its dated and its undated path in a site.

    A table that cannot be computed is omitted, with a warning.
    """
    day = f"{request.slate_date:%Y-%m-%d}"
    dated_request = PageRequest(request.data, {"date": [day]})
    files = {}
    for name, build_table in DATA_TABLES.items():
        try:
            table = build_table(dated_request)
        except SaladError as error:
            log.warning("Omitted the data files of %r. %s", name, error)
            continue
        for extension, data_format in DATA_FORMATS.items():
            text = data_format.serialize(table)
            files[f"api/{name}.{extension}"] = files[f"api/{day}/{name}.{extension}"] = text
    return files
