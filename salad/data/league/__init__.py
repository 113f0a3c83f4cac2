"""The league's API, and the sync that joins it with the season files."""
