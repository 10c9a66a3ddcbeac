"""An in-memory cache of what one candidate computed for a fold, such as features and bins, for the next."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from operator import itemgetter
from threading import Lock
from typing import Any, Self, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Memo:
    """One branch of a cache. Its path must hold all that decides what is kept under it. `Memo()` keeps nothing.

    largest : the most bytes of one thing
    """

    cache: Any = None
    largest: float = 0
    path: tuple[Hashable, ...] = ()
    lock: Lock = field(default_factory=Lock)

    @classmethod
    def of(cls, n_bytes: int, n_folds: int) -> Self:
        """A new cache. It keeps a thing only if one for every fold fits, or each would push out the next needed."""
        return cls(LRUCache(n_bytes, itemgetter(1)), n_bytes / n_folds)

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def under(self, *keys: Hashable) -> Self:
        return replace(self, path=(*self.path, *keys))

    def get(self, key: Hashable, make: Callable[[], T], size: Callable[[T], int]) -> T:
        """What was kept under `key`, or else `make()`. Nobody may change it."""
        if self.cache is None:
            return make()
        with self.lock:
            if found := self.cache.get((*self.path, key)):
                return found[0]
        thing = make()
        if (n_bytes := size(thing)) <= self.largest:
            with self.lock:
                self.cache[*self.path, key] = thing, n_bytes
        return thing
