"""Every failure is an `Error`. One that the server reports carries the server's message."""


class Error(Exception):
    pass


class InvalidArgument(Error, ValueError):
    """The request is invalid regardless of the server's state."""


class FailedPrecondition(Error):
    """The request is well formed, but these data or this model cannot serve it."""


class NotFound(Error, LookupError):
    pass


class AlreadyExists(Error):
    pass


class LimitExceeded(Error):
    """The message names the limit."""


class Cancelled(Error):
    pass


class DeadlineExceeded(Error, TimeoutError):
    pass


class Unauthenticated(Error):
    pass


class PermissionDenied(Error):
    pass


class Unavailable(Error, ConnectionError):
    """The server cannot be reached. A later retry may succeed."""


class DataLoss(Error):
    """A stored model or an imported file is corrupt."""


class DriftfieldWarning(UserWarning):
    """A diagnostic on the data, an excluded column, or a truncated result."""
