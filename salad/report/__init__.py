"""Writes the report of a backtest as one self-contained HTML page."""
