"""Pairing a folder's OOF files with their test files."""

import re
from pathlib import Path

from stacker.core import StackerError
from stacker.external.prediction_columns import without_role
from stacker.external.row_matching import PICKLES

_ENDINGS = "|".join(ending[1:] for ending in (".npy", ".csv", ".tsv", ".parquet", *PICKLES))
_FOR_TEST = r"(?<![a-z])(test|sub|submission)(?![a-z])"
_FILE = re.compile(rf"([^.].*)\.({_ENDINGS})(\.(gz|zip|bz2|xz|zst))?", re.IGNORECASE)


def find_pairs(folder: Path) -> tuple[dict[str, tuple[Path, Path]], list[str]]:
    """The OOF and test files by candidate name, and a sentence for each OOF file that has no one partner.

    Two paths pair up if they are the same but for words such as `oof`, `test`, `sub` and `preds`.
    """
    oofs: dict[str, list[Path]] = {}
    tests: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if (found := _FILE.fullmatch(path.name)) and not any(part.startswith((".", "__")) for part in parts):
            text = "_".join([*parts[:-1], found[1]])
            name, words = without_role(text), re.split(r"[\s_\-]+", text.lower())
            is_oof = bool({"oof", "oofs"} & set(words)) and not re.search(_FOR_TEST, found[1].lower())
            if is_oof or len(words) > len(name.split("_")) or not name:
                (oofs if is_oof else tests).setdefault(name or folder.resolve().name, []).append(path)
    if not oofs:
        raise StackerError(f"There is no OOF file in {folder}. Name the files like oof_X.csv and test_X.csv.")
    pairs, refused = {}, []
    for name, (oof, *others) in oofs.items():
        partners = tests.get(name, [])
        partners = [path for path in partners if path.suffix == oof.suffix] or partners
        if others or len(partners) > 1:
            files = ", ".join(str(path) for path in (oof, *others, *partners))
            refused.append(f"It is unclear which of {files} make {name!r}. Keep one OOF and one test file.")
        elif not partners:
            refused.append(f"{oof} has no test file. Put one named like test_{name}{oof.suffix} beside it.")
        else:
            pairs[name] = oof, partners[0]
    return pairs, refused
