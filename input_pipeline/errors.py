"""The one exception that stands for a user's mistake."""


class UserError(Exception):
    """Bad input or settings. The command line prints the message alone, without a traceback."""
