"""Requests to stop, from `timeout`, a batch scheduler, `docker stop` or a closed terminal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stopping_as_interrupt() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise `KeyboardInterrupt`, as Ctrl-C does, unless the program handles or ignores them."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main and hasattr(signal, name)]
    taken = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]

    def interrupt(*_: object) -> None:
        # They often come twice, to the process and to its group, and the second must not cut the tidying short.
        for number in taken:
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
