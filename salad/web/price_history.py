"""The books' prices on one game for its page: each book's first and latest offer, and a chart of their movement."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from salad.data.odds.consensus import devig_prices
from salad.data.schemas import OFFER, TIMINGS
from salad.data.tables import Tables
from salad.markets.selections import filter_valid_prices
from salad.report.charts import Axis, Chart, build_linear_axis

LISTED_MARKETS = ("moneyline", "puck_line", "total")
# The first quote is at 0 and the last at 1, which needs room for its step.
TIME_AXIS_END = 1.12
TIME_TICK_POSITIONS = (0, 0.5, 1)


def load_price_history(tables: Tables, fixture: pd.Series) -> pd.DataFrame:
    """Return the pre-game prices of `fixture` in `LISTED_MARKETS`, oldest first, with the de-vigged `market_p`."""
    prices = filter_valid_prices(tables.read_prices([fixture["game_id"]]))
    prices = prices[prices["market"].isin(LISTED_MARKETS) & ~(prices["quoted_utc"] >= fixture["start_utc"])]
    prices = prices.assign(market_p=devig_prices(prices), stage=prices["timing"].map(TIMINGS.index))
    return prices.sort_values(["stage", "quoted_utc"], na_position="first", ignore_index=True)


def summarize_books(history: pd.DataFrame) -> dict[str, dict[tuple[str, str], dict]]:
    """Return the latest main price by book and (market, side), with the book's `first_line` and `first_price`.

    A book's main line is the one whose sides are closest to even.
    """
    imbalance = (history["market_p"] - 0.5).abs().fillna(1)
    imbalance = imbalance.groupby([history[column] for column in OFFER], dropna=False).transform("max")
    key = ["book", "market", "side"]
    most_even_first = history.loc[imbalance.round(9).sort_values(kind="stable").index]
    main_prices = most_even_first.drop_duplicates([*key, "timing", "quoted_utc"]).sort_index()
    first_prices = main_prices.drop_duplicates(key).set_index(key)[["line", "price"]].add_prefix("first_")
    latest_prices = main_prices.drop_duplicates(key, keep="last").join(first_prices, on=key)
    return {
        book: {(price["market"], price["side"]): price for price in prices.to_dict("records")}
        for book, prices in latest_prices.groupby("book")
    }


def build_movement_chart(history: pd.DataFrame, home: str, p_home: float, zone: ZoneInfo) -> Chart | None:
    """Chart each book's probability of a win by `home` over time, with `p_home`, or return None if untimed."""
    quotes = history.query("market == 'moneyline' and side == 'home'").dropna(
        subset=["quoted_utc", "market_p"]
    )
    if quotes["quoted_utc"].nunique() < 2:
        return None
    by_time = quotes.pivot_table(index="quoted_utc", columns="book", values="market_p").ffill()
    start = by_time.index[0]
    duration = by_time.index[-1] - start
    labels = {
        position: _format_tick((start + position * duration).tz_convert(zone))
        for position in TIME_TICK_POSITIONS
    }
    chart = Chart(
        f"The books' chance that {home} wins",
        Axis(0, TIME_AXIS_END, labels),
        build_linear_axis(by_time, p_home, spec=".0%"),
    )
    by_time.index = (by_time.index - start) / duration

    def add_steps(probabilities: pd.Series, style: str, name: str) -> None:
        times = np.append(np.repeat(probabilities.index, 2)[1:], TIME_AXIS_END)
        chart.add_line(times, np.repeat(probabilities, 2), style, name)

    for book in by_time:
        add_steps(by_time[book].dropna(), "faint", "Each book")
    add_steps(by_time.median(axis=1), "ours", "Their median")
    chart.add_line([0, TIME_AXIS_END], [p_home, p_home], "theirs", "Salad")
    return chart


def _format_tick(timestamp: pd.Timestamp) -> str:
    return f"{timestamp:%a} " + f"{timestamp:%I:%M %p}".lstrip("0")
