"""The one exception that callers are meant to catch."""


class UsageError(Exception):
    """The request or its input is at fault. The message is one line and names the cause."""
