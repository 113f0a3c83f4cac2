# One view of a game: what results and box scores show.
features:
  - diff.rating.{goals,shots,elo}
  - diff.team.{goals_net,shots_ev,pp_shots,pim}_diff60.{decay6,decay45}
  - diff.team.{rebound,playoff_race}
  - diff.goalie.{saved_above_average.decay30,goals_against60.decay120,start_share.last10}
  - diff.roster.{goals,assists,plus_minus}.decay100
  - diff.rest.fatigue
  - game.neutral_site
