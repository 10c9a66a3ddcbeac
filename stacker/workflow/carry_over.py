"""The folds and the metric of a new run: as asked for, as last used in the workspace, or inferred."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

from stacker import metrics
from stacker.automl.budget import folds_for
from stacker.core import StackerError, log
from stacker.data import Dataset
from stacker.folds import Folds, inference
from stacker.folds.plan import ROLES, FoldPlan, infer_fold_plan, make_fold_plan
from stacker.store import Store, Workspace
from stacker.store.keys import fold_request_key, folds_key, rows_key
from stacker.workflow.setup import Setup


def set_up(workspace: Workspace, read: Callable[..., Dataset], metric: metrics.Metric | None, folds: Any) -> Setup:
    """Read the data, choose its metric and folds, and say what was inferred. `read` takes `Dataset.read`'s `kinds`."""
    dataset, chosen = _choose_metric(workspace, read, metric)
    setup = Setup(dataset, choose_fold_plan(workspace, dataset, folds), chosen)
    setup.announce(metric_given=metric is not None)
    return setup


def _choose_metric(
    workspace: Workspace, read: Callable[..., Dataset], given: metrics.Metric | None
) -> tuple[Dataset, metrics.Metric]:
    """The data, with a task that suits the metric, and the metric: given, last used, or the default."""
    dataset = read(kinds=given and given.kinds)
    about = None if given else _last_about(workspace, dataset)
    if about and about["own_metric"]:
        log.warning("The metric last used, %r, is your own function, so this is another leaderboard.", about["metric"])
    elif about:
        try:
            last, is_same_task = metrics.get(about["metric"]), dataset.target.task.kind == about["task"]
            chosen = _checked(dataset if is_same_task else read(kinds=last.kinds), last)
            log.info("The metric is the one last used in this workspace.")
            return chosen
        except StackerError as error:
            log.warning("The metric last used, %r, no longer suits the data. %s", about["metric"], error)
    return _checked(dataset, given or metrics.get(dataset.default_metric))


def _checked(dataset: Dataset, metric: metrics.Metric) -> tuple[Dataset, metrics.Metric]:
    metric.check(dataset.target)
    dataset.check_form(metric.form)
    return dataset, metric


def _last_about(workspace: Workspace, dataset: Dataset) -> dict[str, Any] | None:
    """The description of the store last used for these rows, or for this target with mostly these columns."""
    for store in _for_target(workspace, dataset):
        before, now = set(store.note("columns") or ()), set(dataset.train)
        if 2 * len(before & now) > min(len(before), len(now)) or store.about["data"] == rows_key(dataset):
            return store.about
    return None


def _for_target(workspace: Workspace, dataset: Dataset) -> list[Store]:
    """The stores with a target of this name, the last used first."""
    names = list(dataset.target.task.names)
    return [store for store in reversed(workspace.stores()) if store.on_disk and store.about.get("targets") == names]


def _for_rows(workspace: Workspace, dataset: Dataset) -> list[Store]:
    """The stores for these very rows, the last used first."""
    stores = [store for store in reversed(workspace.stores()) if store.on_disk]
    key = stores and rows_key(dataset)
    return [store for store in stores if store.about["data"] == key]


def choose_fold_plan(workspace: Workspace, dataset: Dataset, folds: Any) -> FoldPlan:
    """The folds for a run.

    `folds` is a `Folds` or a splitter, a number, a dict of changes to the folds last used, or `None` for no changes.
    The dict's "capacity", in core-seconds, picks the number of folds if nothing else does.
    """
    if isinstance(folds, Integral):
        return infer_fold_plan(dataset, Folds(int(folds)), is_n_fixed=True)
    if folds is not None and not isinstance(folds, dict):
        return _as_before(workspace, dataset, make_fold_plan(folds, dataset))
    changes, same_rows = dict(folds or {}), _for_rows(workspace, dataset)
    store = next(iter(same_rows or _for_target(workspace, dataset)), None)
    capacity, n = changes.pop("capacity", None), Folds.n
    if capacity and not store and changes.keys() <= {"seed"}:
        n = folds_for(len(dataset.train), dataset.train.shape[1], dataset.target.task.n_outputs, capacity)
    try:
        last = store.read_files("folds", FoldPlan.load) if store else None
    except StackerError:
        # Damaged folds are made again only if that gives the same ones, or the user asks for others.
        fold_plan = _amended(None, changes, dataset, n)
        if store and (folds_key(fold_plan) == store.about["folds"] or changes.keys() & ROLES.keys()):
            return fold_plan
        raise
    if last and not same_rows:
        last = _for_other_rows(last, changes, dataset)
    if last and same_rows and changes.keys() <= {"seed"}:
        fold_plan = _kept(last, dataset)
    else:
        fold_plan = _as_before(workspace, dataset, _amended(last, changes, dataset, n))
    if last and folds_key(last) != folds_key(fold_plan):
        log.info("The folds were %s. The candidates made with them are kept, but are not ranked with these.", last)
    elif last:
        log.info("The folds are those last used in this workspace.")
    return fold_plan


def _as_before(workspace: Workspace, dataset: Dataset, fold_plan: FoldPlan) -> FoldPlan:
    """The folds that the same request gave before, so that a release that splits otherwise still finds their store."""
    if fold_plan.groups is not None or fold_plan.times is not None:
        for store in _for_rows(workspace, dataset):
            with suppress(StackerError):
                earlier = store.read_files("folds", FoldPlan.load)
                if earlier and fold_request_key(earlier) == fold_request_key(fold_plan):
                    return replace(earlier, reason=fold_plan.reason)
    return fold_plan


def _for_other_rows(last: FoldPlan, changes: dict[str, Any], dataset: Dataset) -> FoldPlan | None:
    """The last folds, if the user chose them by columns that are still there."""
    present = {*dataset.train, *dataset.train_only, dataset.id_name}
    if last.reason is not None or not (last.columns or last.given_as_values) or not present >= set(last.columns):
        return None
    if last.given_as_values and not changes.keys() & ROLES.keys():
        raise StackerError(
            f"The rows have changed, so the workspace's folds ({last}) no longer fit them. "
            "Give the folds again (--group '' for plain ones), or name another workspace."
        )
    return last


def _kept(last: FoldPlan, dataset: Dataset) -> FoldPlan:
    """The last folds, unless they were a default that does not imitate this test set."""
    if last.reason is not None:
        inferred = infer_fold_plan(dataset, Folds(last.keywords["n"], last.keywords["seed"]), is_n_fixed=False)
        return inferred if inferred.reason != last.reason else last
    return last


def _amended(last: FoldPlan | None, changes: dict[str, Any], dataset: Dataset, n: int) -> FoldPlan:
    """The last folds with some keywords changed. A column named "" asks for plain folds."""
    keywords = dict(last.keywords) if last else {"n": n}
    asked = {key: value for key, value in changes.items() if not (isinstance(value, str) and not value)}
    roles, is_n_fixed = changes.keys() & ROLES.keys(), "n" in changes
    if not roles and (last is None or last.reason is not None):
        plain, others = Folds(**_only(keywords | asked, "n", "seed", "series")), _only(asked, *asked.keys() - {"n"})
        return infer_fold_plan(dataset, plain, is_n_fixed, **others)
    is_same_columns = all(isinstance(changes[role], str) and keywords.get(role) == changes[role] for role in roles)
    if last and not is_same_columns:
        keywords = _only(keywords, "seed") if last.reason else _only(keywords, "n", "seed")
    elif last:
        keywords |= _only({"group": last.groups, "time": last.times}, *last.given_as_values)
        if is_n_fixed and {"column", "splitter"} & {*keywords, *last.given_as_values}:
            raise StackerError(
                f"The workspace's folds are your own ({last}), so their number is fixed. Leave it out, "
                "or ask for other folds with --group, --time, or --group '' for plain ones."
            )
    has_horizon = bool(keywords.get("horizon"))
    keywords |= {"share": None, "horizon": None, "season": None} if is_n_fixed else {}
    folds = Folds(**keywords | asked)
    is_open = isinstance(folds.time, str) and not asked.keys() & {"gap", "horizon", "share"}
    if is_open and ("time" not in keywords or (has_horizon and is_n_fixed)):
        folds = inference.time_folds(dataset, folds, is_n_fixed)
    return make_fold_plan(folds, dataset)


def _only(keywords: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: keywords[key] for key in keys if key in keywords}
