"""The one exception that stands for bad input."""


class ValTimingError(ValueError):
    """A problem that the user can fix. The message names the file or setting, and the cause."""
