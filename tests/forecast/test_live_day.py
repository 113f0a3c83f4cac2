"""End-to-end runs of one day against mock league and ESPN servers, checked against independent calculations."""

import math

import pandas as pd
import pytest

import salad
from salad.data.odds.prices import fair_american
from salad.hockey import calendar
from salad.hockey.teams import TEAMS
from tests.conftest import TINY
from tests.league.replay import ReplayServer
from tests.league.synthetic_api import SyntheticLeague
from tests.small_league import (
    DAY,
    TODAY,
    get_frames,
    get_full_tables,
    set_clock,
    store_frames,
    truncate_frames,
)

pytestmark = pytest.mark.slow

ESPN = "apis/site/v2/sports/hockey/nhl"
MATINEE, EVENING, POSTPONED = 2022020032, 2022020031, 2022020033
STAKES = {"stakes": {"books": ["draftkings"], "game_cap": 0.05, "night_cap": 1, "bankroll": 1000}}


def compute_expected_stake(p, price, other_price):
    """Return `p_bet` and the one-fifth Kelly stake for probability `p` and the decimal `price` and `other_price`."""
    market = 1 / (1 + math.sqrt((price - 1) / (other_price - 1)))
    odds = math.sqrt(p / (1 - p) * market / (1 - market))
    p_bet = odds / (1 + odds)
    return p_bet, 0.2 * (p_bet * price - 1) / (price - 1)


class MockDay:
    """The prices, goalies and injuries that the mock ESPN serves during one day."""

    def __init__(self, server, feed):
        self.server = server
        self.feed = feed
        self.prices = {}
        self.goalies = {}
        self.injuries = []

    def set_prices(self, game, p_home, margin=1.02):
        """Set decimal prices for `game` with overround `margin` and a home win probability near `p_home`."""
        self.prices[game] = 1 / (p_home * margin), 1 / ((1 - p_home) * margin)

    def build_event(self, game):
        """Return the scoreboard event for `game`."""
        fixture = self.feed.fixtures[game]
        teams = [
            {
                "homeAway": side,
                "team": {"displayName": TEAMS[fixture[side]].name},
                "probables": [
                    {"athlete": {"fullName": name}, "status": {"type": "confirmed"}}
                    for name in self.goalies.get(fixture[side], [])
                ],
            }
            for side in ("home", "away")
        ]
        sides = {
            side: {"close": {"odds": price}}
            for side, price in zip(("home", "away"), self.prices.get(game, ()), strict=False)
        }
        odds = [{"provider": {"name": "DraftKings"}, "moneyline": sides}]
        return {
            "competitions": [
                {"date": f"{fixture['start_utc']:%Y-%m-%dT%H:%MZ}", "competitors": teams, "odds": odds}
            ]
        }

    def run_forecast(self, hour, stakes=STAKES, **options):
        """Serve the current state, and return the slate of a forecast at `hour`, indexed by game id."""
        set_clock(self.server.monkeypatch, hour=hour)
        self.server.documents[f"{ESPN}/scoreboard"] = {
            "events": [self.build_event(game) for game in (MATINEE, EVENING, POSTPONED)]
        }
        self.server.documents[f"{ESPN}/injuries"] = {"injuries": self.injuries}
        return salad.forecast_games(None, TINY, stakes, jobs=1, **options).set_index("game_id")


@pytest.fixture
def day(morning, monkeypatch):
    frames = get_frames()
    games = frames["games"].set_index("game_id", drop=False)
    games.loc[MATINEE, "start_utc"] -= pd.Timedelta(hours=7)  # to 13:00
    games.loc[POSTPONED, ["date", "start_utc"]] = games.loc[EVENING, ["date", "start_utc"]].tolist()
    games.loc[POSTPONED, ["home", "away"]] = sorted(
        {*games["home"]} - {*games.loc[[MATINEE, EVENING], ["home", "away"]].stack()}
    )[:2]
    frames["games"] = games.reset_index(drop=True)
    store_frames(truncate_frames(frames))
    feed = SyntheticLeague(get_full_tables().merge_frames({"games": frames["games"]}))
    feed.edits = {
        f"v1/schedule/{date:%Y-%m-%d}": remove_odds for date in pd.date_range("2022-09-01", TODAY + DAY)
    }
    with ReplayServer(feed, monkeypatch) as server:
        yield MockDay(server, feed)


def remove_odds(week):
    """Delete the league's own prices from the schedule document `week`."""
    for game in (game for date in week["gameWeek"] for game in date["games"]):
        for side in ("homeTeam", "awayTeam"):
            game[side].pop("odds", None)


def test_stakes_news_and_record_are_consistent_across_one_day(day, cli, caplog, monkeypatch):
    model = day.run_forecast(9, what_if=True).p_home
    for game in model.index:
        day.set_prices(game, model[game] - 0.07)
    morning, first_prices = day.run_forecast(10), dict(day.prices)
    for game, row in morning.iterrows():
        p_bet, stake = compute_expected_stake(model[game], *first_prices[game])
        assert [row.p_home, row.p_bet, row.stake] == pytest.approx([model[game], p_bet, stake], rel=1e-5)
        assert row.side == row.home and row.amount == pytest.approx(1000 * stake, rel=1e-5)

    # An injury from the feed, and a goalie override that takes precedence over the feed.
    lineups = (
        salad.open_forecaster(config=TINY).forecast().lineups.query(f"game_id == {EVENING} and not is_home")
    )
    visitors, (starter, backup) = lineups.team.iloc[0], lineups[lineups.position == "G"].name[:2]
    star = salad.ratings("skaters", config=TINY).query("team == @visitors").name.iloc[0]
    listed = [{"athlete": {"displayName": name}, "status": "Out"} for name in (star, "Nobody Known")]
    day.injuries, day.goalies = (
        [{"displayName": TEAMS[visitors].name, "injuries": listed}],
        {visitors: [starter]},
    )
    noon = day.run_forecast(12, goalies=[backup], what_if=False).loc[EVENING]
    assert noon.away_news == f"{backup} starts (you); {star} is out (ESPN's injury list)"
    assert star in noon.since_last_run and star in noon.away_changes and "Nobody Known" in caplog.text
    noon_stake = max(
        compute_expected_stake(noon.p_home, *first_prices[EVENING])[1] - morning.stake[EVENING], 0
    )
    noon_stake *= noon_stake >= 0.001 and noon.no_stake != "check the news"
    assert noon.stake == pytest.approx(noon_stake, abs=1e-7)

    # By evening the matinee has a result, the price has moved, a game is postponed and the injury feed fails.
    day.set_prices(EVENING, noon.p_home - 0.115)
    day.feed.schedule_states[POSTPONED] = "PPD"
    day.server.inject_faults("injuries", *[500] * 10)
    salad.add_bet(noon.home, day.prices[EVENING][0], 5)
    evening = day.run_forecast(19)
    assert evening.index.tolist() == [MATINEE, EVENING] and evening.no_stake[MATINEE] == "started"
    assert "is off since the last run" in caplog.text and "No injuries from ESPN" in caplog.text
    evening_game = evening.loc[EVENING]
    assert evening_game.away_goalies == f"{backup} confirmed" and evening_game.p_home == pytest.approx(
        noon.p_home, abs=0.002
    )
    additional_stake = (
        compute_expected_stake(evening_game.p_home, *day.prices[EVENING])[1]
        - morning.stake[EVENING]
        - noon_stake
    )
    assert additional_stake > 0 and evening_game.stake == pytest.approx(additional_stake, rel=1e-4)
    assert day.run_forecast(19.5).stake.tolist() == [0, 0]

    set_clock(monkeypatch, TODAY + DAY)
    salad.sync()
    graded, results = salad.record().set_index("game_id"), get_full_tables().games.set_index("game_id")
    won = results.home_score > results.away_score
    placed = {
        MATINEE: [(morning.stake[MATINEE], first_prices[MATINEE][0])],
        EVENING: [
            (morning.stake[EVENING] + noon_stake, first_prices[EVENING][0]),
            (additional_stake, day.prices[EVENING][0]),
        ],
    }
    profit = [sum(stake * (price * won[game] - 1) for stake, price in bets) for game, bets in placed.items()]
    assert graded.index.tolist() == [MATINEE, EVENING] and graded.profit.tolist() == pytest.approx(
        profit, rel=1e-4
    )
    assert graded.log_loss[EVENING] == pytest.approx(
        -math.log(evening_game.p_home if won[EVENING] else 1 - evening_game.p_home)
    )
    advised = salad.advised_bets()
    assert advised.query(f"game_id == {POSTPONED}")[["result", "profit"]].values.tolist() == [["void", 0]]
    assert salad.summarise_bets(advised).profit[0] == pytest.approx(sum(profit), rel=1e-4)
    logged_bet = salad.list_bets().iloc[0]
    price, other_price = day.prices[EVENING]
    assert [logged_bet.profit, logged_bet.clv] == pytest.approx(
        [5 * (price * won[EVENING] - 1), price / (1 + math.sqrt((price - 1) / (other_price - 1))) - 1],
        rel=1e-4,
    )
    assert f"{sum(profit):+.2%}" in cli("record").out


def build_partner_response(fixture, moneyline, total):
    """Return the partner feed's FanDuel prices for `fixture`, including two markets that resemble the moneyline."""

    def build_team(side, index, over_or_under):
        odds = [
            {"description": "MONEY_LINE_2_WAY_TNB", "value": 900.0, "qualifier": ""},
            {"description": "MONEY_LINE_2_WAY", "value": moneyline[index], "qualifier": ""},
            {"description": "MONEY_LINE_3_WAY", "value": 330.0, "qualifier": "Draw"},
            {"description": "MONEY_LINE_3_WAY", "value": 145.0, "qualifier": ""},
            {"description": "OVER_UNDER", "value": total[index], "qualifier": f"{over_or_under}5.5"},
        ]
        return {"abbrev": fixture[side], "odds": odds}

    game = {
        "startTimeUTC": f"{fixture['start_utc']:%Y-%m-%dT%H:%M:%SZ}",
        "homeTeam": build_team("home", 0, "O"),
        "awayTeam": build_team("away", 1, "U"),
    }
    return {
        "bettingPartner": {"name": "FanDuel"},
        "lastUpdatedUTC": calendar.now().isoformat(),
        "games": [game],
    }


def build_odds_api_response(fixture, moneyline, total):
    """Return The Odds API's BetMGM prices for `fixture`, with the away team first."""
    home = TEAMS[fixture["home"]].name
    away = TEAMS[fixture["away"]].name
    winners = [{"name": away, "price": moneyline[1]}, {"name": home, "price": moneyline[0]}]
    totals = [
        {"name": name, "price": price, "point": 5.5}
        for name, price in zip(("Over", "Under"), total, strict=True)
    ]
    markets = [{"key": "h2h", "outcomes": winners}, {"key": "totals", "outcomes": totals}]
    book = {"key": "betmgm", "last_update": calendar.now().isoformat(), "markets": markets}
    game = {"commence_time": fixture["start_utc"].isoformat(), "home_team": home, "away_team": away}
    return [game | {"bookmakers": [book]}]


def test_best_price_is_selected_across_all_price_sources(day, monkeypatch, caplog):
    def forecast_with_prices(hour, partner, odds_api):
        set_clock(monkeypatch, hour=hour)
        fixture = day.feed.fixtures[EVENING]
        day.server.documents["v1/partner-game/US/now"] = build_partner_response(
            fixture, partner, (-105, -115)
        )
        day.server.documents["v4/sports/icehockey_nhl/odds"] = build_odds_api_response(
            fixture, odds_api, (-120, 100)
        )
        return day.run_forecast(hour, stakes=any_book).loc[EVENING]

    def to_american(p):
        return round(float(fair_american(p)))

    def to_decimal(price):
        return 1 + (price / 100 if price > 0 else -100 / price)

    monkeypatch.setenv("ODDS_API_KEY", "made-up-key")
    any_book = {"stakes": {"game_cap": 0.05, "night_cap": 1, "bankroll": 1000}}
    p_home = day.run_forecast(9, what_if=True).p_home[EVENING]
    caplog.clear()

    # All three books rate the home team lower than the model does, and the partner pays most for it.
    day.set_prices(EVENING, p_home - 0.06)
    partner = to_american(p_home - 0.08), to_american(1 - p_home + 0.10)
    odds_api = to_american(p_home - 0.06), to_american(1 - p_home + 0.08)
    morning = forecast_with_prices(10, partner, odds_api)
    assert not [record for record in caplog.records if record.getMessage().startswith("No ")]
    markets = salad.price_markets(None, TINY, any_book, offline=True, lines=[5.5], what_if=True)
    best = markets[markets.game_id.eq(EVENING) & markets.best_price.notna()].set_index(["market", "side"])
    assert best.book["total"].to_dict() == {"over": "fanduel", "under": "betmgm"}
    assert best.best_price["three_way"].sort_values().tolist() == [145, 145, 330]
    assert (best.book["moneyline", "home"], best.best_price["moneyline", "home"]) == ("fanduel", partner[0])
    first_price = to_decimal(partner[0])
    assert morning.p_home == pytest.approx(p_home) and morning.side == morning.home
    assert morning.stake == pytest.approx(
        0.2 * (morning.p_bet * first_price - 1) / (first_price - 1), rel=1e-4
    )

    # By evening The Odds API's book pays most, and the stake is topped up there.
    day.set_prices(EVENING, p_home - 0.09)
    odds_api = to_american(p_home - 0.105), to_american(1 - p_home + 0.125)
    evening = forecast_with_prices(19, partner, odds_api)
    second_price = to_decimal(odds_api[0])
    total_stake = 0.2 * (evening.p_bet * second_price - 1) / (second_price - 1)
    assert evening.stake == pytest.approx(total_stake - morning.stake, rel=1e-4) and evening.stake > 0

    set_clock(monkeypatch, TODAY + DAY)
    salad.sync()
    result = get_full_tables().games.set_index("game_id").loc[EVENING]
    won = result.home_score > result.away_score
    advised = salad.advised_bets().query(f"game_id == {EVENING} and market == 'moneyline'")
    assert advised.book.tolist() == ["fanduel", "betmgm"]
    profits = [morning.stake * (first_price * won - 1), evening.stake * (second_price * won - 1)]
    assert advised.profit.tolist() == pytest.approx(profits, rel=1e-4)
