"""The one cross-fitting loop, the workers it runs on, and what it leaves in the store."""

from stacker.training.problem import Problem
from stacker.training.session import Job, Session
from stacker.training.spec import Spec
from stacker.training.workers import Workers, local_workers

__all__ = ["Job", "Problem", "Session", "Spec", "Workers", "local_workers"]
