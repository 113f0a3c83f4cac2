# Retunes the weights in configs/weights/ratings.yaml, by compass search.
#   salad sweep configs/examples/retune_ratings.yaml --out tuned
# The winner's `features.weights` is the new file. Every trial rebuilds the ratings, so try `--trials 10` first.
# The weights under `value` are excluded, since the winner model does not use them.
base: lean
search_seasons: 2011-2019
confirm_seasons: 2020-2023
trials: 250
nudge:
  features.weights.k: 0.5
  features.weights.war: 0.5
  features.weights.goalie: 0.5
  features.weights.fatigue: 0.5
  features.weights.k.goals.summer_keeps: 0.1
  features.weights.k.shots.summer_keeps: 0.2
  features.weights.k.attempts.summer_keeps: 0.2
  features.weights.k.xg.summer_keeps: 0.2
  features.weights.war.prime_age: 0.05
  features.weights.goalie.prime_age: 0.05
