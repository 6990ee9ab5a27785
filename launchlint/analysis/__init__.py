"""Runs the IR abstractly and yields facts. Nothing here imports clang or words a message."""
