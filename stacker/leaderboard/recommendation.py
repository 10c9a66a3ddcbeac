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


def why_not_top(chosen: str, listed: dict[str, Record], live: dict[str, Record], test: GapTest) -> str:
    """In words, why the recommended candidate is not the first of those `listed`; nothing if it is."""
    above = list(listed)[: list(listed).index(chosen)]
    rivals = [name for name in above if name in live and is_sound(live[name])]
    sentences = []
    if above and above[0] not in rivals:
        why = "is flagged, so its score is in doubt" if above[0] in live else "was replaced by a later candidate"
        sentences.append(f"{above[0]} is on the top row, but {why}.")
    if rivals:
        gap = test.compare((rivals[0], chosen), live[rivals[0]], live[chosen])
        # Only format 1's candidates can stay recommended behind a clear gap.
        luck = "" if gap.is_clear else ", which luck could explain"
        lead = f"leads {chosen} by {abs(gap.difference):.2g}{luck}" if gap.difference else f"ties with {chosen}"
        sentences.append(f"{rivals[0]} {lead}.")
        kind = {"mean": "a mean of blends", "linear": "a linear blend"}.get(role_of(live[chosen]))
        sentences.append(
            f"The best of many close scores tends to flatter, so {chosen} is recommended: "
            + (f"as {kind}, it owes little to chance." if kind else "it is clearly ahead of the widest blend.")
        )
    elif above:
        sentences.append(f"{chosen} is the best of the rest.")
    return " ".join(sentences)
