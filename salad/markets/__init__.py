"""The score grid and the registry of markets, each with its spellings, probabilities and settlement."""
