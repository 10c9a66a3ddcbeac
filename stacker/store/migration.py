"""Loading the models of earlier formats. They are translated as they are read, so the workspace stays as it is."""

import io
import pickle
from functools import cache
from typing import Any

from stacker import stored

# Format 1 named each class by its module. These have another name now; the rest are found by the name they had.
_FORMAT_1_NAMES = {
    "stacker.blends.calibrate._Curves": "_CalibrationCurves",
    "stacker.blends.crossfit._Columns": "PerTargetRule",
    "stacker.blends.linear.OnMargins": "LinearRule",
    "stacker.blends.meta.Feature": "MetaFeature",
    "stacker.blends.meta.Terms": "MetaTerms",
    "stacker.blends.meta._Column": "_ColumnReader",
    "stacker.blends.meta._Missing": "_MissingCountReader",
    "stacker.blends.meta._Support": "_SupportReader",
    "stacker.blends.problem.Weighted": "WeightedSum",
    "stacker.blends.votes._Lookup": "_VoteTable",
    "stacker.competition.deriving.Inputs": "FunctionInputs",
    "stacker.data.parts.Part": "Subfield",
    "stacker.data.submission.Layout": "SubmissionFormat",
    "stacker.features.encoding.Cells": "KeyIndex",
    "stacker.features.encoding.Lookup": "FittedEncoding",
    "stacker.features.encoding._Copies": "_CategoryCopies",
    "stacker.features.geometry._Space": "_NeighbourSpace",
    "stacker.features.text._Reading": "_FittedTextScore",
    "stacker.features.transformer._Fitted": "FittedTransformer",
    "stacker.models.averaged.Average": "MeanPredictor",
    "stacker.models.base.Constant": "ConstantPredictor",
    "stacker.models.base.SideBySide": "PerTargetPredictor",
    "stacker.models.catboost._Trees": "CatBoostPredictor",
    "stacker.models.estimator._Callable": "FunctionPredictor",
    "stacker.models.estimator._Fitted": "EstimatorPredictor",
    "stacker.models.forests._Trees": "ForestPredictor",
    "stacker.models.kernel.cells.Cell": "KernelLeaf",
    "stacker.models.kernel.cells.Cut": "KernelSplit",
    "stacker.models.kernel.metric.Geometry": "LearnedMetric",
    "stacker.models.kernel.model._Process": "KernelPredictor",
    "stacker.models.lightgbm._Trees": "LightGBMPredictor",
    "stacker.models.linear._Coefficients": "LinearPredictor",
    "stacker.models.neighbours._Neighbours": "KNNPredictor",
    "stacker.models.network.layers.Encoder": "NetworkEncoder",
    "stacker.models.network.layers.Trained": "NetworkPredictor",
    "stacker.models.prepared._Shifted": "ShiftedPredictor",
    "stacker.models.taught._ByColumn": "_PerTargetModel",
    "stacker.models.taught._Columns": "PerTargetPredictor",
    "stacker.models.taught._Margins": "_AddMargins",
    "stacker.models.taught._OnItsColumns": "_TeacherPredictor",
    "stacker.models.taught._Trained": "StoredTeacher",
    "stacker.models.xgboost._Trees": "XGBoostPredictor",
    "stacker.store.reach.Shipped": "ShippedModule",
    "stacker.training.meta._FromColumn": "_MetaFromColumn",
    "stacker.training.meta._FromStep": "_MetaFromStep",
    "stacker.models.linear.Linear": "models.Linear",
}
# By a class's present name: the attributes that it had in format 1 and that have another name now.
_FORMAT_1_ATTRIBUTES: dict[str, dict[str, str]] = {
    "FittedEncoding": {"cells": "index"},
    "_CategoryCopies": {"cells": "index"},
    "_GroupMeans": {"cells": "index"},
}


def loads(pickled: bytes) -> Any:
    """As `pickle.loads`, for a stored pickle of any format."""
    return _MigratingUnpickler(io.BytesIO(pickled)).load()


class _MigratingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not module.startswith("stacker.") or module == stored.__name__:
            return super().find_class(module, name)
        return _from_format_1(stored.find(_FORMAT_1_NAMES.get(f"{module}.{name}", name)))


@cache
def _from_format_1(kind: Any) -> Any:
    """Today's class; or a stand-in whose objects turn into today's as they get their attributes."""
    if not (renamed := _FORMAT_1_ATTRIBUTES.get(kind.__name__)):
        return kind

    def restore(self: object, state: dict[str, Any]) -> None:
        object.__setattr__(self, "__class__", kind)
        vars(self).update({renamed.get(attribute, attribute): value for attribute, value in state.items()})

    return type(kind.__name__, (kind,), {"__setstate__": restore})
