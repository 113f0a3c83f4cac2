"""A day of player props, from a file and a mock Odds API on loopback, checked against independent calculations."""

import io
import math

import pandas as pd
import pytest
from scipy import optimize, stats

import salad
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
    merge_frames,
    read_workspace_files,
    set_clock,
    truncate_frames,
)

pytestmark = pytest.mark.slow
EARLY = 2022020032
LATE = 2022020031
EVENTS = "v4/sports/icehockey_nhl/events"
KEY = "made-up-key"
NAMES = ["Aaro Virtanen", "Björn Sjöholm", "Cole O'Dwyer"]
UNCAPPED = {"stakes": {"game_cap": 0.2, "night_cap": 1, "bankroll": 1000}}
MARGIN = 1.04


def compute_p_over_shots(mean, line):
    """Shots are negative binomial, with a shape of 40."""
    return stats.nbinom.sf(math.floor(line), 40, 40 / (40 + mean))


def convert_to_american(p):
    return round(100 * (1 - p) / p if p <= 0.5 else -100 * p / (1 - p))


def convert_to_decimal(price):
    return 1 + (price / 100 if price > 0 else -100 / price)


def build_price_pair(p_over):
    return convert_to_american(p_over * MARGIN), convert_to_american((1 - p_over) * MARGIN)


def devig_pair(price, other_price):
    """The odds-ratio method takes the geometric mean of the two sides' odds."""
    return 1 / (1 + math.sqrt((convert_to_decimal(price) - 1) / (convert_to_decimal(other_price) - 1)))


def compute_edge_and_stake(p, market_p, price):
    """Halfway in logits is the geometric mean of the odds, and the stake is a fifth of Kelly's."""
    odds = math.sqrt(p / (1 - p) * market_p / (1 - market_p))
    edge = odds / (1 + odds) * convert_to_decimal(price) - 1
    return edge, 0.2 * edge / (convert_to_decimal(price) - 1)


def project_players(**options):
    return salad.project_players(None, TINY, UNCAPPED, offline=True, **options).set_index("player_id")


def import_prices(directory, *rows):
    path = directory / f"props at {calendar.now():%H%M}.csv"
    lines = [",".join(map(str, (f"{TODAY:%Y-%m-%d}", *row, calendar.now().isoformat()))) for row in rows]
    path.write_text(
        "\n".join(["date,player,market,line,over,under,book,timestamp", *lines]), encoding="utf-8"
    )
    assert salad.import_odds(path).left_out.empty


def serve_markets(server, game_id, *markets):
    """List tonight's games, and give one of them DraftKings' prices in these markets."""
    events = {
        game.game_id: {
            "id": f"e{game.game_id}",
            "commence_time": f"{game.start_utc:%Y-%m-%dT%H:%M:%SZ}",
            "home_team": TEAMS[game.home].name,
            "away_team": TEAMS[game.away].name,
        }
        for game in get_full_tables().games.query("date == @TODAY").itertuples()
    }
    server.documents[EVENTS] = list(events.values())
    stamped = [market | {"last_update": calendar.now().isoformat()} for market in markets]
    for game, event in events.items():
        books = [{"key": "draftkings", "markets": stamped}] if game == game_id else []
        server.documents[f"{EVENTS}/e{game}/odds"] = event | {"bookmakers": books}


def build_feed_market(key, player, line, prices):
    outcomes = [
        {"name": side, "description": player, "point": line, "price": price}
        for side, price in zip(("Over", "Under"), prices, strict=True)
    ]
    return {"key": key, "outcomes": outcomes}


@pytest.fixture
def regulars(morning):
    """The projections of three skaters who are sure to dress in the early game, and who have been given names."""
    rows = project_players().query(f"game_id == {EARLY} and position == 'F' and chance > 0.92 and games > 10")
    dressed = get_full_tables().read("skaters").query(f"game_id == {EARLY}").player_id
    chosen = rows[rows.index.isin(dressed)].nlargest(3, "shots").assign(name=NAMES)
    known = get_frames()["players"].set_index("player_id")
    merge_frames(players=known.loc[chosen.index].assign(name=NAMES).reset_index())
    return [row for _, row in chosen.reset_index().iterrows()]


@pytest.fixture
def server(morning, monkeypatch):
    monkeypatch.setenv("ODDS_API_KEY", KEY)
    with ReplayServer(SyntheticLeague(get_full_tables()), monkeypatch) as replay:
        yield replay


def test_props_end_to_end_with_scratch_and_moved_line(regulars, server, tmp_path, monkeypatch, cli, caplog):
    shooter, scorer, scratched = regulars

    # In the morning a file has two players' shots, and The Odds API has a third's points.
    set_clock(monkeypatch, hour=10)
    p_shots = compute_p_over_shots(shooter.shots, 2.5)
    p_scratched = compute_p_over_shots(scratched.shots, 1.5)
    p_no_point = math.exp(-scorer.points)
    shots_prices = build_price_pair(p_shots - 0.09)
    scratched_prices = build_price_pair(p_scratched - 0.09)
    points_prices = build_price_pair(1 - p_no_point + 0.09)
    import_prices(
        tmp_path,
        (shooter["name"], "SOG", 2.5, *shots_prices, "fanduel"),
        (scratched.player_id, "player_shots_on_goal", 1.5, *scratched_prices, "fanduel"),
    )
    serve_markets(server, EARLY, build_feed_market("player_points", "Bjorn Sjoholm", 0.5, points_prices))
    with caplog.at_level("INFO", "salad"):
        morning = project_players(fetch_prices=True, markets=["shots", "points"], team=shooter.team)
    assert "up to 2 credits" in caplog.text and server.credits == 499

    advised = {
        shooter.player_id: ("over", shots_prices[0], p_shots, devig_pair(*shots_prices)),
        scratched.player_id: ("over", scratched_prices[0], p_scratched, devig_pair(*scratched_prices)),
        scorer.player_id: ("under", points_prices[1], p_no_point, 1 - devig_pair(*points_prices)),
    }
    stakes = {}
    for player, (side, price, p, market_p) in advised.items():
        edge, stakes[player] = compute_edge_and_stake(p, market_p, price)
        row = morning.loc[player]
        assert [row.side, row.best_price] == [side, price]
        assert [row.edge, row.stake] == pytest.approx([edge, stakes[player]], rel=1e-4)
        worst = row[f"{side}_worst_price"]
        assert (
            compute_edge_and_stake(p, market_p, worst)[0]
            >= 0.02
            > compute_edge_and_stake(p, market_p, worst - 1)[0]
        )
    assert (morning.stake > 0).sum() == 3 and salad.read_ledger().empty
    salad.forecast_games(None, TINY, UNCAPPED, offline=True, jobs=1)

    # At noon one of them is scratched. His advice is withdrawn, and the others' stands with its price and time.
    set_clock(monkeypatch, hour=11.5)
    noon = salad.forecast_games(None, TINY, UNCAPPED, offline=True, out=[scratched["name"]], jobs=1).iloc[0]
    amount = 1000 * stakes[shooter.player_id]
    assert (
        f"Aaro Virtanen over 2.5 shots {shots_prices[0]:+d} fanduel {amount:.0f} at 10:00 ET" in noon.advised
    )
    assert "O'Dwyer" not in noon.advised
    assert noon.withdrawn.startswith("Cole O'Dwyer over 1.5 shots") and "may not play" in noon.withdrawn
    added_at_noon = salad.advised_bets()[3:]

    # Near puck drop the shots line has moved up a whole shot. Nothing later is known of the points.
    set_clock(monkeypatch, hour=18.5)
    closing_prices = build_price_pair(compute_p_over_shots(shooter.shots + 0.3, 3.5))
    import_prices(tmp_path, (shooter["name"], "SOG", 3.5, *closing_prices, "fanduel"))

    played = truncate_frames(get_frames(), TODAY + DAY)
    box = played["skaters"]
    played["skaters"] = box[~(box.game_id.eq(EARLY) & box.player_id.eq(scratched.player_id))]
    merge_frames(**{name: rows for name, rows in played.items() if name != "players"})
    set_clock(monkeypatch, TODAY + DAY)

    counts = box[box.game_id.eq(EARLY)].set_index("player_id")
    shots_won = counts.shots[shooter.player_id] > 2.5
    under_won = counts.goals[scorer.player_id] + counts.assists[scorer.player_id] == 0
    profits = {
        shooter.player_id: stakes[shooter.player_id] * (shots_won * convert_to_decimal(shots_prices[0]) - 1),
        scorer.player_id: stakes[scorer.player_id] * (under_won * convert_to_decimal(points_prices[1]) - 1),
        scratched.player_id: 0,
    }
    settled = salad.advised_bets()
    bets = settled[:3].set_index("player_id")
    assert bets.profit.to_dict() == pytest.approx(profits, rel=1e-4)
    assert bets.result[scratched.player_id] == "void"

    closing_mean = optimize.brentq(
        lambda mean: compute_p_over_shots(mean, 3.5) - devig_pair(*closing_prices), 0.1, 10
    )
    value = compute_p_over_shots(closing_mean, 2.5) * convert_to_decimal(shots_prices[0]) - 1
    assert bets.clv[shooter.player_id] == pytest.approx(value, abs=0.002)
    assert pd.isna(bets.clv[scorer.player_id])

    # His teammates may have gained from the scratch, and any stake that was added for that counts as well.
    added = settled[3:].groupby("market").profit.sum()
    assert set(added_at_noon.player_id) <= {shooter.player_id, scorer.player_id}
    by_market = pd.read_csv(io.StringIO(cli("record", "--by", "market", "--format", "csv").out))
    assert by_market.set_index("market").profit.to_dict() == pytest.approx(
        {
            "player_shots": profits[shooter.player_id] + added.get("player_shots", 0),
            "player_points": profits[scorer.player_id] + added.get("player_points", 0),
        },
        rel=1e-4,
    )
    printed = cli("record").out
    assert "By book" in printed and "draftkings" in printed
    assert not any(KEY.encode() in content for content in read_workspace_files(tmp_path / "home").values())


def test_only_players_prices_option_spends_credits(regulars, server, cli):
    serve_markets(server, EARLY, build_feed_market("player_goals", NAMES[0], 0.5, (200, -260)))
    for command in (["forecast", "--jobs", 1], ["markets"], ["players"]):
        assert cli(*command, "--config", TINY).status == 0
    assert cli("odds", "now").status == 0
    assert not server.find_requests("/events")

    bought = cli("players", "--prices", "--config", TINY)
    assert "up to 8 credits" in bought.err and "499 credits left" in bought.err
    assert "draftkings" in bought.out and KEY not in bought.err


def test_prices_are_not_fetched_without_key_or_credits(regulars, server, cli, monkeypatch):
    serve_markets(server, EARLY, build_feed_market("player_goals", NAMES[0], 0.5, (200, -260)))
    server.credits = 7
    refused = cli("players", "--prices", "--offline", "--config", TINY)
    assert refused.status == 1 and "only 7 are left" in refused.err
    monkeypatch.delenv("ODDS_API_KEY")
    assert "ODDS_API_KEY" in cli("players", "--prices", "--offline", "--config", TINY).err
    assert not server.find_requests("/odds")


def test_failed_game_request_does_not_affect_other_games(regulars, server, caplog):
    serve_markets(server, EARLY, build_feed_market("player_goals", NAMES[0], 0.5, (200, -260)))
    del server.documents[f"{EVENTS}/e{LATE}/odds"]
    assert project_players(fetch_prices=True).best_price.notna().sum() == 1
    assert "No players' prices for CGY at ANA" in caplog.text and KEY not in caplog.text


def test_one_sided_price_is_excluded_from_consensus(regulars, tmp_path):
    scorer, other, _ = regulars
    p_goal = 1 - math.exp(-scorer.goals)
    both_sides = build_price_pair(p_goal)
    anytime = convert_to_american(p_goal - 0.05)
    import_prices(
        tmp_path,
        (scorer["name"], "player_goals", 0.5, *both_sides, "fanduel"),
        (scorer["name"], "player_goal_scorer_anytime", "", anytime, "", "betmgm"),
        (other["name"], "player_goal_scorer_anytime", "", 2000, "", "betmgm"),
    )
    rows = project_players()
    best = rows.loc[scorer.player_id]
    assert best.book == "betmgm"
    assert best.edge == pytest.approx(
        compute_edge_and_stake(p_goal, devig_pair(*both_sides), anytime)[0], rel=1e-4
    )
    assert rows.loc[other.player_id, ["stake", "no_stake"]].tolist() == [0, "one side priced"]
    assert salad.read_ledger().empty


def test_doubtful_or_new_player_gets_no_stake(regulars, tmp_path):
    newcomer = regulars[0].player_id
    doubtful = project_players().query("position != 'G' and 0.02 < chance < 0.85").index[0]
    earlier = truncate_frames(get_frames())["skaters"]
    his_games = earlier[earlier.player_id.eq(newcomer)].sort_values("game_id")
    earlier.loc[his_games.index[:-9], "player_id"] = 9_000_001
    merge_frames(skaters=earlier)

    projected = project_players()
    offers = [
        (
            player,
            "SOG",
            1.5,
            *build_price_pair(compute_p_over_shots(projected.shots[player], 1.5) - 0.09),
            "fanduel",
        )
        for player in (newcomer, doubtful)
    ]
    import_prices(tmp_path, *offers)
    rows = project_players().loc[[newcomer, doubtful]]
    assert rows.no_stake.tolist() == ["too few games", "may not play"] and not rows.stake.any()


def test_unpriced_player_has_worst_prices_for_main_line(regulars, cli):
    shooter = regulars[0]
    row = project_players().loc[shooter.player_id]
    nearest_to_even = min(
        (1.5, 2.5, 3.5), key=lambda line: abs(compute_p_over_shots(shooter.shots, line) - 0.5)
    )
    assert [row.market, row.line] == ["player_shots", nearest_to_even]

    # The worst price itself stands for the market, less the usual margin of 6.7%.
    row = project_players(markets=["SOG"], line=3.5).loc[shooter.player_id]
    p_over = compute_p_over_shots(shooter.shots, 3.5)
    for p, price in ((p_over, row.over_worst_price), (1 - p_over, row.under_worst_price)):
        assert compute_edge_and_stake(p, 1 / convert_to_decimal(price) / 1.067, price)[0] == pytest.approx(
            0.02, abs=0.003
        )
    assert "over_from" in cli("players", "--offline", "--config", TINY).out
    assert salad.read_ledger().empty
