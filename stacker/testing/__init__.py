"""Contract tests for models, feature steps and blends. They run in memory and need no test framework."""

from stacker.testing.checks import check_blend, check_model, check_step

__all__ = ["check_blend", "check_model", "check_step"]
