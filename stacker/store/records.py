"""What the store keeps about a candidate. Every field is plain JSON."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict, TypeVar

if TYPE_CHECKING:
    import numpy as np

# By name, the digests of a column in train and in test.
Columns = dict[str, list[str]]
# The flag of a candidate that has test predictions only.
UNSCORED = "unscored"


class Weights(TypedDict):
    """A linear blend's members x terms table. With meta-features it has `blends.term_summary`'s `summaries`."""

    members: list[str]
    terms: list[str]
    values: list[list[float]]
    summaries: NotRequired[dict[str, Any]]


class Code(TypedDict):
    """The pieces of Python that make a candidate again. Another candidate is written as `candidate_KEY`.

    arguments : those of the verb that made it, apart from its members, name and seed
    functions : those of the `with_features` calls before it
    imports, definitions : the statements that these need; the definitions are the user's own code
    gaps : a sentence for each thing that could not be written
    """

    arguments: list[str]
    functions: list[str]
    seed: int
    imports: list[str]
    definitions: list[str]
    gaps: list[str]


@dataclass(frozen=True)
class Record:
    """One finished or failed piece of work. It never changes; `key` digests everything that decided it."""

    key: str
    kind: Literal["model", "import", "blend"]
    family: str
    params: dict[str, Any] = field(default_factory=dict)
    features: list[str] = field(default_factory=list)
    created: float = field(default_factory=time.time)
    seconds: float = 0.0
    # A failed fit has an error and no score or arrays.
    error: str | None = None
    score: float | None = None
    fold_scores: list[float | None] = field(default_factory=list)
    # The scores on about 30 blocks of the valid rows, from which gaps are judged. Format 1 has none.
    block_scores: list[float | None] = field(default_factory=list)
    # The metric's decision rule (threshold, class offsets, cut points), fitted on all OOF rows.
    decision: dict[str, Any] | None = None
    # The columns used.
    columns: Columns = field(default_factory=dict)
    # The digest of the original data, if it used the competition's.
    original: str = ""
    # What the user's code read (see `stacker.store.reads`), and the folder that relative paths started from.
    reads: dict[str, list[str]] = field(default_factory=dict)
    cwd: list[str] = field(default_factory=list)
    # Models.
    rounds: int | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)
    cut_short: bool = False
    importance: dict[str, float] = field(default_factory=dict)
    study: str | None = None
    # Blends: the members' keys by the names they had then.
    members: dict[str, str] = field(default_factory=dict)
    weights: Weights | None = None
    # The blend's declared role, which the recommendation reads. Format 1 has none, and its family stands in.
    role: str | None = None
    # The keys of the candidates that it needs to predict new rows; `None` for all its members.
    needs: list[str] | None = None
    # Imports. A flagged candidate stays out of automatic blends.
    folds: Literal["verified", "declared", "unknown", "foreign"] = "verified"
    flags: list[str] = field(default_factory=list)
    # Where it came from: library versions, and the digest of the script or command (see `Store.recipe`).
    versions: dict[str, str] = field(default_factory=dict)
    recipe: str | None = None
    # Format 1 has none.
    code: Code | None = None

    @property
    def is_unscored(self) -> bool:
        """Whether it has test predictions only: an import without OOF predictions, or a blend that holds one."""
        return self.score is None and UNSCORED in self.flags


@dataclass(frozen=True)
class Alias:
    """What a name points to, and what the user has said about it since."""

    key: str
    tags: list[str] = field(default_factory=list)
    archived: bool = False
    public_score: float | None = None
    # The submission files written from it, as copies relative to the store's folder.
    submissions: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A record with its predictions, `(n_rows, n_outputs)` in the target's units, and its pickled predictor.

    The predictor is a list of byte chunks. `spec` is what to train, pickled, to get pruned models back.
    """

    record: Record
    oof: "np.ndarray | None" = None
    test: "np.ndarray | None" = None
    predictor: list[bytes] | None = None
    spec: bytes | None = None


Saved = TypeVar("Saved", Record, Alias)


def from_json(kind: type[Saved], saved: dict[str, Any]) -> Saved:
    """A record or alias from JSON. Fields that another release added are left out, and missing ones get defaults."""
    return kind(**{name: value for name, value in saved.items() if name in kind.__dataclass_fields__})
