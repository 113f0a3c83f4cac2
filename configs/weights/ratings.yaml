# The weights inside the ratings, chosen on seasons up to 2019-20. A config changes one under `features.weights`,
# as in --set features.weights.fatigue.rested=-0.3.

# K's four filters. Variances are relative to one game's noise. Goals are noisy and slow to trust, while shot counts
# follow a team's form within a couple of weeks.
k:
  goals: {weight: 0.7, drift_per_game: 0.00003, variance_in_autumn: 0.007, summer_keeps: 0.9}
  shots: {weight: 0.25, drift_per_game: 0.02, variance_in_autumn: 0.1, summer_keeps: 0.7}
  attempts: {weight: 0.15, drift_per_game: 0.02, variance_in_autumn: 0.1, summer_keeps: 0.7}
  xg: {weight: 0.2, drift_per_game: 0.001, variance_in_autumn: 0.04, summer_keeps: 0.7}

# A skater's forecast rating.
# Goals a game for each unit of a skater's rate above replacement level. `goals_decay100` is `roster.goals.decay100`.
war:
  box_score_prior:  # where his on-ice impact starts
    goals_decay100: 0.04
    assists_decay100: 0.04
    shots_decay100: 0.006
    plus_minus_decay100: 0.03
    team_shots_decay100: 0.006
    minutes_decay25: 0.001
  impact: 0.55  # the rest of his on-ice results is credited through the parts below
  even_strength: {plus_minus_decay100: 0.03, assists_decay100: 0.1, minutes_decay8: 0.004}
  finishing: {goals_decay100: 0.25, shooting_decay100: 0.2, finishing_decay100: 0.1}
  special_teams: {pp_goals_decay100: 0.4, xg_pp_decay100: 0.05, xg_pk_decay100: 0.1}
  penalties: {penalty_diff_decay100: 0.08}
  prime_age: 27
  goals_lost_per_year: 0.004

# The same, for WAR, which people read and the totals model adds up. Each weight is about half of what the rate
# foretells of next season's goals while he is on the ice; his linemates have the rest.
value:
  even_offence:
    xg_5v5_created_decay100: 0.07
    xg_5v5_created_decay25: 0.03
    goals_5v5_created_decay100: 0.06
    playmaking_decay100: 0.11
    team_shots_decay100: 0.008
    shot_volume_decay100: 0.008
    minutes_decay25: 0.002
  finishing: {shooting_decay100: 0.08, scoring_decay100: 0.08, scoring_decay25: 0.04}
  power_play: {xg_pp_decay100: 0.12, goals_pp_decay100: 0.1, pp_scoring_decay100: 0.09, playmaking_decay100: 0.03}
  even_defence:
    xg_5v5_allowed_decay100: -0.09
    xg_5v5_allowed_decay25: -0.07
    team_shots_allowed_decay25: -0.008
    team_goals_allowed_decay100: -0.08
    corsi_5v5_diff_decay100: 0.004
    plus_minus_decay100: 0.02
  penalty_kill: {xg_pk_decay100: 0.15, goals_pk_decay100: 0.03}
  penalties: {penalty_diff_decay100: 0.09, pim_decay100: -0.004}
  impact: {even_offence: 0.07, even_defence: 0.05}
  prime_age: 27
  goals_lost_per_year: 0.003

goalie:
  saving:  # how much of each past rate carries into the next game
    saved_above_average_decay10: 0.12
    saved_above_average_decay30: 0.12
    saved_above_average_decay120: 0.12
    saved_above_expected_decay120: 0.08
  prime_age: 27
  goals_lost_per_year: 0.005
  goals_lost_back_to_back: 0.07

fatigue: {back_to_back: 1.0, rested: -0.2, games_in_13_days: 0.15, overnight_travel: 0.025}
