"""A seeded, simulated league whose true strengths and win probabilities are known."""

from salad.data.simulated.league import SimulatedLeague, simulate_league

__all__ = ["SimulatedLeague", "simulate_league"]
