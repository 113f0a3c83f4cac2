"""Models of the probability that a shot scores, and the expected goals that come from them."""
