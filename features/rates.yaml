# One view of a game: plain rates of teams, skaters and goalies, which no weight of ours has been tuned into.
features:
  - diff.team.{goals_all,shots_all,xg_best,pim}_diff60.{decay12,decay45}
  - diff.roster.{goals,assists,shots,minutes,plus_minus,pim,xg_5v5_diff,corsi_5v5_diff}.{decay25,decay100}
  - diff.roster.age
  - diff.goalie.{saved_above_expected.decay30,saved_above_expected.decay120,start_share.last40}
  - diff.rest.{days,back_to_back,games_in_6_days}
  - diff.rating.elo
  - game.neutral_site
