"""Migrations from every older stored format to the current one. No other module handles older formats.

Each function converts data in memory. A file changes only when it is next written.
"""

from collections import defaultdict
from typing import Any

import pandas as pd
import pyarrow as pa

from salad.data.price_views import VIEWS, convert_from_view
from salad.data.schemas import SCHEMAS
from salad.data.tables import Tables

Document = dict[str, Any]


def upgrade_manifest(manifest: Document) -> Document:
    """Add the lists of `damaged` files and `rejections`, which the store's formats 1 to 3 lack."""
    return manifest if manifest["format_version"] >= 4 else manifest | {"damaged": [], "rejections": []}


def upgrade_tables(tables: Tables) -> Tables:
    """Move all prices into `book_prices`. Format 1 stored `odds` and `quotes`, and format 2 `prices`."""
    current = {key: part for key, part in tables.parts.items() if key[0] not in VIEWS}
    if len(current) == len(tables.parts):
        return tables
    old_parts = defaultdict(list)
    for (name, _), part in tables.parts.items():
        if name in VIEWS:
            old_parts[name].append(part.chunks[0].decode().cast(SCHEMAS[name].arrow))
    prices = pd.concat(
        convert_from_view(name, pa.concat_tables(parts).to_pandas()) for name, parts in old_parts.items()
    )

    # Format 2 packed a file's name and mark into `origin`, and ordered its imports by time.
    packed = pd.Series(prices["origin"].dropna().unique(), dtype="str")
    unpacked = packed.str.extract(r"(?s)^(.*?)(?: #([0-9a-f]{6}))?$").set_axis(packed)
    prices = prices.assign(
        origin=prices["origin"].map(unpacked[0]).astype("str"),
        origin_mark=prices["origin"].map(unpacked[1]).astype("str"),
        import_number=prices["seen_utc"].rank(method="dense").astype("Int32"),
    )
    rows = pa.Table.from_pandas(prices, SCHEMAS["book_prices"].arrow, preserve_index=False)
    return Tables(current, tables.simulated).merge_rows({"book_prices": rows.replace_schema_metadata()})


def upgrade_ledger_entry(entry: Document) -> Document:
    """Add the list of `stakes`, which format 1 lacks, and convert `prices` to the long form of format 3."""
    if entry["format_version"] < 2:
        entry = entry | {
            "run": 0,
            "stakes": [_convert_game_to_stake(game) for game in entry["games"] if game["stake"]],
        }
    if entry["format_version"] < 3:
        prices = [price for offer in entry["prices"] for price in _convert_offer_to_prices(offer)]
        stakes = [stake | {"player_id": None} for stake in entry["stakes"]]
        entry = {"run": 0} | entry | {"prices": prices, "stakes": stakes}
    return entry


def _convert_game_to_stake(game: Document) -> Document:
    return {
        "game_id": game["game_id"],
        "market": "moneyline",
        "line": None,
        "side": "home" if game["side"] == game["home"] else "away",
        "price": game["best_price"],
        "book": game.get("book"),
        "stake": game["stake"],
    }


def _convert_offer_to_prices(offer: Document) -> list[Document]:
    """Return the two prices of `offer`. An untimed offer has its timing in `book`, as in `line close`."""
    is_timed = offer["quoted_utc"] is not None
    shared = {
        "game_id": offer["game_id"],
        "market": "moneyline",
        "player_id": None,
        "line": None,
        "book": offer["book"] if is_timed else "unknown",
        "timing": "pregame" if is_timed else offer["book"].split()[-1],
        "quoted_utc": offer["quoted_utc"],
    }
    return [shared | {"side": side, "price": offer[f"{side}_ml"]} for side in ("home", "away")]


def upgrade_ledger(entries: list[Document]) -> list[Document]:
    """Convert the cumulative stakes of format 1 to increments, given upgraded `entries`, oldest first."""
    highest: dict[tuple, float] = defaultdict(float)
    for entry in entries:
        if entry["format_version"] < 2:
            for stake in entry["stakes"]:
                selection = (entry["date"], stake["game_id"], stake["side"])
                before = highest[selection]
                highest[selection] = max(before, stake["stake"])
                stake["stake"] = highest[selection] - before
    return entries


def upgrade_saved_news(document: Document) -> Document:
    """Convert format 1's `out_until`, which maps a player to a date, to a list of `reports`."""
    if document["format_version"] >= 2:
        return document
    undated = {"team": None, "status": "out", "date": None, "seen_utc": None}
    absences = dict(document["out_until"]).items()
    reports = [{"player_id": int(player), "until": until} | undated for player, until in absences]
    return document | {"reports": reports}


def upgrade_bets(document: Document) -> Document:
    """Prefix format 1's player markets, which are bare statistics, with `player_`."""
    if document["format_version"] >= 2:
        return document
    bets = [
        bet if bet["player_id"] is None else bet | {"market": f"player_{bet['market']}"}
        for bet in document["bets"]
    ]
    return document | {"bets": bets}


def upgrade_run(record: Document) -> Document:
    """Add the fields that format 1 lacks, and `empty_tables` with the columns of the tables that it lacks."""
    if record["format_version"] >= 2:
        return record | {"empty_tables": {}}
    empty_tables = {"markets": ["gap_low", "gap_high"], "bets_by_edge": []}
    return record | {"overrides": "", "gap_games": None, "empty_tables": empty_tables}
