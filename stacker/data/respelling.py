"""Recognising labels that another table spells differently."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection

_NO = re.compile(r"0|-1|n|no|f|false|neg(ative)?|absen(t|ce)|(no|not|non)[\W_].*", re.IGNORECASE)
_YES = re.compile(r"1|y|yes|t|true|pos(itive)?|presen(t|ce)", re.IGNORECASE)


def letters(text: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def _plain(label: str) -> str:
    """Without letter case, spaces, quotes, a closing full stop or a number's closing zeros. Signs are kept."""
    return re.sub(r"""[\s_'"]+|(?<=\d)\.0+$|\.$""", "", unicodedata.normalize("NFKD", label).casefold())


def same_by(key: Callable[[str], str], given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each given text, the known one with the same key, if there is only one."""
    uses, by_key = Counter(map(key, known)), {key(text): text for text in known}
    return {text: by_key[found] for text in given if (found := key(text)) and uses[found] == 1}


def respell(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The known label that each given one stands for. Those that stand for none are left out."""
    found = same_by(_plain, given, known) | same_by(str, given, known)
    for match in (_by_letters, _by_answer, _by_abbreviation):
        unused = set(known) - set(found.values())
        found |= match([label for label in given if label not in found], unused)
    return found


def _by_letters(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Labels that differ in punctuation, unless that is what tells the given ones apart, as in `A+` and `A-`."""
    uses = Counter(map(letters, {*map(_plain, given)}))
    words = [label for label in given if uses[letters(label)] == 1 and re.search(r"[^\W\d_]", label)]
    return same_by(letters, words, known)


def _by_answer(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Two ways to say yes and no."""
    theirs, ours = _answers(given), _answers(known)
    by_answer = {answer: label for label, answer in ours.items()}
    return {label: by_answer[answer] for label, answer in theirs.items() if answer in by_answer}


def _answers(labels: Collection[str]) -> dict[str, bool]:
    """Which labels mean yes, and which no. Of `Paid` and `Not paid`, the first means yes."""
    noes = [label for label in labels if _NO.fullmatch(label.removesuffix(".0"))]
    denied = {letters(re.sub(r"^[^\W_]+", "", label)) for label in noes}
    yeses = [label for label in labels if _YES.fullmatch(label.removesuffix(".0")) or letters(label) in denied]
    if not (noes and yeses) or any(label.isdigit() for label in {*labels} - {*noes, *yeses}):
        return {}
    return dict.fromkeys(noes, False) | dict.fromkeys(yeses, True)


def _by_abbreviation(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Words of which one starts the other, such as `M` and `Male`, where neither has a second such match."""
    if len(given) * len(known) > 2500:
        return {}
    pairs = [(a, b) for a in given for b in known if _abbreviates(*sorted((letters(a), letters(b)), key=len))]
    theirs, ours = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    return {a: b for a, b in pairs if theirs[a] == ours[b] == 1}


def _abbreviates(short: str, long: str) -> bool:
    return long.isalpha() and 0 < len(short) < len(long) and long.startswith(short)
