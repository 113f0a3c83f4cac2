# Not one of the article's seven: a rating or two for each cause of a result. Every sub-model of `default` sees them.
features:
  - diff.rating.{k,goals,form}
  - diff.team.{shots_ev_diff60.decay6,rebound,playoff_race}
  - diff.roster.{war,impact,team_shots_allowed.decay8}
  - diff.goalie.{war,goals_against60.decay120,shots_against60.last20}
  - diff.rest.{fatigue,long_break}
  - game.neutral_site
