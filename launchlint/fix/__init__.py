"""Mend the findings whose remedy is mechanical. `check` imports this only for `--fix` and `--fix-diff`."""
