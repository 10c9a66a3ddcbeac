"""Explaining the failure of a stored model by the versions that have changed since it was made."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from stacker.core import StackerError
from stacker.store.origins import versions

# Whether the model in use was made by another version of Python.
OTHER_PYTHON = ContextVar("other_python", default=False)


class LoadError(StackerError):
    """A stored model cannot be unpickled. `cause` is the library's own complaint."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


@contextmanager
def made_with(then: Mapping[str, str], name: str) -> Iterator[None]:
    """Load or run a model that these versions made. If that fails and some have changed, the error names them."""
    now = versions()
    changed = {library: version for library, version in then.items() if now.get(library) != version}
    token = OTHER_PYTHON.set("python" in changed)
    try:
        yield
    except Exception as error:
        # A refusal stands as it is, unless it only passes on a failure to load.
        source = error.__cause__ if isinstance(error.__cause__, LoadError) else error
        is_refusal = isinstance(source, StackerError) and not isinstance(source, LoadError)
        if not changed or is_refusal or isinstance(error, MemoryError | _UpgradeError):
            raise
        cause = source.cause if isinstance(source, LoadError) else f"{type(error).__name__}: {error}"
        listed = ", ".join(f"{library} {old} (now {now.get(library, 'absent')})" for library, old in changed.items())
        raise _UpgradeError(
            f"{name} cannot predict here ({cause.strip().splitlines()[0]}). It was made with {listed}. "
            "Install those versions, or train it again."
        ) from error
    finally:
        OTHER_PYTHON.reset(token)


class _UpgradeError(StackerError):
    """It names the versions already."""
