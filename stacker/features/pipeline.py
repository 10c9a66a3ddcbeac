"""Feature steps, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass

from stacker.core import FeatureStep, StackerError, Table, Target, Transform
from stacker.features.cleaning import MaskEnormous, clipped, target_bounds
from stacker.features.transformer import SupportsTransform, Transformer


@dataclass(frozen=True)
class Chain:
    """Fitted steps, applied in order."""

    transforms: tuple[Transform, ...]

    def __call__(self, table: Table) -> Table:
        for transform in self.transforms:
            table = transform(table)
        return table


def as_step(step: object) -> FeatureStep:
    """The step itself, or a `Transformer` around a scikit-learn transformer or an object like one."""
    if isinstance(step, type):
        raise StackerError(f"{step.__name__} is a class. Pass an instance: {step.__name__}().")
    if isinstance(step, FeatureStep):
        return step
    if isinstance(step, SupportsTransform):
        return Transformer(step)
    raise StackerError(
        f"{step!r} is no feature step. Pass steps from stacker.features, or objects with fit and transform; "
        "to pick columns, use features.Select(...)."
    )


def any_learns(steps: Sequence[FeatureStep]) -> bool:
    """Whether one of the steps learns from the rows."""
    return not all(getattr(step, "is_stateless", False) for step in steps)


def fit_steps(
    steps: Sequence[FeatureStep], table: Table, target: Target, seed: int, absolute: bool = False
) -> tuple[Table, Transform]:
    """Fit the steps in order, and return the table after them and the fitted steps.

    Enormous values are masked before and after the steps.

    absolute : whether the metric rewards the median, so that outliers in the target must not sway the steps
    """
    transforms: list[Transform] = [MaskEnormous.fit(table)]
    table, learns = transforms[0](table), any_learns(steps)
    if absolute and learns:
        target = clipped(target, target_bounds(table, target))
    for step in steps:
        table, transform = step.fit_step(table, target, seed)
        transforms.append(transform)
    if learns:
        transforms.append(MaskEnormous.fit(table))
        table = transforms[-1](table)
    return table, Chain(tuple(transforms))
