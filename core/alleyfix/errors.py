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


def valid_text(text: str, what: str) -> str:
    """A terminal in another encoding, or a JSON escape, can leave half a character, which nothing can store or send."""
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise InputError(f"{what} is not valid Unicode: it has a lone surrogate")
    return text
