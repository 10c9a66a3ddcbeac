"""Files as people save them."""

import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from stacker.core import StackerError
from stacker.data import Dataset, read_frame


def plain(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def priced(frame, spell):
    return frame.assign(**{"unit price": frame["unit price"].map(spell)})


WAYS = {
    "plain": plain,
    "semicolons and decimal commas": lambda f: plain(f, sep=";", decimal=","),
    "tabs": lambda f: plain(f, sep="\t"),
    "bars": lambda f: plain(f, sep="|"),
    "byte-order mark": lambda f: "\ufeff" + plain(f),
    "CRLF": lambda f: plain(f, lineterminator="\r\n"),
    "CR": lambda f: plain(f, lineterminator="\r"),
    "all quoted": lambda f: plain(f, quoting=csv.QUOTE_ALL),
    "blank rows": lambda f: "\n" + plain(f).replace("\n", "\n\n  \n,,,\n", 3) + ",,,,,\n\n",
    "title": lambda f: "Sales, as of May\n\n" + plain(f),
    "padded title": lambda f: "Sales" + "," * (f.shape[1] - 1) + "\n" + plain(f),
    "sep line": lambda f: "sep=;\n" + plain(f, sep=";"),
    "spaces after commas": lambda f: plain(f).replace(",", ", "),
    "commas closing the rows": lambda f: plain(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "other headers": lambda f: plain(f.rename(columns=lambda name: f" {name.upper().replace(' ', '_')} ")),
    "other order": lambda f: plain(f.iloc[:, ::-1]),
    "index": lambda f: plain(f, index=True),
    "index twice": lambda f: plain(f.reset_index(names="Unnamed: 0"), index=True),
    "thousands": lambda f: plain(priced(f, "${:,.2f}".format)),
    "thousands with points": lambda f: plain(priced(f, lambda x: f"{x:_.2f}".replace(".", ",").replace("_", "."))),
    "accountants": lambda f: plain(priced(f, lambda x: f"({-x})" if x < 0 else x)),
    "capital booleans": lambda f: plain(f).replace("True", "TRUE").replace("False", "FALSE"),
    "decomposed accents": lambda f: plain(f).replace("é", "e\u0301"),
} | {
    layout: lambda f, layout=layout: plain(f, date_format=layout)
    for layout in [
        *("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y"),
        *("%Y%m%dT000000", "%Y-%m-%dT00:00:00Z", "%Y-%m-%dT02:00:00+02:00", "%m/%d/%Y 12:00:00 AM"),
    ]
}


@pytest.mark.parametrize("way", WAYS)
def test_files_read_like_the_frames_they_were_saved_from(frames, write, way):
    train, test, _ = frames
    expected = Dataset.read(train, test)
    saved, clean = WAYS[way], WAYS["plain"]

    for save_train in (saved, clean) if way != "other order" else (clean,):
        found = Dataset.read(write("train.csv", save_train(train)), write("test.csv", saved(test)))

        assert_array_equal(found.schema.encode(found.train).values, expected.schema.encode(train).values)
        assert_array_equal(found.schema.encode(found.test).values, expected.schema.encode(test).values)
        assert_array_equal(found.target.values, expected.target.values)
        assert found.test_ids.tolist() == test["id"].tolist()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused_by_name_until_named(write, encoding):
    path = write("old.csv", "city,n\nSan José,1\n".encode(encoding))
    with pytest.raises(StackerError, match=r"old\.csv is not UTF-8.*encoding="):
        read_frame(path)
    assert read_frame(path, encoding)["city"].tolist() == ["San José"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b,a\n1,2,3\n", "named 'a'"),
        ("a,b\n1,2\n3,4\n5\n", "Row 3 .* has 1 cells, not 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 2 .* has 3 cells, not 2"),
        ("a,b,c\nx,1,2,3\ny,4,5,6\n", "header, has 3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "quote opens in row 2"),
        ("0.5,0.25\n0.1,0.2\n", "no header"),
        ("p\n0,5\n0,25\n", "no header"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "row of totals"),
        ("a;b\n1;1.234\n2;2.500\n", "'1.234', which may be a decimal"),
        ("a,b\n1,01/02/2024\n2,03/04/2024\n", "'01/02/2024', and no date tells.*year first"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused_with_its_cause(write, content, cause):
    with pytest.raises(StackerError, match=cause):
        read_frame(write("table.csv", content))


def test_read_frame_types_columns_but_keeps_codes(write):
    content = ",id,key,n,p,flag\n0,007,1.10,1,0.5,true\n1,12,1.20,2,NA,false\n"
    expected = pd.DataFrame(
        {"id": ["007", "12"], "key": ["1.10", "1.20"], "n": [1, 2], "p": [0.5, np.nan], "flag": [True, False]}
    )
    assert_frame_equal(read_frame(write("oof.csv", content), text=["KEY"]), expected)


def test_a_single_column_is_not_split(write):
    assert read_frame(write("a.csv", "target\n0.5\n1.5\n")).to_dict("list") == {"target": [0.5, 1.5]}


def test_cells_may_hold_delimiters_quotes_and_line_breaks(write):
    frame = pd.DataFrame({"a": ['5" disk', "x|y|z", "one;\ntwo"], "b": ["a|b;c", "d,e|f;g", "end\nend"]})
    assert_frame_equal(read_frame(write("a.csv", plain(frame))), frame)


def test_a_mark_that_fills_the_cells_is_not_the_delimiter(write):
    frame = read_frame(write("a.csv", "Films\nid,genres\n1,a|b|c|d\n2,d|e|f|g\n"))
    assert frame.to_dict("list") == {"id": [1, 2], "genres": ["a|b|c|d", "d|e|f|g"]}


@pytest.mark.parametrize(("delimiter", "value"), [(",", "1|2|3|4|5|6"), (";", "1,2,3,4")])
def test_a_list_in_every_row_is_one_column(write, delimiter, value):
    """CleverCSV alone splits these at the list's own mark."""
    content = f"Films\nid{delimiter}tags\n" + "".join(f"{i}{delimiter}{value}\n" for i in range(60))
    assert read_frame(write("a.csv", content)).to_dict("list") == {"id": list(range(60)), "tags": [value] * 60}


def test_tabs_win_over_commas_that_would_fit_too(write):
    assert read_frame(write("a.tsv", "d, e\tid\na,b\t29\n")).to_dict("list") == {"d, e": ["a,b"], "id": [29]}


def test_a_no_break_space_between_thousands_shows_a_decimal_comma(write):
    assert read_frame(write("a.csv", 'a,b\n"1\xa0200,5",1\n"2\u202f663,25",2\n'))["a"].tolist() == [1200.5, 2663.25]
