"""Data only: a page for each rule, and models of the calls whose bodies are out of sight."""
