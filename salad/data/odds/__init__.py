"""Bookmakers' prices: their arithmetic, and the files and feeds that they arrive in."""
