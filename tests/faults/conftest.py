from tests.small_league import morning, trained_home

__all__ = ["morning", "trained_home"]
