import csv
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.makers import listed, picture, write
from workbench.data.opening import is_current, open_data
from workbench.data.table import read_table
from workbench.errors import WorkbenchError

PLAIN = "path,label\nimages/a 1.jpg,ant\nimages/é.jpg,bée\n"


@pytest.fixture
def table(tmp_path):
    for name in ("a 1", "é", "3"):
        write(tmp_path / f"images/{name}.jpg", picture())
    return lambda text: write(
        tmp_path / "list.csv", text if isinstance(text, bytes) else text.encode()
    )


def labelled(images, split):
    return sorted((os.path.basename(path), images.class_names[n]) for path, n in listed(split))


FORMS = {
    "plain": PLAIN,
    "semicolons": "sep=;\n" + PLAIN.replace(",", ";"),
    "unicode text": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "bom": PLAIN.encode("utf-8-sig"),
    "windows-1252": PLAIN.encode("cp1252"),
    "split accents": PLAIN.replace("é", "e\u0301"),
    "title and blanks": "My photos, 2024\n,\n\n" + PLAIN.replace("\n", "\n\n,\n"),
    "other headers": ",Class Name,ID,FILE_NAME\n0, ant ,7,a 1.jpg\n1,bée,8,é.jpg\n",
    "unknown headers": "Bild;Tier\nimages/a 1.jpg;ant\nimages/é.jpg;bée\n",
    "no header": "ant,images/a 1.jpg\nbée,images/é.jpg\n",
    "no extension": "id,label\na 1,ant\né,bée\n",
    "backslashes": PLAIN.replace("images/", ".\\images\\"),
    "another computer": PLAIN.replace("images/", "C:\\Users\\me\\images\\"),
    "totals": PLAIN + "Total,2\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_images(table, form):
    images = open_data(table(FORMS[form]))
    assert images.class_names == ("ant", "bée")
    assert labelled(images, images.train) == [("a 1.jpg", "ant"), ("é.jpg", "bée")]


def test_numbers_are_ordered_by_value_or_index_class_names(table):
    file = table("path,label\n3.jpg,1.0E+01\né.jpg,2.0\na 1.jpg,#DIV/0!\n")
    assert open_data(file).class_names == ("2", "10")
    images = open_data(file, class_names=list("abcdefghijk"))
    assert labelled(images, images.train) == [("3.jpg", "k"), ("é.jpg", "c")]


@pytest.mark.parametrize(
    ("labels", "note"), [("ant Ant bee", "differ only in case"), ("0 1 1?", "except '1?'")]
)
def test_a_likely_slip_is_pointed_out(table, labels, note):
    images = open_data(table("3.jpg,{}\né.jpg,{}\na 1.jpg,{}\n".format(*labels.split())))
    assert note in images.notes[0]


def test_a_split_column_is_followed(table):
    images = open_data(table("path,label,Split\n3.jpg,a,train\né.jpg,b,Train\na 1.jpg,b,val\n"))
    assert labelled(images, images.validation) == [("a 1.jpg", "b")]
    assert images.train.count == 2


def test_bad_rows_are_named_and_a_file_that_appears_is_noticed(table, tmp_path):
    file = table(PLAIN + "images/3.jpg,\nimages/late.jpg,ant\n")
    images = open_data(file)
    assert {(item.path, item.reason) for item in images.skipped} == {
        (f"{file} (line 4)", "no label"),
        (f"{tmp_path}/images/late.jpg", "no such file"),
    }
    write(tmp_path / "images/late.jpg", picture())
    assert not is_current(images)
    assert open_data(file).train.count == 3


def test_unclear_columns_are_asked_for(table):
    file = table("photo,breed,owner\n3.jpg,pug,Ann\né.jpg,husky,Bo\n")
    with pytest.raises(WorkbenchError, match=r"'breed', 'owner'.*label_key="):
        open_data(file)
    assert open_data(file, label_key="Breed").class_names == ("husky", "pug")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("path,label\n", "no labelled images"),
        ("path,label\nx.jpg,a\ny.jpg,b\n", "None of the images.*x.jpg"),
        ("path,split\n3.jpg,train\né.jpg,val\n", "Cannot tell which columns"),
        ("path,label\n3.jpg,a\n", "only one class"),
        ('path,label\n3.jpg,"a\né.jpg,b\n', "quote on line 2"),
    ],
)
def test_an_unusable_list_says_why(table, text, message):
    with pytest.raises(WorkbenchError, match=message):
        open_data(table(text))


words = st.from_regex(r"[a-cé猫][a-c ,;|\"']{0,6}[a-c]", fullmatch=True).filter(
    lambda word: "  " not in word
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(words, words), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, pairs, delimiter):
    file = tmp_path_factory.getbasetemp() / "written.csv"
    rows = [(f"{name}.jpg", label) for name, label in pairs]
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=delimiter).writerows([("path", "label"), *rows])
    assert [(row.path, row.label) for row in read_table(str(file), None, None).rows] == rows
