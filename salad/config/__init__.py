"""The config schema, and the loading of presets and config files."""
