"""A made-up market, written as the manual says to add one."""

from salad.markets.market import Market


class OddEven(Market):
    spellings = ("parity", "odd or even")
    sides = ("odd", "even")
    opinion = "parity"

    def lead(self, scores, line):
        return (scores.home + scores.away) % 2 - 0.5

    def label(self, side, line, teams):
        return f"{teams['home']} parity {side}"
