"""The array indices and sizes of the game simulator.

Within a game, a skater is a lineup slot: 12 forwards, then 6 defencemen, with the best lines first.
A goalie is `STARTER` or `BACKUP`.
"""

from salad.data.schemas import EVENTS
from salad.hockey.rules import FULL_STRENGTH, SKATERS_DRESSED

FORWARDS = 12
DEFENCEMEN = SKATERS_DRESSED - FORWARDS
LINE_SIZE = 3
PAIR_SIZE = 2
MAX_ON_ICE = FULL_STRENGTH + 1  # with the goalie pulled
NO_PLAYER = -1
HOME, AWAY = range(2)
STARTER, BACKUP = range(2)

# The kinds of play, in the order of the `events` table. Goals, shots on goal and misses come first.
GOAL, SHOT, MISS, BLOCK, FACEOFF, HIT, GIVEAWAY, TAKEAWAY, PENALTY = range(len(EVENTS))
SHOT_TYPES = ("wrist", "snap", "slap", "backhand", "tip-in", "deflected", "wrap-around")

# A skater's traits, each a log multiplier. The first three affect strength, and the others only style.
TRAIT_COUNT = 7
OFFENCE, DEFENCE, FINISHING, SHOOTING, PASSING, HITTING, DRAWS = range(TRAIT_COUNT)

# The columns of a play. NETS is the offset of one goalie per side, and ON_ICE of six slots per side.
GAME, PERIOD, SECONDS, EVENT, SIDE, X, Y, SHOT_TYPE, PLAYER, OPPONENT, ASSIST1, ASSIST2, NETS = range(13)
ON_ICE = NETS + 2
PLAY_COLUMN_COUNT = ON_ICE + 2 * MAX_ON_ICE
