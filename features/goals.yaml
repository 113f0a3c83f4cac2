# One view of a game: the lineups' and goalies' ratings in goals.
features:
  - diff.roster.{value_*,shot_volume.decay25}
  - diff.rating.{k_offence,k_defence}
  - diff.goalie.war
  - diff.rest.fatigue
  - game.neutral_site
