"""What becomes of each recording in a batch."""

from dataclasses import dataclass

from rfgrn.errors import InputError
from rfgrn.score.results import Result


@dataclass(frozen=True)
class Scored:
    """A result and, if one was asked for, its drawing."""

    result: Result
    drawing: str | None = None


@dataclass(frozen=True)
class Failure:
    """One line on why a capture could not be scored, drawn or annotated."""

    file: str
    cause: str


Outcome = Scored | Failure


def failure(file: str, error: Exception, remedy: str = "check it with `rfgrn info`") -> Failure:
    """`remedy` is for an error that nobody foresaw, and so does not come with one."""
    if isinstance(error, InputError):
        return Failure(file, str(error))
    return Failure(file, f"{file}: failed ({type(error).__name__}: {error}); {remedy}")
