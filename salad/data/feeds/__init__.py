"""Code shared by all providers: the rate-limited HTTP client, document field types and event normalization."""
