"""The exceptions. Their messages are the command's, with keywords in place of its flags."""


class Error(Exception):
    """The base of all of modelc's exceptions."""


class InputError(Error, ValueError):
    """A model is malformed, or an array does not fit it."""


class UsageError(Error, ValueError):
    """An option is wrong, or something was used after it was closed."""


class UnsupportedError(Error, NotImplementedError):
    """A valid model needs something that modelc or this machine lacks."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class ArtifactError(Error):
    """A file is no artifact, or is damaged, or is from a newer modelc."""


class RejectedError(Error, ValueError):
    """A run found fault with the values of its inputs, such as an index out of range."""


class OutOfMemoryError(Error, MemoryError):
    """Memory or threads ran out."""
