"""What an edit does not touch keeps its bytes."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.edit.sources import LiveCells, open_source
from workbench.edit.sources.lines import line_before_edit
from workbench.edit.sources.source import PythonFile
from workbench.errors import WorkbenchError

# Several spellings of one character, where the encoding has them.
SPELLINGS = {
    "cp932": [b"\xfa\x5c", b"\xed\x40", b"\xfb\xfc", b"\xee\xe0", b"\x87\x90", b"\x81\xe0"],
    "big5": [b"\xa2\xcc", b"\xa4\x51", b"\xa1\xfe", b"\xa2\x41"],
    "iso2022_jp": [b"\x1b$@0!\x1b(B", b"\x1b$B0!\x1b(B"],
    "utf-8": ["\u00e9\u2028\x0c".encode(), b"a"],
    "latin-1": [b"\x85", b"\xe9"],
}


@given(st.data(), st.sampled_from(list(SPELLINGS)))
def test_lines_that_stay_or_move_keep_their_bytes(data, encoding):
    parts = st.tuples(st.sampled_from(SPELLINGS[encoding]), st.sampled_from([b"\n", b"\r\n"]))
    body = [b"x = %d  # %b%b" % (n, *x) for n, x in enumerate(data.draw(st.lists(parts)))]
    head = f"# coding: {encoding}\n".encode()
    source = PythonFile(Path("a.py"), head + b"".join(body))
    edited = data.draw(st.permutations([*body, b"new = 1\n"]))
    edited = [line for line in edited if data.draw(st.integers(0, 4))]
    content = source.content((head + b"".join(edited)).decode(encoding).replace("\r\n", "\n"))
    assert content.replace(b"new = 1\r\n", b"new = 1\n") == head + b"".join(edited)


def test_lines_that_read_the_same_keep_their_own_spelling():
    saved = b"# coding: cp932\n# \xfa\x5c\nx = 1\n# \xed\x40"
    source = PythonFile(Path("a.py"), saved)
    assert source.content(source.text.replace("1", "2")) == saved.replace(b"1", b"2")


PIECES = [
    "a = 1  ",
    "",
    "  ",
    "!ls  -l ",
    "!ls -l",
    "x = !echo don't \\\n    stop",
    "%time  b = f( 1 )",
    "%time b = f( 1 )",
    "%timeit -n1 f()",
    "%cd $folder",
    "len?",
    "if a:\n\t%pip install x\n# note",
    "s = '''\n!kept\n'''",
    "await f()",
    "from __future__ import (\n    division)",
]


@given(
    st.sampled_from(["", "%%time\n", "\n%%capture out \n%%timeit -r 1 c = 2\n"]),
    st.lists(st.sampled_from(PIECES), max_size=4),
    st.lists(st.sampled_from(PIECES), max_size=4),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_cell_comes_back_as_it_was_but_for_the_edit(head, above, below, end):
    cell = (head + "\n".join(["z = 0", *above, "size = 32", *below])).replace("\n", end)
    source = LiveCells([cell], ".")
    (changed,) = source.changed_cells(source.text.replace("size = 32", "size = 64"))
    assert changed.after == cell.replace("32", "64")
    number = source.text.splitlines().index("size = 32") + 1
    assert source.place(number) == f"cell 1, line {cell.splitlines().index('size = 32') + 1}"


def test_await_where_jupyter_refuses_it_too_is_invalid(tmp_path):
    with pytest.raises(WorkbenchError, match="line 3 is not valid Python"):
        LiveCells(["await f()\ndef g():\n    await f()"], tmp_path)
    with pytest.raises(WorkbenchError, match="not valid Python"):
        PythonFile(Path("a.py"), b"await f()")


def test_a_notebook_with_mixed_line_ends_keeps_them(tmp_path):
    source = b'[\n "a = 1\\n",\r\n "b = 2\\n",\n "c = 3\\n",\r\n "d = 4"\n]'
    saved = b'{"cells": [{"cell_type": "code", "source": %b}]}' % source
    (file := tmp_path / "a.ipynb").write_bytes(saved)
    notebook = open_source(file)
    assert notebook.content(notebook.text.replace("= 4", "= 5")) == saved.replace(b"4", b"5")


@given(st.data(), st.integers(1, 12))
def test_a_line_that_stays_or_moves_is_given_its_old_number(data, count):
    old = [f"x = {n}\n" for n in range(1, count + 1)]
    new = data.draw(st.permutations([*old, "new = 1\n", "new = 2\n"]))
    new = [" " * data.draw(st.integers(0, 1)) + line for line in new]
    for number, line in enumerate(new, 1):
        before = line_before_edit("".join(old), "".join(new), number)
        assert before == int(line.split()[-1]) if "x" in line else 1 <= before <= count


def test_a_rewritten_line_keeps_its_number_also_when_it_wraps():
    before, after = "a\nfit(x)\nb\n", "import t\na\nfit(x,\n    y)\nb\n"
    assert [line_before_edit(before, after, n) for n in range(1, 6)] == [1, 1, 2, 2, 3]
