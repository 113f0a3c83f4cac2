"""Standings on any date, and the Monte Carlo simulation of the rest of a season."""

from salad.forecast.season.simulation import Uncertainty, simulate_season
from salad.forecast.season.state import standings

__all__ = ["Uncertainty", "simulate_season", "standings"]
