from itertools import product

from stacker.report.shortening import shorten


def test_long_names_show_the_middle_in_which_they_differ():
    names = [f"lightgbm_with_target_encoding_depth{depth}_and_all_interactions" for depth in (4, 12)]
    assert list(shorten([*names, "short"]).values()) == ["lightgb…depth4…ons", "lightgb…depth12…ons", "short"]


def test_names_that_differ_in_several_places_stay_distinct():
    parts = product("ab", ("", "1", "11"), ("lgb", "xgb"), ("", "x" * 30), ("", "_final"))
    names = [f"my_model_{a}_with_many_words_{b}_and_then_more_{c}_{d}_at_the_very_end{e}" for a, b, c, d, e in parts]
    short = shorten(names).values()
    assert len(set(short)) == len(names) and max(map(len, short)) < min(map(len, names))
