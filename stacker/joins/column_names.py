"""What the names of columns and tables say about keys."""

import re

from stacker.folds.time_columns import name_words

_KEY_WORDS = {"id", "ids", "key", "code", "no", "nr", "nbr", "num", "number", "uuid", "sku", "ref"}
_THINGS = {"user", "customer", "client", "account", "patient", "item", "product", "movie", "store", "shop", "site"}
_SIDES = {"home", "away", "from", "to", "left", "right"}


def plain(name: str) -> str:
    """A name without letter case and punctuation, so that `id-01` is `id_01`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def is_key_name(name: str) -> bool:
    """Whether a column is named like `store_id`, `SK_ID_CURR`, `store_nbr`, `userid` or `user`, but not `num_bends`."""
    words = name_words(name)
    return "id" in words or plain(name).removesuffix("id") in _THINGS or not _KEY_WORDS.isdisjoint(words[-1:])


def subject(name: str) -> list[str]:
    """What a name is about: its words in the singular, without those such as `id`, `home` or a single letter."""
    words = [word for word in name_words(name) if len(word) > 1 and word not in _KEY_WORDS | _SIDES]
    return [re.sub(r"(?<=\w{4})id$|e?s$|e$", "", re.sub(r"ies$", "y", word)) for word in words]
