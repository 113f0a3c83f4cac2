"""The phrases that mean the same in odds files and in bets, separated by commas."""

OTHER_LEAGUES = """nba, wnba, nfl, mlb, mls, cfl, epl, ufc, ncaa, ncaab, ncaaf, ncaam, cfb, cbb, ahl, khl, shl, ohl,
    whl, echl, pwhl, iihf, liiga, basketball, football, american football, baseball, soccer, tennis, golf"""
PARTIAL_GAME = """1p, 2p, 3p, p1, p2, p3, 1h, 2h, h1, h2, 1q, rest of game, rest of match, excl ot, excluding ot,
    excl overtime, excluding overtime, no ot, no overtime, without ot, without overtime"""
WITH_OVERTIME = """inc ot, incl ot, including ot, includes ot, with ot, ot included, inc overtime, incl overtime,
    including overtime, includes overtime, with overtime, overtime included"""
