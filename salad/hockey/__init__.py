"""The rules of the league, each stated once: the game, teams, seasons, standings and the rink."""
