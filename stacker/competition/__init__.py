"""The facade that recipes use."""

from stacker.competition.candidate import Candidate
from stacker.competition.competition import Competition

__all__ = ["Candidate", "Competition"]
