# Two linear sub-models on the last two seasons, so that the notebooks run in seconds.
train_seasons: 2
target: margin
models:
  key_ridge: {kind: ridge, set: key, penalty: 200}
  team_ridge: {kind: ridge, set: team, penalty: 1000}
stack: {method: shrunk, bags: 3}
