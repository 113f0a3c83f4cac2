"""The `salad explain` command."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import salad
from salad.cli.options import (
    ConfigOption,
    Format,
    FormatOption,
    GoalieOption,
    HomeOption,
    InOption,
    OutOption,
    SetOption,
)
from salad.cli.output import print_frame, print_heading

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer()
POINTS_STYLE = {"points": "+z.2f"}


@app.command()
def explain(
    game: Annotated[str, Argument(help="The league's id, as in 2023020001, or a team, as in TOR.")],
    date: Annotated[
        str | None, Option(help="The team's date. Default: today, or else its latest game.")
    ] = None,
    top: Annotated[int, Option(min=1, help="The number of features in the table for each group.")] = 5,
    config: ConfigOption = None,
    overrides: SetOption = None,
    goalie: GoalieOption = None,
    skater_in: InOption = None,
    out: OutOption = None,
    home: HomeOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Show what each feature and each sub-model adds to one game's forecast."""
    from salad.forecast.lineup_overrides import collect_lineup_overrides

    rows = salad.explain(
        game, date, config, overrides, collect_lineup_overrides(goalie, skater_in, out), home
    )
    if format.is_data:
        print_frame(rows, format)
        return
    matchup = rows.iloc[0]
    print(
        f"{matchup['away']} at {matchup['home']}, game {matchup['game_id']}: {matchup['home']} has "
        f"{matchup['p_home']:.1%}. Each table's points add up to {100 * matchup['p_home'] - 50:+z.2f} from 50%."
    )
    by_kind = dict(list(rows.groupby("kind")))
    print_heading("Groups of features")
    print_frame(by_kind["group"][["name", "points"]], format, POINTS_STYLE)
    print_heading("Features")
    features = _select_top_features(by_kind["feature"], by_kind["group"]["group"], top)
    print_frame(features, format, POINTS_STYLE | {"value": "z.4g"})
    print_heading("Sub-models")
    sub_models = by_kind["sub_model"][["name", "value", "points"]].rename(columns={"value": "p_home"})
    print_frame(sub_models, format, POINTS_STYLE | {"p_home": ".1%"})


def _select_top_features(features: pd.DataFrame, groups: pd.Series, row_count: int) -> pd.DataFrame:
    """Return the first `row_count` of `features` in each of `groups`, each followed by the sum of the others."""
    import pandas as pd

    records = []
    for group in groups.unique():
        rows = features[features["group"] == group]
        records += rows[:row_count].to_dict("records")
        if len(others := rows[row_count:]):
            records.append(
                {"group": group, "name": f"{len(others):,} more", "points": others["points"].sum()}
            )
    return pd.DataFrame(records, columns=["group", "name", "value", "points"])
