"""Printing of results: data goes to stdout, and everything else to stderr."""

import io
import re
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from salad.cli.options import Format

if TYPE_CHECKING:
    import pandas as pd

Style = str | Callable[[Any], str]
"""How a column's values are written: a format spec such as `.1%`, or a function from a value to its text."""
Styles = Mapping[str, Style]

GAP_STYLES = dict.fromkeys(("gap", "gap_low", "gap_high"), "+z.4f")
FINE_GAP_STYLES = {
    **dict.fromkeys(GAP_STYLES, "+z.6f"),
    **dict.fromkeys(("first", "second", "log_loss", "alone", "detectable"), ".6f"),
}
RETURN_STYLES = dict.fromkeys(("claimed", "return", "return_low", "return_high", "clv", "edge"), "+.1%")
# An underscore inside a word is left alone, because Markdown gives it no meaning there.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*|<>\[\]&~]|(?<![^\W_])_|_(?![^\W_])")


class _Column(NamedTuple):
    """One column of a table, as the text that will be printed."""

    heading: str
    cells: list[str]
    is_numeric: bool


def replace_unencodable_characters() -> None:
    """Make stdout print "?" for a character that its encoding lacks, as on a Windows pipe."""
    _reconfigure_stdout(errors="replace")


def print_heading(text: str) -> None:
    """Print the title of one of several tables."""
    print(f"\n{text}")


def print_note(text: str) -> None:
    """Print a message for the user on stderr, where it stays out of piped data."""
    print(text, file=sys.stderr)


def print_frame(frame: pd.DataFrame, format: Format, styles: Styles | None = None) -> None:
    """Print `frame` without its index. `styles` applies to tables only: CSV and JSON keep full precision.

    A plain table uses stdout's encoding. The other formats are always UTF-8.
    """
    from salad.utils.serialization import to_csv, to_json

    if format is not Format.table:
        _reconfigure_stdout(encoding="utf-8", errors="backslashreplace", newline="\n")
    if format is Format.csv:
        sys.stdout.write(to_csv(frame))
    elif format is Format.json:
        print(to_json(frame))
    elif len(frame):
        columns = _format_columns(frame, styles or {})
        print(_render_markdown_table(columns) if format is Format.markdown else _render_plain_table(columns))


def strip_control_characters(text: str) -> str:
    """Replace each control character in `text` with a space, so that a terminal does not interpret it."""
    return "".join(character if character.isprintable() else " " for character in text)


def escape_markdown(text: str) -> str:
    """Escape each character of `text` that Markdown would parse as formatting."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def _reconfigure_stdout(**options: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook's stdout cannot be reconfigured
        sys.stdout.reconfigure(**options)


def _format_columns(frame: pd.DataFrame, styles: Styles) -> list[_Column]:
    if "gap_games" in frame and frame["gap_games"].equals(frame["games"]):
        frame = frame.drop(columns="gap_games")  # redundant unless some games have no price
    columns = []
    for name, values in frame.items():
        style = styles.get(name) or _get_default_style(values)
        cells = [strip_control_characters(_format_cell(value, style)) for value in values]
        columns.append(
            _Column(strip_control_characters(str(name)), cells, is_numeric=values.dtype.kind in "iuf")
        )
    return columns


def _get_default_style(values: pd.Series) -> str:
    if values.dtype.kind == "f":
        return ".4f"
    if values.dtype.kind == "M":
        return "%Y-%m-%d %H:%M" if values.dt.tz else "%Y-%m-%d"
    return ""


def _format_cell(value: Any, style: Style) -> str:
    import pandas as pd

    if pd.isna(value):
        return ""
    return style(value) if callable(style) else format(value, style)


def _render_plain_table(columns: list[_Column]) -> str:
    """Render `columns` as aligned text, without truncating any cell."""
    header, *rows = ("  ".join(row) for row in zip(*map(_pad_column, columns), strict=True))
    rule = "\N{BOX DRAWINGS LIGHT HORIZONTAL}" if sys.stdout.encoding == "utf-8" else "-"
    lines = [header, rule * len(header), *rows]
    return "\n".join(line.rstrip() for line in lines)


def _pad_column(column: _Column) -> list[str]:
    """Pad the heading and cells to one width: numbers right-aligned, text left-aligned."""
    texts = [column.heading, *column.cells]
    width = max(map(len, texts))
    return [text.rjust(width) if column.is_numeric else text.ljust(width) for text in texts]


def _render_markdown_table(columns: list[_Column]) -> str:
    texts_by_column = []
    for column in columns:
        alignment = "--:" if column.is_numeric else "---"
        texts_by_column.append(
            [escape_markdown(column.heading), alignment, *map(escape_markdown, column.cells)]
        )
    lines = [f"| {' | '.join(row)} |" for row in zip(*texts_by_column, strict=True)]
    return "\n" + "\n".join(lines) + "\n"
