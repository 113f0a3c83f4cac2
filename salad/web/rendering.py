"""The web app's Jinja environment and filters, and its stylesheet and script."""

import json
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from salad.data.odds.prices import fair_american
from salad.forecast.game_summary import format_clock
from salad.hockey.calendar import LEAGUE_ZONE
from salad.hockey.teams import TEAMS
from salad.report.templating import DASH, create_environment, format_long_date, read_asset
from salad.utils.text import format_probability, tokenize_name
from salad.web.search_index import MIN_SUGGESTION_SIMILARITY, build_character_map
from salad.web.team_colors import get_team_color, select_away_color


def _build_script() -> str:
    """Return `app.js`, preceded by the constants that its search shares with the server's."""
    constants = {
        "CHARACTER_MAP": build_character_map(),
        "MIN_SUGGESTION_SIMILARITY": MIN_SUGGESTION_SIMILARITY,
    }
    declarations = "".join(f"const {name} = {json.dumps(value)};\n" for name, value in constants.items())
    return declarations + read_asset("salad.web", "static/app.js")


ASSETS = {
    "salad.css": (
        read_asset("salad.report", "templates/report.css") + read_asset("salad.web", "static/app.css"),
        "text/css",
    ),
    "salad.js": (_build_script(), "text/javascript"),
}


def render_inline_code(message: str) -> Markup:
    """Escape `message` as HTML, and wrap each backtick-quoted span in a <code> element."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


@pass_context
def _format_local_time(context: Context, timestamp: pd.Timestamp) -> str:
    zone = context["request"].timezone
    local = timestamp.tz_convert(zone)
    return f"{local:%I:%M %p} {'ET' if zone == LEAGUE_ZONE else local.tzname()}".lstrip("0")


@pass_context
def _format_local_date(context: Context, timestamp: pd.Timestamp, spec: str = "") -> str:
    local = timestamp.tz_convert(context["request"].timezone)
    return format(local, spec) if spec else format_long_date(local)


def _abbreviate_name(name: str) -> str:
    """Abbreviate the first word of `name` to its initial, unless it already consists of initials, such as J.T."""
    return re.sub(r"^(\w)[^\s.]+ ", r"\1. ", name)


def _format_ordinal(number: float) -> str:
    last_digit = 0 if number % 100 in (11, 12, 13) else int(number) % 10
    return f"{number:.0f}" + {1: "st", 2: "nd", 3: "rd"}.get(last_digit, "th")


def _format_matchup_style(game: Mapping[str, Any]) -> str:
    """Return the CSS variables that colour the two teams of `game`, including the away team's badges."""
    away_color = select_away_color(game["away"], game["home"])
    return f"--home: {get_team_color(game['home'])}; --away: {away_color}; --{game['away']}: {away_color}"


_ENVIRONMENT = create_environment("salad.web", "salad.report")
_ENVIRONMENT.filters |= {
    "inline_code": render_inline_code,
    "probability": format_probability,
    "clock": lambda seconds: DASH if pd.isna(seconds) else format_clock(seconds),
    "local_time": _format_local_time,
    "local_date": _format_local_date,
    "fair_price": lambda p: float(fair_american(p)),
    "normalize_name": lambda text: " ".join(tokenize_name(text)),
    "records": lambda frame: frame.to_dict("records"),
    "abbreviate_name": _abbreviate_name,
    "team_color": get_team_color,
    "matchup_style": _format_matchup_style,
    "ordinal": _format_ordinal,
    "nickname": lambda code: TEAMS[code].nickname if code in TEAMS else code,
}


def render_template(template: str, /, **context: Any) -> str:
    """Render `template` with `context`. Values are HTML-escaped."""
    return _ENVIRONMENT.get_template(template).render(context)


def render_macro(template: str, macro: str, context: dict[str, Any], arguments: dict[str, Any]) -> str:
    """Call `macro` with `arguments`, after loading `template` with the variables in `context`."""
    module = _ENVIRONMENT.get_template(template).make_module(context)
    return str(getattr(module, macro)(**arguments))
