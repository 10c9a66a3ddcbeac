"""The sizes that are refused before any work is spent on them."""

from stacker.core import StackerError, resources

MAX_ROWS = 100_000_000
MAX_COLUMNS = 20_000
MAX_CLASSES = 2_000

# Reading holds a file as bytes, as text and as columns. Training holds a table as a frame, encoded, and as a fold.
COPIES = 3


def check_count(count: int, limit: int, what: str, where: str, fix: str) -> None:
    if count > limit:
        raise StackerError(f"{where} has {count:,} {what}, and the limit is {limit:,}. {fix}")


def check_shape(n_rows: int, n_columns: int, where: str) -> None:
    check_count(n_rows, MAX_ROWS, "rows", where, "Use a sample of them.")
    check_count(n_columns, MAX_COLUMNS, "columns", where, "Select some, or reduce them with PCA or SVD.")


def free_memory() -> int:
    """The bytes that this process can still take."""
    return int(min(resources.free_memory(), resources.process_headroom()))


def check_memory(n_bytes: int, what: str, free: int) -> None:
    if COPIES * n_bytes > free:
        raise StackerError(
            f"{what} needs at least {COPIES * n_bytes / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            "Use fewer rows or columns, or a larger machine."
        )
