# One view of a game: who plays, with nothing of the teams' own records.
features:
  - diff.roster.{war,value,impact,age,stars.decay100,minutes.decay8,war.best}
  - diff.roster.{team_shots,corsi_5v5_diff}.decay8
  - diff.goalie.{war,start_share.last10}
  - diff.rest.fatigue
  - game.neutral_site
