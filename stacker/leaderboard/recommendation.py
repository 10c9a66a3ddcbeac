"""Which candidate to submit."""

from stacker.leaderboard.entries import role_of
from stacker.leaderboard.gaps import GapTest, is_sound
from stacker.store import Record


def recommend(ranked: dict[str, Record], test: GapTest) -> str | None:
    """The widest linear blend or mean of blends, unless another is clearly ahead of it. `ranked` is best first."""
    sound = {name: record for name, record in ranked.items() if is_sound(record)}
    by_key = {record.key: record for record in sound.values()}

    def width(record: Record) -> float:
        role = role_of(record)
        widths = [len(by_key[key].members) if key in by_key else 0 for key in record.members.values()]
        if role == "mean" and all(widths):
            return max(widths) + 0.5
        return len(widths) if role == "linear" else 0

    def unbeaten(holder: str) -> str:
        for name in list(sound)[: list(sound).index(holder)]:
            if test.compare((name, holder), sound[name], sound[holder]).is_clear:
                # The winner must stand the same test. Format 1 stopped at the first, and keeps its choice.
                return unbeaten(name) if sound[name].block_scores else name
        return holder

    return unbeaten(max(sound, key=lambda name: width(sound[name]))) if sound else None
