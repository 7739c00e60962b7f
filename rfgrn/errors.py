"""The error that users can act on."""


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message is one line: cause, then remedy."""
