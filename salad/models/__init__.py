"""The sub-models that forecast a game's winner, the ensembles that combine them, and the totals model."""
