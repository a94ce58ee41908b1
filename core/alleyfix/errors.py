"""Failures whose message is meant for the user: one line that names the cause."""


class AlleyfixError(Exception):
    """Something went wrong that the input does not explain."""


class InputError(AlleyfixError):
    """A file, option or request is at fault, and trying again will not help."""


class NotFoundError(InputError):
    """A request names something that is not there."""


class UnavailableError(AlleyfixError):
    """A server or device cannot be used just now."""


class OverloadedError(UnavailableError):
    """A server is at one of its limits."""


class LateError(UnavailableError):
    """A deadline passed."""


class UnknownTokenError(InputError):
    """A token is missing, wrong or revoked."""


class ForbiddenError(InputError):
    """A token's role does not allow this."""
