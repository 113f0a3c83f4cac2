"""The user's own bets. Tonight: BUF at CHI, then CGY at ANA."""

import json

import pandas as pd
import pytest

import salad
from salad.hockey import calendar
from salad.utils.errors import InputError, StoreError
from tests.small_league import (
    DAY,
    TODAY,
    build_moneylines,
    get_frames,
    get_full_tables,
    merge_frames,
    run_forecast,
    set_clock,
    truncate_frames,
)

pytestmark = pytest.mark.slow
EARLY = 2022020032


@pytest.mark.parametrize(
    ("text", "market", "line", "side"),
    [
        ("chi", "moneyline", None, "home"),
        ("Buffalo Sabres ML", "moneyline", None, "away"),
        ("CHI -1.5", "puck_line", -1.5, "home"),
        ("Sabres +1\u00bd", "puck_line", -1.5, "away"),
        ("BUF \u22121,5 puck line", "puck_line", 1.5, "away"),
        ("BUF @ CHI o6", "total", 6, "over"),
        ("CHI under 5.5 goals", "total", 5.5, "under"),
        ("CHI in 60", "three_way", None, "home"),
        ("BUF/CHI draw", "three_way", None, "draw"),
        ("BUF team total over 2.5", "away_total", 2.5, "over"),
    ],
)
def test_add_bet_parses_common_forms(morning, text, market, line, side):
    bet = salad.add_bet(text, "+110", 10).iloc[0]
    assert [bet.game_id, bet.market, None if pd.isna(bet.line) else bet.line, bet.side] == [
        EARLY,
        market,
        line,
        side,
    ]


@pytest.mark.parametrize(
    ("text", "price", "stake", "message"),
    [
        ("TOR", 110, 10, "no game on"),
        ("BUF @ CHI", 110, 10, "which side"),
        ("CHI over", 110, 10, "takes a line"),
        ("CHI over 5.75", 110, 10, "whole or half"),
        ("CHI", "soon", 10, "not a price"),
        ("CHI", 110, 0, "above 0"),
        ("CHI and ANA parlay", 110, 10, "parlay.*--other"),
    ],
)
def test_invalid_bet_raises_and_stores_nothing(morning, text, price, stake, message):
    with pytest.raises(InputError, match=message):
        salad.add_bet(text, price, stake)
    assert salad.list_bets().empty


def test_bet_with_game_id_needs_no_team(morning):
    assert salad.add_bet("over 6.5", -110, 10, game_id=EARLY)[["game_id", "bet"]].values.tolist() == [
        [EARLY, "Over 6.5"]
    ]
    with pytest.raises(InputError, match="does not have ANA"):
        salad.add_bet("ANA", -110, 10, game_id=EARLY)
    with pytest.raises(InputError, match="no game 7"):
        salad.add_bet("CHI", -110, 10, game_id=7)


def test_price_text_151_with_decimals_is_decimal(morning):
    prices = [salad.add_bet("Cup", price, 1, other=True).price[0] for price in ("151.00", "151", 151.0)]
    assert prices == [15000, 151, 151]


def test_bets_settle_in_every_market_with_clv(morning, monkeypatch, cli):
    game = get_full_tables().games.set_index("game_id").loc[EARLY]
    scorer = get_full_tables().read("skaters").query(f"game_id == {EARLY} and goals > 0").iloc[0]
    backup = get_full_tables().read("goalies").query(f"game_id == {EARLY} and not starter").iloc[0]
    names = get_full_tables().players.name
    assert cli("bets", "add", "CHI", "-1.5", "--price", "-110", "--stake", "11").status == 0
    salad.add_bet("CHI", 150, 10)
    salad.add_bet(f"CHI over {game.home_score + game.away_score}", 100, 7)
    salad.add_bet(f"{names[scorer.player_id]} anytime goal", 300, 2)
    salad.add_bet(f"{names[backup.player_id]} over 25.5 saves", 100, 3)
    salad.add_bet("=Cup winner", 900, 1, other=True)
    assert set(salad.list_bets().result) == {"open"}

    merge_frames(**truncate_frames(get_frames(), TODAY + DAY))
    merge_frames(
        odds=pd.DataFrame(
            [{"game_id": EARLY, "source": "simulated", "timing": "close", "home_ml": 100, "away_ml": -100}]
        )
    )
    set_clock(monkeypatch, TODAY + DAY)
    covered = game.home_score - game.away_score > 1
    bets = salad.list_bets()
    assert bets.result.tolist() == ["won" if covered else "lost", "won", "push", "won", "void", "open"]
    assert bets.profit[:5].tolist() == pytest.approx([10 if covered else -11, 15, 0, 6, 0]) and bets.clv[
        1
    ] == pytest.approx(0.25)
    salad.settle_bet(6, "lost")
    salad.remove_bet(1)
    assert salad.summarise_bets(salad.list_bets()).loc[0, ["bets", "staked", "profit"]].tolist() == [
        4,
        20,
        20,
    ]
    assert "'=Cup winner" in cli("bets", "list", "--format", "csv").out


def test_import_is_idempotent_and_skips_invalid_rows(morning, tmp_path, caplog):
    sheet = tmp_path / "bets.csv"
    rows = "My bets\n\nDate;Team;Bet type;Selection;Line;Odds;Amount\n24.10.2022;Chicago;Total;Under;6,5;1,91;$20\n"
    sheet.write_text(rows + "24.10.2022;ANA;;;;$2,20;5\n" * 2 + "Total;;;;;;30\n")
    assert salad.import_bets(sheet).bet.tolist() == ["Under 6.5", "ANA", "ANA"]
    assert salad.import_bets(sheet).empty
    sheet.write_text(rows + "24.10.2022;CGY;;;;+120;5\n24.10.2022;ANA;;;;;5\n")
    assert salad.import_bets(sheet).bet.tolist() == ["CGY"]
    assert "row 6: it has no price" in caplog.text


def test_advice_subtracts_placed_bet(morning):
    p = run_forecast(what_if=True).p_home[0] - 0.08
    merge_frames(
        quotes=pd.DataFrame(
            [{"game_id": EARLY, "book": "a", "quoted_utc": calendar.now()} | build_moneylines(p)]
        )
    )
    whole_stake = run_forecast(what_if=True).stake[0]
    salad.add_bet("CHI", 100, 4)
    assert run_forecast(what_if=True).loc[0, ["stake", "no_stake"]].tolist() == [0, "already staked"]
    assert run_forecast(overrides={"stakes.bankroll": 1000}).stake[0] == pytest.approx(whole_stake - 0.004)


def test_corrupt_bets_file_raises_and_is_not_modified(morning):
    for content in ('{"format_version": 1, "bets": [{"id": "one"}]}', json.dumps({"format_version": 2})):
        (morning / "bets.json").write_text(content)
        with pytest.raises(StoreError, match=r"bets\.json"):
            salad.add_bet("CHI", 100, 1)
        assert (morning / "bets.json").read_text() == content
