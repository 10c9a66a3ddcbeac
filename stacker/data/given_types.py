"""Column types that the user gives, in place of the inferred ones."""

from collections.abc import Mapping

from stacker.core import StackerError, suggest
from stacker.data.arrow_columns import count
from stacker.data.fields import Field, Type, infer_field
from stacker.data.raw_table import RawTable, listed
from stacker.data.schema import Feature

_FIELD_TYPES: dict[str, Type] = {"number": "float64", "category": "categorical", "text": "text", "date": "date"}
IGNORE = "ignore"


def given_features(train: RawTable, types: Mapping[str, str], notes: list[str]) -> tuple[RawTable, list[Feature]]:
    """The feature columns without those to ignore, and the features whose types are given."""
    features, ignored = [], []
    for given, kind in types.items():
        name = train.need(given, "feature")
        if kind == IGNORE:
            ignored.append(name)
        elif kind in _FIELD_TYPES:
            features.append(_feature(train, name, kind))
        else:
            raise StackerError(f"There is no column type {kind!r}. {suggest(kind, [*_FIELD_TYPES, IGNORE])}")
    if types:
        notes.append(f"Types as given: {listed(f'{name}: {kind}' for name, kind in types.items())}.")
    return train.keep(name for name in train.columns if name not in ignored), features


def _feature(train: RawTable, name: str, kind: str) -> Feature:
    field = Field(name, _FIELD_TYPES[kind], train.decimal or ".", placeholders=())
    if kind == "date" and (inferred := infer_field(train, name, [])[0]).type == "date":
        field = inferred
    try:
        is_readable = count(column := field.convert(train, [])) > 0
    except StackerError:
        is_readable = False
    if not is_readable:
        raise StackerError(f"Too few values of {name!r} in {train.label} read as a {kind}. Give it another type.")
    return Feature.learn(field.widened(column), column)
