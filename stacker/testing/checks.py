"""The public checks: find the tasks that an object serves, and test its contract on each."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import pandas as pd

from stacker.blends import as_blend
from stacker.core import StackerError, suggest
from stacker.core.user_types import BlendLike, ModelLike, StepLike
from stacker.engine.competition_data import CompetitionData
from stacker.features import as_step
from stacker.models import as_model
from stacker.parallel.threads import limit_threads
from stacker.testing.contracts import BlendContract, Contract, ModelContract, StepContract
from stacker.testing.sample_data import TASKS, sample_data, sample_frames


def check_model(model: ModelLike, *, task: str | None = None, frame: pd.DataFrame | None = None) -> list[str]:
    """Test that a model keeps the promises that cross-validation relies on.

    Its predictions have the right shape and are valid probabilities. A fold never sees its own targets, given the
    number of rounds. A row's prediction does not depend on its batch or order. The same seed gives the same result.
    It survives being stored, and does not change its inputs.

    Parameters
    ----------
    model : model or scikit-learn estimator
        Anything that `Competition.train` takes. A wrapper's own model stands in for its teacher, so test that apart.
    task : {"binary", "multiclass", "multilabel", "regression", "multitarget"}, optional
        The task that it must serve. By default every task that it fits and predicts is tested.
    frame : DataFrame, optional
        Features to test on, for code that needs certain columns. The first 300 rows get a made-up target. By default
        a sample with a category and missing values, or without them if that fails.

    Returns
    -------
    list of str
        The tasks that were tested.

    Raises
    ------
    AssertionError
        It names the broken promise and its usual cause.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> stacker.testing.check_model(LogisticRegression())
    ['binary', 'multiclass', 'multilabel']
    """
    return _check(model, [partial(ModelContract, as_model(model))], task, frame)


def check_step(step: StepLike, *, task: str | None = None, frame: pd.DataFrame | None = None) -> list[str]:
    """Test that a feature step keeps the promises of `check_model`, and does not leak a train row's own target.

    A leak is a feature that follows a shuffled target more closely than a linear model of the columns could.

    Parameters
    ----------
    step : step or transformer
        Anything that `features=` takes.
    task, frame
        As for `check_model`.

    Returns
    -------
    list of str
        The tasks that were tested.

    Examples
    --------
    >>> stacker.testing.check_step(features.TargetEncode("mean radius"), task="binary", frame=test)
    ['binary']
    """
    return _check(step, [partial(StepContract, as_step(step))], task, frame)


def check_blend(blend: BlendLike, *, task: str | None = None, frame: pd.DataFrame | None = None) -> list[str]:
    """Test that a blend keeps the promises of `check_model`, on three members or another number up to eight.

    Parameters
    ----------
    blend : blend
        Anything that `Competition.blend` takes.
    task, frame
        As for `check_model`. The frame holds the columns that the blend names.

    Returns
    -------
    list of str
        The tasks that were tested.

    Examples
    --------
    >>> stacker.testing.check_blend(blends.Vote())
    ['binary', 'multiclass', 'multilabel']
    """
    makers = [partial(BlendContract, as_blend(blend), n_members=n) for n in (3, 1, 2, 4, 5, 6, 7, 8)]
    return _check(blend, makers, task, frame)


def _check(
    subject: object,
    makers: Sequence[Callable[[CompetitionData], Contract]],
    task: str | None,
    frame: pd.DataFrame | None,
) -> list[str]:
    """Test each task on the first frame and contract that the subject can be fitted with."""
    if task not in (None, *TASKS):
        raise StackerError(f"There is no task {task!r}. {suggest(task, TASKS)}")
    served, errors = [], dict[str, Exception]()
    for name in [task] if task else TASKS[:3] if hasattr(subject, "predict_proba") else TASKS:
        samples = [sample_data(each, name) for each in (sample_frames() if frame is None else [frame])]
        for data, make in product(samples, makers):
            with limit_threads(1):
                try:
                    contract = make(data)
                except Exception as error:
                    errors.setdefault(name, error)
                    continue
                contract.check()
            served.append(name)
            break
    if not served:
        causes = "".join(f"\n{name}: {type(error).__name__}: {error}" for name, error in errors.items())
        raise AssertionError(
            "Broken promise: it can be pickled and fitted, and gives valid output for some task. Usual cause: logits "
            f"or a wrong shape, or it needs certain columns (pass frame=).{causes}"
        ) from next(iter(errors.values()))
    return served
