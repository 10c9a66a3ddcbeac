"""The options that say how a download is read. `run` and `inspect` share them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Encoding = Annotated[str, Option(help="The files' text encoding.")]
Names = list[str] | None


@dataclass(frozen=True)
class DataOptions:
    """A download, and whatever overrides what is inferred from it."""

    folder: Annotated[Path, Argument(metavar="DIR", help="A folder or zip with train, test and a sample submission.")]
    target: Annotated[Names, Option(help="The target column; repeat it for several.")] = None
    id: Annotated[Names, Option(help="The id column; repeat it for an id made of several.")] = None
    metric: Annotated[str | None, Option(help="auc, logloss, accuracy, rmse, rmsle, mae, qwk, map@3, ...")] = None
    task: Annotated[str | None, Option(help="binary, multiclass, multilabel or regression.")] = None
    type: Annotated[Names, Option(metavar="COLUMN:TYPE", help="number, category, text, date or ignore.")] = None
    folds: Annotated[int | None, Option(help="How many; by default the workspace's, or to suit the data.")] = None
    group: Annotated[str | None, Option(help="Keep rows that share this column in one fold; '' for none.")] = None
    time: Annotated[str | None, Option(help="Fit each fold on rows earlier in this column; '' for none.")] = None
    series: Annotated[
        Names, Option(help="A column that names a forecast's series; repeatable, '' for no forecast.")
    ] = None
    fold_column: Annotated[str | None, Option(help="A column that gives each row's fold.")] = None
    weight: Annotated[str | None, Option(help="A column of sample weights.")] = None
    join: Annotated[Names, Option(metavar="FILE[:KEY]", help="Join only these side tables; repeatable.")] = None
    no_join: Annotated[bool, Option("--no-join", help="Join no side tables.")] = False
    original: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="More labelled rows, never scored; by default DIR's *orig* files."),
    ] = None
    no_original: Annotated[bool, Option("--no-original", help="Use no original data.")] = False
    encoding: Encoding = "utf-8"
    seed: Annotated[int | None, Option(min=0, help="Seeds the models, and new folds.")] = None

    def __post_init__(self) -> None:
        for name in ("join", "original"):
            if getattr(self, name) and getattr(self, f"no_{name}"):
                raise BadParameter(f"Give --{name} or --no-{name}, not both.")
        if bare := [each for each in self.type or () if ":" not in each]:
            raise BadParameter(f"Give --type as COLUMN:TYPE, as in --type {bare[0]}:category.")

    def keywords(self, capacity: float) -> dict[str, Any]:
        """The keywords of `Competition.from_dir`. `capacity`, in core-seconds, may pick the number of folds."""
        asked: dict[str, object] = {"n": self.folds, "seed": self.seed, "group": self.group, "time": self.time}
        asked |= {"column": self.fold_column, "series": (all(self.series) and self.series) if self.series else None}
        return {
            "target": _one_or_several(self.target),
            "id": _one_or_several(self.id),
            "metric": self.metric,
            "task": self.task,
            "types": dict(each.rsplit(":", 1) for each in self.type or ()),
            "folds": {key: value for key, value in asked.items() if value is not None} | {"capacity": capacity},
            "weight": self.weight,
            "side_tables": {} if self.no_join else dict(map(_file_and_key, self.join or ())) or None,
            "original": False if self.no_original else self.original or None,
            "encoding": self.encoding,
            "seed": self.seed or 0,
        }


def _one_or_several(names: Names) -> str | Names:
    return names[0] if names and len(names) == 1 else names or None


def _file_and_key(text: str) -> tuple[str, str | None]:
    """Split FILE[:KEY]. A colon that belongs to the path, as a drive's does, is left there."""
    file, _, key = text.rpartition(":")
    return (file, key) if len(file) > 1 and not Path(text).is_file() else (text, None)


def with_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command whose first parameter is a `DataOptions` each of its fields as an option."""
    shared, own = (list(inspect.signature(each).parameters.values()) for each in (DataOptions, command))

    @wraps(command)
    def wrapper(**given: Any) -> None:
        command(DataOptions(**{field.name: given.pop(field.name) for field in fields(DataOptions)}), **given)

    parameters = [*shared, *own[1:]]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
