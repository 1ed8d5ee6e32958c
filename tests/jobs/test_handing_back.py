import json
import os
import runpy
import subprocess

import pytest

from workbench import WorkbenchError
from workbench.edit.sources import LiveCells, open_source
from workbench.jobs.script import handing_back
from workbench.jobs.script.handing_back import apply, edited_cells, export, patch, patch_bytes

NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": ["!ls\n", "a = 1"]}]}, indent=1)
FILES = {
    "plain.py": b"import os\na = 1\n",
    "windows.py": b"\xef\xbb\xbfa = 1\r\nb = 2\r\n",
    "mixed.py": b"b = 2\r\na = 1\nc = 3\r\n\x0c\n",
    "old mac.py": b"b = 2\ra = 1\r",
    "sub folder/unended é.py": b"b = 2\na = 1",
    'odd "name".py': b"# coding: latin-1\na = 1  # \xe9\n",
    "train.ipynb": NOTEBOOK.encode(),
}


def edit(path, content=b"a = 1\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    source = open_source(path)
    return source, source.text.replace("a = 1", "a = 7")


@pytest.mark.parametrize("repository", [None, ".", ".."])
@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1"]], ids=["git", "patch"])
def test_both_tools_take_the_patch(tmp_path, tool, repository):
    root = tmp_path / "project"
    edits = [edit(root / name, content) for name, content in FILES.items()]
    if repository:
        subprocess.run(["git", "init", "-q", repository], cwd=root, check=True)
    subprocess.run(tool, input=patch_bytes(patch(edits, root)), cwd=root, check=True)
    for name, content in FILES.items():
        assert (root / name).read_bytes() == content.replace(b"a = 1", b"a = 7")


def test_a_patch_that_reaches_outside_names_its_folder(tmp_path):
    edits = [edit(tmp_path / "run/train.py"), edit(tmp_path / "lib/data.py")]
    text = patch(edits, tmp_path / "run")
    assert text.startswith(f"Apply this patch in {tmp_path}\n")
    subprocess.run(["git", "apply"], input=patch_bytes(text), cwd=tmp_path, check=True)
    assert (tmp_path / "lib/data.py").read_text() == "a = 7\n"
    assert patch([(edits[0][0], edits[0][0].text)], tmp_path / "run") == ""


def test_apply_keeps_a_backup_the_mode_and_a_link(tmp_path):
    real = edit(tmp_path / "real/train.py")[0].path
    real.chmod(0o750)
    (tmp_path / "link.py").symlink_to(real)
    (note,) = apply([(open_source(tmp_path / "link.py"), "a = 7\n")])
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("a = 7\n", 0o750)
    assert (tmp_path / "link.py").is_symlink()
    assert note.endswith("train.py.~1~") and real.with_name("train.py.~1~").read_text() == "a = 1\n"


def test_apply_refuses_a_file_that_changed_meanwhile(tmp_path):
    edits = [edit(tmp_path / "one.py"), edit(tmp_path / "two.py")]
    (tmp_path / "two.py").write_text("a = 2\n")
    with pytest.raises(WorkbenchError, match=r"two\.py has changed"):
        apply(edits)
    assert not edits[0][0].changed_on_disk and len(os.listdir(tmp_path)) == 2


def test_apply_is_undone_if_a_write_fails(tmp_path, monkeypatch):
    def write(path, content, real=handing_back.atomic_write):
        if path.name == "two.py":
            raise WorkbenchError("The disk is full.")
        real(path, content)

    edits = [edit(tmp_path / "one.py"), edit(tmp_path / "two.py")]
    monkeypatch.setattr(handing_back, "atomic_write", write)
    with pytest.raises(WorkbenchError, match="disk is full"):
        apply(edits)
    assert not edits[0][0].changed_on_disk and len(os.listdir(tmp_path)) == 2


def test_export_writes_a_copy_and_never_one_of_their_files(tmp_path):
    main = edit(tmp_path / "job/train.py", b"import helper\r\na = 1\r\n")
    helper = edit(tmp_path / "job/helper.py", b"from parts import deep\na = 1\n")
    edit(tmp_path / "job/parts/deep.py")
    assert export(main[0], [main], tmp_path / "job/fast.py") == []
    assert (tmp_path / "job/fast.py").read_bytes() == b"import helper\r\na = 7\r\n"
    (note,) = export(main[0], [main], tmp_path / "fast.py")
    assert "imports helper.py, parts/deep.py, which it will not find" in note
    for name in ("train.py", "helper.py", "parts/deep.py"):
        with pytest.raises(WorkbenchError, match="part of the job"):
            export(main[0], [main], tmp_path / "job" / name)
    for edits in ([main, helper], [helper]):
        with pytest.raises(WorkbenchError, match=r"reach into helper\.py"):
            export(main[0], edits, tmp_path / "other.py")


def test_a_notebook_exports_as_either_kind(tmp_path):
    main = edit(tmp_path / "train.ipynb", NOTEBOOK.encode())
    export(main[0], [main], tmp_path / "fast.ipynb")
    assert (tmp_path / "fast.ipynb").read_text() == NOTEBOOK.replace("a = 1", "a = 7")
    export(main[0], [main], tmp_path / "fast.py")
    assert open_source(tmp_path / "fast.py").text == main[1]


@pytest.mark.parametrize(
    ("line", "needs_ipython"),
    [("%matplotlib inline\nb = %who_ls\n!ls", False), ("%cd data", True), ("await f()", True)],
)
def test_cells_export_as_plain_python_or_say_what_they_need(tmp_path, line, needs_ipython):
    cells = LiveCells(["%%bash\nls", f"{line}\na = 1"], tmp_path)
    notes = export(cells, [(cells, cells.text)], tmp_path / "fast.py")
    assert ("need IPython" in notes[-1]) == needs_ipython
    if not needs_ipython:
        assert runpy.run_path(tmp_path / "fast.py")["a"] == 1


def test_live_cells_come_back_ready_to_copy(tmp_path):
    cells = LiveCells(["b = 1", "%%time\na = 1"], tmp_path, ["In [2]", "In [5]"])
    edits = [(cells, cells.text.replace("a = 1", "a = 7"))]
    assert patch(edits, tmp_path) == "# In [5] becomes:\n%%time\na = 7\n\n"
    with pytest.raises(WorkbenchError, match="ready to copy"):
        apply(edits)


@pytest.mark.parametrize("needs_restart", [False, True])
def test_live_cells_come_back_without_the_line_that_keeps_them_from_running(
    tmp_path, needs_restart
):
    cells = LiveCells(["a = 1", "b = 2", "\n%%workbench -o x\n%%time\nc = a + b"], tmp_path)
    edits = [(cells, cells.text.replace("a = 1", "a = 7"))]
    edited = edited_cells(cells, edits, needs_restart)
    assert [cell.after for cell in edited.cells] == ["a = 7", "%%time\nc = a + b"]
    exec(edited.as_one_cell, names := {})
    assert names["c"] == 9
    for text in (edited.how_to_run, edited.as_one_cell, patch(edits, tmp_path, needs_restart)):
        assert ("Restart the kernel" in text) == needs_restart and "%%workbench" not in text
    assert not edited_cells(cells, [], needs_restart).cells
