"""Checks imported offers against their markets and against each other."""

from pathlib import Path

import numpy as np
import pandas as pd

from salad.data.odds.offers import SLOTS, validate_offers
from salad.data.price_views import PRICE_COLUMNS
from salad.data.schemas import OFFER
from salad.importers.odds.schema import OddsImportContext
from salad.tabular.matching import reject_rows


def validate_imported_offers(offers: pd.DataFrame, context: OddsImportContext) -> pd.DataFrame:
    """Apply the rules of each offer's market, and then `validate_offers`."""
    texts = ["market", "timing", "player", "player_code", "reason"]
    rows = offers.reindex(columns=offers.columns.union([*texts, "line"])).reset_index(names="row")
    rows[texts] = rows[texts].astype("str").fillna("")
    timings = {
        text: context.vocabulary.parse_timing(text) or context.timing or ""
        for text in rows["timing"].unique()
    }
    rows["timing"] = rows["timing"].map(timings)
    markets = rows["market"].replace("", "moneyline")
    rows["line"] = rows["line"].astype(float).where(markets.isin(context.list_markets("has_line")))
    has_invalid_line = np.zeros(len(rows), bool)
    for (name, line), indexes in rows.groupby([markets, "line"], dropna=False).indices.items():
        has_invalid_line[indexes] = name in context.markets and not context.markets[name].accepts_line(line)

    is_prop = markets.isin(context.list_markets("is_player_prop"))
    has_player = rows["player"].ne("") | rows["player_code"].ne("")
    reject_rows(rows, is_prop & ~has_player, "no player is named")
    reject_rows(
        rows, has_player & ~is_prop, "a player is named, but " + markets + " is not a player's market"
    )
    rows = rows.assign(
        has_invalid_line=has_invalid_line, is_goalie=markets.isin(context.list_markets("for_goalies"))
    )
    rows = validate_offers(rows.set_index("row"), context.players, context.sides)
    context.mirror_markets(rows, rows["is_swapped"])
    return rows


def split_offers_by_book(offers: pd.DataFrame) -> pd.DataFrame:
    """Split each valid offer whose sides are at different books into a partial offer for each book."""
    books = {
        slot: offers[f"{slot}_book"].mask(offers[f"{slot}_book"].eq(""), offers["book"]) for slot in SLOTS
    }
    parts = []
    is_split = offers["reason"].eq("")
    is_split &= np.logical_or.reduce(
        [books[slot].ne(offers["book"]) & offers[f"{slot}_price"].notna() for slot in SLOTS]
    )
    for slot in SLOTS:
        part = offers.assign(book=books[slot])[is_split & offers[f"{slot}_price"].notna()]
        for other in SLOTS:
            part[f"{other}_price"] = part[f"{other}_price"].where(books[other][part.index].eq(part["book"]))
        parts.append(part)
    split = pd.concat(parts).reset_index(names="offer").drop_duplicates(["offer", "book"]).set_index("offer")
    return pd.concat([offers[~is_split], split]).sort_index(kind="stable").reset_index(drop=True)


def reject_conflicts(offers: pd.DataFrame) -> None:
    """Reject each offer for which another row has different prices, with a reason that names such a row."""
    valid = offers[offers["reason"].eq("")]
    repeated = valid[valid.duplicated(OFFER, keep=False)]
    rows = repeated[["file", "row", *PRICE_COLUMNS]].assign(
        offer=repeated.groupby(OFFER, dropna=False).ngroup()
    )
    rows["version"] = rows.groupby(["offer", *PRICE_COLUMNS], dropna=False).ngroup()
    two_versions = rows.drop_duplicates("version").groupby("offer").head(2)
    pairs = rows.reset_index(names="label").merge(two_versions, on="offer", suffixes=("", "_other"))
    reasons = {
        pair.label: f"{Path(pair.file_other).name}, row {pair.row_other} has other prices for the same game"
        for pair in pairs[pairs["version"] != pairs["version_other"]].itertuples()
    }
    reject_rows(offers, offers.index.isin(reasons), pd.Series(reasons, dtype="str"))
