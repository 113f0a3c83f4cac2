"""Serialization of result frames as CSV and JSON."""

import pandas as pd
import pyarrow as pa
from pyarrow import csv

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def to_csv(frame: pd.DataFrame) -> str:
    """Serialize `frame` as CSV, escaping text that a spreadsheet would evaluate as a formula."""
    return _escape_formulas(frame).to_csv(index=False, lineterminator="\n")


def to_csv_with_arrow(frame: pd.DataFrame) -> str:
    """Serialize a large `frame` like `to_csv`, but faster. Text is always quoted, and 1.0 is written as 1."""
    dates = {name: frame[name].dt.date for name in frame.select_dtypes("datetime")}
    table = pa.Table.from_pandas(_escape_formulas(frame).assign(**dates), preserve_index=False)
    rows = pa.BufferOutputStream()
    csv.write_csv(table, rows, csv.WriteOptions(include_header=False))
    return to_csv(frame.head(0)) + rows.getvalue().to_pybytes().decode()


def _escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    texts = {name: frame[name].map(_escape_formula) for name in frame.select_dtypes(["str", "object"])}
    return frame.assign(**texts).rename(columns=_escape_formula)


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value


def to_json(frame: pd.DataFrame) -> str:
    """Serialize `frame` as a JSON list of records, with dates and timestamps in ISO 8601."""
    dates = {name: frame[name].dt.strftime("%Y-%m-%d") for name in frame.select_dtypes("datetime")}
    return frame.assign(**dates).to_json(orient="records", date_format="iso", double_precision=15, indent=1)
