"""The effect of each outside call, as TOML."""
