"""The best blend so far of a run in progress, so that a run that is killed still leaves a submission."""

from collections.abc import Callable
from contextlib import suppress

from stacker import blends
from stacker.automl import final_blends
from stacker.core import CandidateRef, StackerError
from stacker.engine.blend_jobs import blend
from stacker.engine.session import Session
from stacker.leaderboard import lookup, ranking

_NAME = "blend_so_far"
_MIN_SECONDS_APART, _SHARE_OF_TIME = 10.0, 0.02


class InterimBlends:
    """Calls `improved` with each better candidate, as often as takes about a fiftieth of the time."""

    def __init__(self, session: Session, improved: Callable[[CandidateRef], None], began: float, end: float) -> None:
        self.session, self.improved, self.end = session, improved, end
        self.due, self.best = began + _MIN_SECONDS_APART, float("inf")

    def offer(self, has_signal: bool) -> None:
        """Blend what has finished, if that is due and the final blends are not near."""
        session, store, began = self.session, self.session.store, self.session.clock.now()
        if not self.due <= began < self.end - _MIN_SECONDS_APART:
            return
        # Whatever stops this, such as a file that a spreadsheet holds open, is reported at the end if it lasts.
        with suppress(StackerError, ArithmeticError, OSError):
            if len(zoo := final_blends.sound_members(session)) > 1:
                forget_interim(session)
                blend(session, final_blends.first_blend(session.data) if has_signal else blends.Mean(), zoo, _NAME)
            record = lookup.find(store, name := _NAME if len(zoo) > 1 else ranking.recommended(store))
            if (loss := -session.data.metric.sign * (record.score or 0.0)) < self.best:
                self.improved(CandidateRef(name, record.key, store.key))
                self.best = loss
        now = session.clock.now()
        self.due = now + max(_MIN_SECONDS_APART, (now - began) / _SHARE_OF_TIME)


def forget_interim(session: Session) -> None:
    """Take the last blend so far off the leaderboard for good, unless the user has made something of it."""
    if _NAME not in session.store.aliases():
        return
    with session.store.editing_aliases() as aliases:
        if (alias := aliases.get(_NAME)) and not (alias.tags or alias.submissions or alias.public_score is not None):
            del aliases[_NAME]
