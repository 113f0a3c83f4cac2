"""Forecasts for one day's games, ratings, season odds, and profiles of teams and players."""
