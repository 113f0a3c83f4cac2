# Set 2: broad roster quality (52), as means over the lineup, with the starting goalie.
features:
  - "{home,away}.roster.war"
  - diff.roster.{war,war.forwards,war.defence,war.best,impact,age}
  - diff.roster.war_{even_strength,finishing,special_teams,penalties}
  - diff.roster.{stars,goals,assists,plus_minus,team_goals}.{decay25,decay100}
  - diff.roster.{minutes,team_shots,team_xg,corsi_5v5_diff,xg_5v5_diff}.{decay8,decay25,decay100}
  - diff.roster.{shots,own_xg,pp_goals,shooting}.decay100
  - diff.goalie.{war,age,back_to_back,start_share.last10,start_share.last40}
  - diff.goalie.saved_above_{average,expected}.{decay10,decay30,decay120}
