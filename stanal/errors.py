"""What stanal raises and warns about."""


class InputError(ValueError):
    """A file, label or setting cannot be used. The message names the cause and the cure."""


class StanError(RuntimeError):
    """CmdStan could not be found, installed, compiled or run."""


class FitWarning(UserWarning):
    """A fit finished, but is not to be trusted. The message says why, and what to try."""


def unreadable(path: object, error: OSError) -> InputError:
    """Make the error for a file that the system would not open."""
    return InputError(f"Cannot read {path}: {error.strerror}. Check the path.")


class SamplerError(StanError):
    """Stan ran, but its draws failed their checks."""
