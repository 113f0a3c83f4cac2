"""Whole seasons of results, box scores, names, stars and plays, from sportsdataverse's files (CC BY 4.0)."""
