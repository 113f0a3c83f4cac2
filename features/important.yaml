# Set 5: the features that a forest, grown inside each fold, finds most important.
features: ["*"]
importance: {keep: 1079, trees: 10000, rows_per_tree: 200, features_per_tree: 100}
