"""How code below the facade names a candidate."""

from dataclasses import dataclass

from stacker.core.errors import StackerError


@dataclass(frozen=True)
class CandidateRef:
    """A stored candidate: its name, its key, and the key of the store that holds it."""

    name: str
    key: str
    store_key: str

    def key_in(self, store_key: str) -> str:
        """The candidate's key. A candidate of another store is refused."""
        if store_key != self.store_key:
            raise StackerError(f"{self.name!r} was made for other rows, folds or metric. Make it again here.")
        return self.key

    def __repr__(self) -> str:
        return f"{self.name}@{self.key[:6]}"
