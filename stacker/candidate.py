"""`Candidate`: a trained model, an import or a blend, as recipes see it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stacker import report, tracking
from stacker.analysis import scripts
from stacker.core import CandidateRef, Model, StackerError, as_public
from stacker.data.raw_table import Source
from stacker.data.side_tables import NewerTables
from stacker.engine import mapping
from stacker.engine.stack import Stack
from stacker.engine.stored_teacher import StoredTeacher
from stacker.leaderboard import lookup, naming, ranking
from stacker.leaderboard.blend_weights import BlendResolver
from stacker.store import Record
from stacker.workflow import explaining, joining, submitting
from stacker.workflow.opened import OpenCompetition

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """Anything that predicts: a trained model, imported predictions, or a blend of other candidates.

    A competition's verbs return candidates, and `comp[name]` looks one up. Predictions are in the target's units, or
    are probabilities. They have shape `(n_rows,)` for one output and `(n_rows, n_outputs)` for several.

    Parameters
    ----------
    name : str
        Its name on the leaderboard.
    record : Record
        What the workspace holds about it, such as `params`, `rounds`, `seconds` and `error`.
    opened : OpenCompetition
        The data and workspace that it belongs to.
    """

    name: str
    record: Record
    opened: OpenCompetition

    @property
    def ref(self) -> CandidateRef:
        """How the engine names it."""
        return CandidateRef(self.name, self.record.key, self.opened.store.key)

    @property
    def score(self) -> float:
        """The cross-validated score, pooled over the folds; NaN if the fit failed, or it has test predictions only."""
        return math.nan if self.record.score is None else self.record.score

    @property
    def fold_scores(self) -> list[float]:
        """Each fold's score; NaN where the metric is undefined."""
        return [math.nan if score is None else score for score in self.record.fold_scores]

    @property
    def oof(self) -> np.ndarray:
        """The out-of-fold predictions of the training rows; NaN for rows that no fold validates."""
        return as_public(self.opened.predictions(self.ref, "oof"))

    @property
    def test(self) -> np.ndarray:
        """The predictions of the test rows, in the test file's order."""
        return as_public(self.opened.predictions(self.ref, "test"))

    @property
    def weights(self) -> pd.DataFrame:
        """A linear blend's weights, with a row for each member and a column for each term.

        For a blend of blends the rows are the models under them. `record.weights` has its own members.
        """
        if (weights := BlendResolver(self.opened.store).table(self.record)) is None:
            raise AttributeError(f"{self.name!r} is a {self.record.family}, which has no weights.")
        return pd.DataFrame(weights["values"], index=weights["members"], columns=weights["terms"])

    @property
    def mean_weights(self) -> pd.Series:
        """One weight for each model under a linear blend, heaviest first: its mean over the rows and the targets."""
        if not (weights := BlendResolver(self.opened.store).mean_weights(self.record)):
            raise AttributeError(f"{self.name!r} is a {self.record.family}, which has no mean weights.")
        return pd.Series(weights, name="weight")

    def stack(self) -> Stack:
        """Load the fitted models under this candidate, training again any that were pruned.

        Returns
        -------
        Stack
        """
        return self.opened.stack(self.ref)

    def as_teacher(self) -> Model:
        """Load this candidate's fold models, to teach another model. `PseudoLabels` and `FromMargins` call this.

        Returns
        -------
        Model
            Plain data that holds no reference to the candidate or its workspace.
        """
        if self.record.kind != "model":
            raise StackerError(
                f"{self.name!r} is a {self.record.kind}, which has no model for each fold, so as a teacher it would "
                "leak. Give a trained model."
            )
        return StoredTeacher(self.record, self.stack().nodes[self.record.key], self.opened.data.identity)

    def predict(self, frame: Source, side_tables: NewerTables | None = None) -> np.ndarray:
        """Predict new rows. This unpickles stored models, so use it only on a workspace that you trust.

        Parameters
        ----------
        frame : DataFrame or path
            Rows with the test file's columns.
        side_tables : dict or list, optional
            Newer side tables: frames or files by the name of the file that each replaces, or files of those names.

        Returns
        -------
        ndarray
            Predictions like `test`.

        Examples
        --------
        >>> candidate = comp.train(models.Linear())
        >>> candidate.predict(test.head(3)).shape
        (3,)
        """
        return as_public(submitting.predict(joining.with_newer_tables(self.opened, side_tables), self.ref, frame)[1])

    def code(self) -> str:
        """Write Python that makes this candidate again, with all that is under it.

        For a model that release 0.1.0 stored, this unpickles its settings.

        Returns
        -------
        str
            A script that needs `comp`, a `Competition` on the same data, and leaves the result in `candidate`.
            Comments say what could not be written, and where the score may differ.

        Examples
        --------
        >>> print(comp.train(models.KNN(n_neighbors=9), name="knn").code().splitlines()[-1])
        candidate = comp.train(models.KNN(n_neighbors=9), name='knn', seed=0)
        """
        return scripts.script(self.opened.store, self.name, self.record, self.opened.setup.fold_plan)

    def map(self, function: Callable[[np.ndarray], ArrayLike], *, name: str | None = None) -> "Candidate":
        """Post-process the predictions, as a new candidate with a score of its own. It stays out of default blends.

        Parameters
        ----------
        function : callable
            From predictions shaped like `test` to the same shape, such as `np.round`. A row's result must not depend
            on other rows. For classes it returns probabilities; those of several classes are scaled to sum to one.
        name : str, optional
            By default made from this candidate's name and the function's code.

        Returns
        -------
        Candidate

        Examples
        --------
        >>> clipped = comp.train(models.Linear()).map(lambda p: p.clip(0.02, 0.98), name="clipped")
        >>> round(float(clipped.predict(test).max()), 2)
        0.98
        """
        name = f"{self.name[:180]}_{naming.name_for(None, 'map', function)}" if name is None else name
        member = lookup.fresh(self.opened.store, self.name, self.opened.record(self.ref))
        record = mapping.map_candidate(
            self.opened.session, function, self.name, member, naming.name_for(name, "", None)
        )
        return Candidate(name, record, self.opened)

    def importance(self, rows: int | None = None) -> pd.DataFrame:
        """Measure how much the score worsens when each column is shuffled. This unpickles stored models.

        Each fold's models predict that fold's validation rows, and blends combine them with their final weights.
        The report shows the result from then on.

        Parameters
        ----------
        rows : int, optional
            How many rows to use; more give smaller errors. By default 500 to 20,000, so that it takes seconds.

        Returns
        -------
        DataFrame
            By column, most important first: its `importance` in the metric's units, and the standard `error` of that.

        Examples
        --------
        >>> candidate = comp.train(models.Linear(), [features.Select(["worst area", "fractal dimension error"])])
        >>> candidate.importance().index.tolist()
        ['worst area', 'fractal dimension error']
        """
        return explaining.importance(self.opened, self.ref, rows)

    def errors(self, by: str | Sequence[str] | ArrayLike | None = None) -> pd.DataFrame:
        """Score the out-of-fold predictions by segment.

        Parameters
        ----------
        by : str, list of str or array, optional
            Columns of train, the target's included, or a label for each training row. By default, the levels and
            ranges of any one feature whose loss is higher than chance explains; there may be none.

        Returns
        -------
        DataFrame
            By value or segment: its `rows`, `score`, `bias` (the mean prediction less the mean target; with several
            classes, overconfidence) and `loss_ratio` (its mean loss over that of all rows).

        Examples
        --------
        >>> comp.train(models.Linear()).errors(by="target")["rows"].to_dict()
        {0: 173, 1: 227}
        """
        return explaining.errors(self.opened, self.ref, by)

    def export_model(self, folder: str | PathLike[str]) -> Path:
        """Save this candidate as an MLflow pyfunc model that answers in the submission's form.

        Parameters
        ----------
        folder : path
            A new or empty folder.

        Returns
        -------
        Path
            The folder.
        """
        return tracking.export_model(*submitting.portable(self.opened, self.ref), folder)

    def plot(self, name: str) -> "Figure":
        """Draw one of the report's plots about this candidate.

        Parameters
        ----------
        name : str
            One of `stacker.report.PLOTS`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        store = self.opened.store
        return report.plot(name, self.opened.data, store, ranking.leaderboard(store), self.name)

    def __repr__(self) -> str:
        error = self.record.error
        result = f"failed: {error.splitlines()[0]}" if error else f"{self.opened.setup.metric.name} {self.score:.5f}"
        return f"<Candidate {self.name!r}: {self.record.family}, {'unscored' if self.record.is_unscored else result}>"

    def _repr_html_(self) -> str:
        return report.candidate_html(self.name, self.record, self.opened.store)
