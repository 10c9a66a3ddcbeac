"""Recognising labels that another table spells differently."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection

# Spaces, quotes and accents; punctuation between words; a number's closing zeros; a closing full stop.
_FILLER = re.compile(r"""[\s_'"\u0300-\u036f]|(?<=[^\W\d])[-./,]+(?=\s*\w)|(?<=\d)\.0+$|\.$""")
_NO = re.compile(r"0|-1|n|no|f|false|neg|negative|absent|absence|(?:no|not|non)[\W_](.*)", re.IGNORECASE)
_YES = re.compile(r"1|y|yes|t|true|pos|positive|present|presence", re.IGNORECASE)
_MAX_ABBREVIATED = 50


def letters(text: str) -> str:
    """Only the letters and digits, in lower case and without accents."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def _plain(label: str) -> str:
    """In lower case and without filler. Signs stay, since they tell `A+` from `A-`, and `<50` from `>50`."""
    return _FILLER.sub("", unicodedata.normalize("NFKD", label).casefold())


def same_by(key: Callable[[str], str], given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """For each given text, the known one with the same key, if there is only one."""
    uses, by_key = Counter(map(key, known)), {key(text): text for text in known}
    return {text: by_key[found] for text in given if (found := key(text)) and uses[found] == 1}


def respell(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """The known label that each given one stands for. Those that stand for none are left out."""
    found = _by_answer(given, known) | same_by(_plain, given, known) | same_by(str, given, known)
    return found | _by_abbreviation(set(given) - set(found), set(known) - set(found.values()))


def _by_answer(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Two ways to say yes and no."""
    if len(known) != 2:
        return {}
    theirs, ours = _answers(given), _answers(known)
    by_answer = {answer: label for label, answer in ours.items()}
    return {label: by_answer[answer] for label, answer in theirs.items() if answer in by_answer}


def _answers(labels: Collection[str]) -> dict[str, bool]:
    """Which labels mean yes, and which no. Of `Paid` and `Not paid`, the first means yes."""
    noes = [label for label in labels if _NO.fullmatch(label.removesuffix(".0"))]
    denied = {letters(found[1]) for label in noes if (found := _NO.fullmatch(label)) and found[1]}
    yeses = [label for label in labels if _YES.fullmatch(label.removesuffix(".0")) or letters(label) in denied]
    if not (noes and yeses) or any(label.isdigit() for label in {*labels} - {*noes, *yeses}):
        return {}
    return dict.fromkeys(noes, False) | dict.fromkeys(yeses, True)


def _by_abbreviation(given: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Words of which one starts the other, such as `M` and `Male`, where neither has a second such match."""
    if max(len(given), len(known)) > _MAX_ABBREVIATED:
        return {}
    pairs = [(a, b) for a in given for b in known if _abbreviates(*sorted((_plain(a), _plain(b)), key=len))]
    theirs, ours = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    return {a: b for a, b in pairs if theirs[a] == ours[b] == 1}


def _abbreviates(short: str, long: str) -> bool:
    return long.isalpha() and 0 < len(short) < len(long) and long.startswith(short)
