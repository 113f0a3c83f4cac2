"""Per-game projections of player statistics, and their distributions."""
