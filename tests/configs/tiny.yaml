# Two linear sub-models: the whole pipeline in a moment.
target: margin
models:
  ridge: {kind: ridge, set: key, penalty: 200}
  lasso: {kind: bagged_lasso, set: team, bags: 2, penalties: 8, folds: 2, smallest_penalty: 0.03}
stack: {method: shrunk, bags: 3}
