from tests.small_league import morning, trained

__all__ = ["morning", "trained"]
