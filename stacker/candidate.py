"""A candidate as recipes see it."""

import math
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from stacker import report, tracking
from stacker.core import StackerError, as_public
from stacker.engine.stack import Stack
from stacker.leaderboard import ranking
from stacker.store import Record
from stacker.workflow import submitting

if TYPE_CHECKING:
    from stacker.competition import Competition


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """Anything that predicts. Its arrays are in the target's units or probabilities, and 1-D for one output."""

    name: str
    record: Record
    competition: "Competition"

    @property
    def score(self) -> float:
        """Over all OOF rows; NaN if it failed."""
        return math.nan if self.record.score is None else self.record.score

    @property
    def fold_scores(self) -> list[float]:
        return [math.nan if score is None else score for score in self.record.fold_scores]

    @property
    def oof(self) -> np.ndarray:
        """NaN for rows that no fold holds out."""
        return as_public(self.predictions("oof"))

    @property
    def test(self) -> np.ndarray:
        return as_public(self.predictions("test"))

    @property
    def weights(self) -> pd.DataFrame:
        """A linear blend's members x terms."""
        if (weights := self.record.weights) is None:
            raise AttributeError(f"{self.name!r} is a {self.record.family}, which has no weights.")
        return pd.DataFrame(weights["values"], index=weights["members"], columns=weights["terms"])

    def _key(self) -> str:
        if self.record.error:
            raise StackerError(f"{self.name!r} failed, so it has no predictions. {self.record.error}")
        return self.record.key

    def predictions(self, part: Literal["oof", "test"]) -> np.ndarray:
        """`(n_rows, n_outputs)`, read-only."""
        if part == "test":
            ranking.fresh(self.competition.store, self.name, self.record)
        return self.competition.store.predictions(self._key(), part)

    def stack(self) -> Stack:
        """The fitted models under it. This unpickles them, and trains again those that were pruned."""
        self.competition.restore(self)
        return Stack.load(self.competition.store, self._key(), self.competition.metric)

    def predict(self, frame: Any) -> np.ndarray:
        """Predictions like `test`, for the rows of a frame or file."""
        return as_public(submitting.predict(self, frame)[1])

    def export_model(self, folder: str | PathLike[str]) -> Path:
        """Save it as an MLflow pyfunc model that answers in the submission's form."""
        return tracking.export_model(*submitting.portable(self), folder)

    def plot(self, name: str) -> Any:
        """One of `stacker.report.PLOTS` about it, as a matplotlib figure."""
        comp = self.competition
        return report.plot(name, comp.data, comp.store, ranking.leaderboard(comp.store), self.name)

    def __repr__(self) -> str:
        error = self.record.error
        result = f"failed: {error.splitlines()[0]}" if error else f"{self.competition.metric.name} {self.score:.5f}"
        return f"<Candidate {self.name!r}: {self.record.family}, {result}>"

    def _repr_html_(self) -> str:
        return report.candidate_html(self.name, self.record, self.competition.store)
