"""The registry of feature families. A family's name is the second part of its features' names."""

from salad.features.family import Family
from salad.utils.registry import Registry

FAMILIES = Registry[type[Family]](
    team="salad.features.families.team:TeamFamily",
    rating="salad.features.families.rating:RatingFamily",
    rest="salad.features.families.rest:RestFamily",
    roster="salad.features.families.roster:RosterFamily",
    league="salad.features.families.team:LeagueFamily",
    goalie="salad.features.families.goalie:GoalieFamily",
)
