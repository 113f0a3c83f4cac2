"""`salad players`: each player's projected counts for one day, with his best line."""

from collections.abc import Collection, Sequence

import pandas as pd

from salad.config.loading import ConfigSource, Overrides
from salad.data.store import load_tables, resolve_day
from salad.forecast.lineup_overrides import LineupOverride
from salad.forecast.nightly import prepare_forecast_run
from salad.forecast.player_lines import LINE_COLUMNS, OFFER_COLUMNS
from salad.hockey.calendar import Day
from salad.hockey.teams import filter_games_by_team
from salad.markets.kinds import MARKETS, create_player_markets, resolve_player_market
from salad.players.count_projection import PLAYER_COLUMNS
from salad.players.distributions import price_players, validate_player_line
from salad.utils.errors import InputError
from salad.utils.workspace import Home

PLAYER_FORECAST_COLUMNS = list(
    dict.fromkeys(
        [
            "game_id",
            "team",
            "player_id",
            "name",
            *PLAYER_COLUMNS,
            *LINE_COLUMNS,
            *OFFER_COLUMNS,
            "price_check",
        ]
    )
)


def project_players(
    day: Day = None,
    config: ConfigSource | None = None,
    overrides: Overrides = None,
    offline: bool = False,
    changes: Sequence[LineupOverride] = (),
    home: Home = None,
    markets: Collection[str] = (),
    line: float | None = None,
    team: str | None = None,
    fetch_prices: bool = False,
    what_if: bool = False,
) -> pd.DataFrame:
    """Project each skater's and possible starter's counts, conditional on playing, with his best line.

    The stakes are those that `forecast_games` would advise. Nothing is written to the ledger.

    Parameters
    ----------
    day : str or date, optional
        The day of the games. Default: today in New York.
    config : str, path or Config, optional
        A preset name, a YAML file or a loaded config. By default, the config in `settings`.
    overrides : mapping or sequence of str, optional
        Config overrides, as for `load_config`.
    offline : bool, default False
        Skip the sync and use only stored data.
    changes : sequence of Change
        Lineup overrides. They are not saved.
    home : path, optional
        The workspace directory.
    markets : collection of str
        The player markets to select lines from, such as "shots". Default: all.
    line : float, optional
        A line to price for every player, in place of the projections. Requires exactly one of `markets`.
    team : str, optional
        Return only this team's game.
    fetch_prices : bool, default False
        First fetch prices for the selected markets and games from The Odds API, which uses credits.
    what_if : bool, default False
        Has no effect, since this function records nothing.

    Returns
    -------
    pandas.DataFrame
        A row for each player and game: `game_id`, `team`, `player_id`, `name`, `position`, `chance`, the expected
        counts (`minutes`, `shots`, `goals`, `assists`, `points`, `blocks`, `saves`), `p_goal`, `p_assist`, `p_point`,
        `p_shots_over_2_5`, and the best line's `market`, `line`, `over_worst_price`, `under_worst_price`, `side`,
        `best_price`, `book`, `edge`, `stake`, `amount`, `staked` and `no_stake`, and `price_check`.
        With `line`, `mean`, `p_over`,
        `p_push` and `p_under` replace the counts.

    Examples
    --------
    >>> players = salad.project_players(config="lean", offline=True)
    >>> bool(players["p_goal"].dropna().between(0, 1).all())
    True
    """
    market_names = list(dict.fromkeys(map(resolve_player_market, markets)))
    if line is not None:
        if len(market_names) != 1:
            raise InputError(
                f"line={line:g} requires exactly one market, such as shots, but got {len(market_names)}."
            )
        validate_player_line(line)
    night = prepare_forecast_run(day, config, overrides, offline, home)
    tables = load_tables(home)
    games = tables.calendar[tables.calendar["date"].eq(resolve_day(tables, day))]
    selected_games = filter_games_by_team(team, games)
    if fetch_prices:
        from salad.importers.odds.downloads import fetch_player_prices  # lazy: imports the HTTP clients

        staked_markets = [name for name in night.config.stakes.markets if MARKETS[name].is_player_prop]
        fetch_player_prices(
            selected_games, market_names or staked_markets or list(create_player_markets()), home
        )

    slate = night.issue_slate(changes, what_if=True)
    if slate is None:
        return pd.DataFrame(columns=PLAYER_FORECAST_COLUMNS)
    players = slate.players[slate.players["game_id"].isin(selected_games["game_id"])]
    best_lines = slate.select_best_lines(market_names or list(create_player_markets()), line)
    if line is not None:
        players = price_players(players, create_player_markets()[market_names[0]].statistic, line)
    return players.merge(best_lines)
