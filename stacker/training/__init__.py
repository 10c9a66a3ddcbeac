"""The one cross-fitting loop, the workers it runs on, and what it leaves in the store.

Names load on first use, so that workers can be started before pandas is imported.
"""

from typing import TYPE_CHECKING

from stacker.lazy import on_first_use

if TYPE_CHECKING:
    from stacker.training.choosing import choose_device, choose_workers
    from stacker.training.problem import Problem
    from stacker.training.processes import local_workers
    from stacker.training.session import Job, Session
    from stacker.training.spec import Spec
    from stacker.training.threads import thread_workers
    from stacker.training.workers import Workers

_HOMES = {
    "Job": "session",
    "Problem": "problem",
    "Session": "session",
    "Spec": "spec",
    "Workers": "workers",
    "choose_device": "choosing",
    "choose_workers": "choosing",
    "local_workers": "processes",
    "thread_workers": "threads",
}

__all__ = [
    "Job",
    "Problem",
    "Session",
    "Spec",
    "Workers",
    "choose_device",
    "choose_workers",
    "local_workers",
    "thread_workers",
]

__getattr__ = on_first_use(__name__, _HOMES)
