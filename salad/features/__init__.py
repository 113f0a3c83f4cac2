"""Pre-game features, each computed only from games before the forecast date."""
