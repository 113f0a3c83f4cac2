"""The Jinja environment and formatting filters that the report and the web app share."""

import re
from datetime import date
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

DASH = "\N{EN DASH}"


def format_value(value: Any, spec: str = "") -> str:
    """Format `value` with `spec`, using an en dash for null and U+2212 for a minus sign."""
    if pd.isna(value):
        return DASH
    text = format(value, spec)
    return text.replace("-", "\N{MINUS SIGN}") if pd.api.types.is_number(value) else text


def replace_minus_signs(sentence: str) -> str:
    """Replace the hyphen of each negative number in `sentence` with U+2212, which does not allow a line break."""
    return re.sub(r"(?<= )-(?=\d)", "\N{MINUS SIGN}", sentence)


def format_season_label(season: int | str) -> str:
    """Format the start year `season` as a label, such as 2023-24 for 2023."""
    return f"{season}-{(int(season) + 1) % 100:02d}"


def format_long_date(day: date | str) -> str:
    """Format `day` with the month's name, such as 13 January 2024."""
    timestamp = pd.Timestamp(day)
    return f"{timestamp.day} {timestamp:%B %Y}"


def read_asset(package: str, path: str) -> str:
    """Return the text of the resource at `path` in `package`."""
    return (files(package) / path).read_text(encoding="utf-8")


def create_environment(*packages: str) -> Environment:
    """Create a Jinja environment for the templates of `packages`, with autoescaping and strict undefined names."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in packages]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "fmt": format_value,
        "season": format_season_label,
        "day": format_long_date,
        "minus_signs": replace_minus_signs,
    }
    environment.tests |= {"notna": pd.notna, "isna": pd.isna}
    return environment
