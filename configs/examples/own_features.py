"""A feature function gets a row for each side of each game, and returns numbers under the same index."""

import pandas as pd


def recent_form(teams, history):
    """Return each team's wins in its last five games, and whether it won the last one."""
    # `history` also holds later games. `before` is what keeps them out.
    past = history.teams.before(teams["team"], teams["as_of"]).last(5)
    wins = past.total(past.rows[["wins_for"]].to_numpy())[:, 0]
    return pd.DataFrame(
        {"wins_in_five": wins, "won_last": past.latest(past.rows["wins_for"])}, index=teams.index
    )
