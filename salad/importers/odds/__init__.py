"""Imports odds from users' files, public archives and The Odds API."""
