"""Times the import and the listing of simulated bets on real games, and checks how each was parsed.

python -m benchmarks.bets [TABLES] [--bets 20000]
"""

import argparse
import random
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import salad
from benchmarks import measure
from salad.data.tables import Tables
from salad.hockey.teams import TEAMS

# Each template maps to its expected market.
TEMPLATES = {
    "{team} Moneyline {game}": "moneyline",
    "{game}: {nickname} to win in regulation": "three_way",
    "{nickname} -1.5 Puck Line {game}": "puck_line",
    "{code} to win by {count}+ goals": "puck_line",
    "Under {total} Total Goals {game}": "total",
    "{code} o{total}": "total",
    "Over {line} {team}: Team Total Goals {game}": "team_total",
    "{nickname} to score {count} or more goals": "team_total",
    "Over {line} {skater} ({code}): Shots {game}": "player_shots",
    "{skater} Under {line} Shots on goal by the player - Inc. OT: {skater} {game}": "player_shots",
    "{skater} to record {count}+ shots on goal": "player_shots",
    "{skater} Anytime Goalscorer": "player_goals",
    "{count}+ {skater} Points {game}": "player_points",
    "{skater} u0.5 assists": "player_assists",
    "Under {saves} {goalie} Total Saves {game}": "player_saves",
    "{team} 1st Period Moneyline {game}": "other",
    "{team} Moneyline {game} | Over {total} Total {game}": "other",
}


def simulate_bets(tables: Tables, count: int) -> pd.DataFrame:
    """Return `count` simulated bets on games of every season, each with its expected `game_id` and `market`."""
    rng = random.Random(1)
    names = tables.players["name"]
    appearances = tables.read("skaters", columns=["game_id", "is_home", "player_id"]).sample(
        count, random_state=1
    )
    goalies = tables.read("goalies").query("starter")[["game_id", "is_home", "player_id"]]
    appearances = appearances.merge(goalies.rename(columns={"player_id": "goalie_id"}), how="left")
    rows = []
    for game in appearances.merge(tables.games).itertuples():
        code = game.home if game.is_home else game.away
        template = rng.choice(list(TEMPLATES))
        text = template.format(
            code=code,
            team=TEAMS[code].name,
            nickname=TEAMS[code].nickname,
            game=f"{TEAMS[game.away].name} {rng.choice(['@', 'at'])} {TEAMS[game.home].name}",
            skater=names.get(game.player_id),
            goalie=names.get(game.goalie_id),
            count=rng.randint(2, 4),
            line=rng.randint(1, 3) + 0.5,
            total=rng.choice([5.5, 6, 6.5]),
            saves=rng.randint(22, 31) + 0.5,
        )
        rows.append(
            {
                "game_id": game.game_id,
                "market": TEMPLATES[template],
                "date": game.date,
                "placed": game.start_utc - pd.Timedelta(seconds=rng.randint(60, 8 * 3600)),
                "bet": text,
                "price": round(rng.uniform(1.4, 4), 2),
                "stake": rng.randint(1, 200),
                "book": rng.choice(["Book A", "Book B", "Book C"]),
            }
        )
    return pd.DataFrame(rows)


def build_sheets(bets: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the bets as a plain sheet, and as a tracker's export that has only the time of placing."""
    export = pd.DataFrame(
        {
            "bet_id": [f"ticket-{number}" for number in bets.index],
            "sportsbook": bets["book"],
            "type": "straight",
            "status": "PLACED",
            "odds": bets["price"],
            "amount": bets["stake"],
            "time_placed": bets["placed"].dt.strftime("%m/%d/%Y %H:%M:%S GMT"),
            "time_placed_iso": bets["placed"].dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
            "bet_info": bets["bet"],
            "leagues": "NHL",
        }
    )
    return {"plain": bets[["date", "bet", "price", "stake", "book"]], "export": export}


def print_parse_accuracy(expected: pd.DataFrame, home: Path) -> None:
    """Print how many bets were parsed correctly, left unparsed, or parsed incorrectly."""
    listed = salad.list_bets(home).sort_values("id", ignore_index=True)
    markets = listed["market"].replace(["home_total", "away_total"], "team_total")
    is_unparsed = markets.eq("other")
    is_correct = markets.eq(expected["market"]) & (is_unparsed | listed["game_id"].eq(expected["game_id"]))
    print(f"  correct {is_correct.sum()}, unparsed {(is_unparsed & ~is_correct).sum()},", end=" ")
    print(f"incorrect {(~is_unparsed & ~is_correct).sum()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="?", type=Path, default=Path("../shared/nhl/tables"))
    parser.add_argument("--bets", type=int, default=20_000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        home = Path(directory) / "home"
        salad.import_tables(arguments.tables, home)
        bets = simulate_bets(salad.load_tables(home), arguments.bets)
        for layout, sheet in build_sheets(bets).items():
            path = Path(directory) / f"{layout}.csv"
            sheet.to_csv(path, index=False)
            (home / "bets.json").unlink(missing_ok=True)
            print(f"{len(sheet):,} bets, {layout}")
            steps = {"import": ["import", path], "import again": ["import", path], "list": ["list"]}
            for step, command in steps.items():
                cost = measure.salad("bets", *command, "--home", home)
                print(f"  {step}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU")
            print_parse_accuracy(bets, home)


if __name__ == "__main__":
    main()
