import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench import WorkbenchError
from workbench.edit.sources import LiveCells, open_source


def notebook(*cells, metadata=None):
    output = {"output_type": "stream", "name": "stdout", "text": ['é "source": [\n']}
    return {
        "cells": [{"cell_type": "markdown", "metadata": {}, "source": ["# Title"]}]
        + [
            {"cell_type": "code", "metadata": {}, "outputs": [output], "source": c.splitlines(True)}
            for c in cells
        ],
        "metadata": metadata or {},
        "nbformat": 4,
        "nbformat_minor": 4,
    }


def opened(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_source(folder / name)


def run(*cells):
    names = {}
    exec(LiveCells(cells, ".").text, names)
    return names


def edited(cells, old, new):
    source, cells = LiveCells(cells, "."), list(cells)
    assert old in source.text
    for cell in source.changed_cells(source.text.replace(old, new, 1)):
        cells[cell.index] = cell.after
    return cells


@pytest.mark.parametrize(
    "saved",
    [
        b"a = 1\nb = 2\n",
        b"a = 1\r\nb = 2\r\n",
        b"a = 1\rb = 2\r",
        b"c = 0\na = 1\r\nd = 3\nb = 2",
        b"\xef\xbb\xbfa = 1\r\nb = '\xc3\xa9\xe2\x80\xa8'\n\x0c\n",
        b"#!/usr/bin/python\n# coding: latin-1\na = 1\nb = '\xe9'\n",
    ],
)
def test_a_script_is_saved_as_it_was_but_for_the_edit(tmp_path, saved):
    source = opened(tmp_path, "train.py", saved)
    assert "\r" not in source.text and "\ufeff" not in source.text
    assert source.content(source.text) == saved
    assert source.content(source.text.replace("a = 1", "a = 7")) == saved.replace(b"= 1", b"= 7")
    assert "-a = 1\n+a = 7\n" in source.diff(source.text.replace("a = 1", "a = 7"))
    assert source.place(2) == "train.py:2"


def test_a_line_added_on_top_goes_below_the_encodings_name(tmp_path):
    source = opened(tmp_path, "a.py", b"#!/bin/python\r\n# coding: latin-1\r\nb = '\xe9'")
    assert source.content("import os\n" + source.text + "c = 1\n") == (
        b"#!/bin/python\r\n# coding: latin-1\r\nimport os\r\nb = '\xe9'\r\nc = 1"
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(["a = 1", "# é", ""])), st.data())
def test_any_insertion_reads_back_as_it_was_made(tmp_path_factory, lines, data):
    ends = st.sampled_from(["\n", "\r\n", "\r"])
    folder = tmp_path_factory.mktemp("source")
    source = opened(folder, "a.py", "".join(line + data.draw(ends) for line in lines))
    lines = source.text.splitlines(True)
    lines.insert(data.draw(st.integers(0, len(lines))), "new = 1\n")
    assert opened(folder, "a.py", source.content("".join(lines))).text == "".join(lines)
    assert source.changed_on_disk


@pytest.mark.parametrize(
    "layout",
    [{"indent": 1, "ensure_ascii": False}, {"indent": 2}, {"separators": (",", ":")}, {}],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_notebook_keeps_its_layout_and_outputs(tmp_path, layout, end):
    def saved(*cells):
        return (json.dumps(notebook(*cells), **layout) + "\n").replace("\n", end).encode()

    source = opened(tmp_path, "a.ipynb", saved("!pip install x\nimport os", "", "%%time\nb = 'é'"))
    assert source.content(source.text) == source.saved
    text = "import sys\n" + source.text.replace("b = ", "c = 1\nb = ")
    assert source.content(text) == saved(
        "import sys\n!pip install x\nimport os", "", "%%time\nc = 1\nb = 'é'"
    )
    line = source.text.splitlines().index("b = 'é'") + 1
    assert source.place(line) == "a.ipynb, cell 4, line 2"
    assert "+++ a.ipynb, cell 4\n" in source.diff(text)


def test_shell_escapes_and_magics_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run(
        "!touch a\n%pip install x \\\n   y's\n%matplotlib inline\nos.path?\n??len",
        "from __future__ import annotations\nif True:\n    !touch (b\nlisted = !touch c",
        "\n%%bash\ntouch d",
        "pip install x",
        "def f(x: Unknown): ...\ntext = '''\n!kept\n'''\nrest = (7\n  % 4)\nsame = (1\n  != 2)",
        'print("loss = %f" % 1)\nform = "a = %d" % 2',
        "  indented = 1\n  too = 2",
    )
    assert not os.listdir()
    assert [names[n] for n in ("listed", "text", "rest", "same")] == [[], "\n!kept\n", 3, True]
    assert (names["form"], names["too"]) == ("a = 2", 2)


def test_python_inside_magics_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHOSEN", "")
    (tmp_path / "my data").mkdir()
    names = run(
        "%%time\na = 1",
        "%%capture out\n%time b = 2\nc = %time a + b",
        "%cd my data\n%cd /content/missing\n%env CHOSEN=a b",
        "%%writefile helper.py\nd = '4'",
        "%run helper.py",
    )
    assert [names[name] for name in "abcd"] == [1, 2, 3, "4"]
    assert os.environ["CHOSEN"] == "a b" and (tmp_path / "my data/helper.py").exists()


@pytest.mark.parametrize("line", ["%cd $folder", "%run other.ipynb", "%store -r x", "%pylab"])
def test_a_magic_that_cannot_be_honoured_is_named(line):
    with pytest.raises(WorkbenchError, match=f"cell 2, line 2: {line.split()[0]} cannot"):
        LiveCells(["a = 1", f"b = 1\n{line}"], ".")


def test_edits_keep_magics_working():
    assert edited(["%time h = fit()"], "fit()", "fit(2)") == ["%time h = fit(2)"]
    assert edited(["%time fit()"], "fit()", "fit(\n  2\n)") == ["fit(\n  2\n)"]
    assert edited(["%%time\na"], "# %% cell 1\n", "b\n# %% cell 1\n") == ["%%time\nb\na"]
    assert edited(["%%bash\nls", "a"], "# %%", "b\n# %%") == ["%%bash\nls", "b\na"]
    assert edited(["%%writefile f\nx", "a"], "# %%", "b\n# %%") == ["%%writefile f\nx", "b\na"]
    assert edited(["!ls \\\n  -l\na"], "-l\n", "-l\nb\n") == ["!ls \\\n  -l\nb\na"]
    assert edited([" a\n b"], "b\n", "c\n") == [" a\n c"]
    assert edited(["# %% cell 2\na", "b"], "a\n", "c\n") == ["# %% cell 2\nc", "b"]


def test_a_statement_that_comes_to_span_cells_stays_whole():
    cells = edited(["a", "b"], "a\n# %% cell 2\nb", "with c:\n  a\n  # %% cell 2\n  b")
    assert cells == ["with c:\n  a\n  b", ""]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.py", "a = 1\nprint 'x'\n", "a.py:2 is not valid Python"),
        ("a.py", b"a = '\xe9'\n", "Save it as UTF-8"),
        ("a.py", "a = 1".encode("utf-16"), "Save it as UTF-8"),
        ("a.txt", "", r"Expected a \.py or \.ipynb"),
        ("a.ipynb", "", "not a valid notebook"),
        ("a.ipynb", "[]", "not a valid notebook"),
        ("a.ipynb", json.dumps(notebook("a", "b\nc = (")), "cell 3, line 2 is not valid"),
        ("a.ipynb", json.dumps(notebook(metadata={"kernelspec": {"language": "R"}})), "in R"),
    ],
)
def test_bad_files_are_refused_plainly(tmp_path, name, content, message):
    with pytest.raises(WorkbenchError, match=message):
        opened(tmp_path, name, content)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(WorkbenchError, match="There is no file"):
        open_source(tmp_path / "train.py")
