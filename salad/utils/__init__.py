"""Domain-independent utilities: errors, registries, hashing, the workspace, YAML, progress and plots."""
