"""The user's changes to the zoo: `include`, `exclude` and `features`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from stacker.automl.dataset_stats import DatasetStats
from stacker.automl.zoo import built_in_zoo
from stacker.automl.zoo_entry import ZooEntry
from stacker.core import FeatureStep, StackerError
from stacker.engine.spec import Spec
from stacker.leaderboard.naming import name_for
from stacker.store import keys


def zoo_for(
    stats: DatasetStats, include: Any, exclude: str | Iterable[str], steps: Sequence[FeatureStep]
) -> list[ZooEntry]:
    """The built-in entries that apply and are not excluded, then the included ones."""
    zoo = built_in_zoo(stats)
    names, digest = [entry.name for entry in zoo], keys.zoo_entry_key(steps) if steps else ""
    for glob in [exclude] if isinstance(exclude, str) else exclude:
        if not (found := [name for name in names if fnmatchcase(name, str(glob).removeprefix("auto_"))]):
            raise StackerError(f"exclude={glob!r} matches no zoo entry. The entries are: {', '.join(names)}.")
        zoo = [entry for entry in zoo if entry.name not in found]
    listed = include if isinstance(include, list | tuple) else [include]
    named = include.items() if isinstance(include, Mapping) else [(None, item) for item in listed]
    included = {entry.name: entry for entry in (_included(name, item, steps) for name, item in named)}
    if taken := sorted(included.keys() & {*names, "fallback"}):
        raise StackerError(f"{taken[0]!r} is the name of a built-in zoo entry. Include your model under another name.")
    zoo = [replace(entry, digest=entry.digest + digest) for entry in zoo if entry.gain]
    if not (zoo := [*zoo, *included.values()]):
        raise StackerError("exclude leaves no zoo entry that applies to this data. Exclude fewer, or include a model.")
    return zoo


def _included(name: str | None, item: Any, steps: Sequence[FeatureStep]) -> ZooEntry:
    """The entry for a model or a `(model, steps)` pair. Its default name is the one that `train` would give it."""
    spec = Spec.of(*item) if isinstance(item, tuple | list) and len(item) == 2 else Spec.of(item)
    name = name_for(name, spec.model.family, (spec.model, spec.features, spec.refit))
    digest, recipe = keys.zoo_entry_key(steps, spec), (spec.model, list(spec.features))
    return ZooEntry(name, 1, lambda *_: recipe, efforts=(1, 1), learner=spec.model, is_included=True, digest=digest)
