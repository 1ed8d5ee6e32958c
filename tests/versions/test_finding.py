"""Which files make up an earlier version. Nothing here needs TensorFlow."""

import os
import shutil
from pathlib import Path

import pytest

from tests.versions.conftest import commit, git, state_of
from workbench import WorkbenchError
from workbench.jobs.script.versions import find_version

FILES = {"train.py": "import net\n", "net.py": "WIDTH = 1\n", "conf/a b.yaml": "rate: 1\n"}


@pytest.fixture
def found(project, tmp_path):
    def contents(against, script="train.py"):
        files = find_version(against, project / script, tmp_path).files
        return {
            os.path.relpath(path, project): Path(copy).read_text() if copy else None
            for path, copy in files.items()
        }

    return contents


def test_a_revision_gives_what_a_checkout_would_change_and_touches_nothing(project, found):
    commit(project, FILES | {"old.py": "gone = 1\n"})
    commit(project, {"old.py": None, "new.py": "made = 1\n"})
    (project / "net.py").write_text("WIDTH = 2\n")
    git("add", "net.py")
    (project / "conf/a b.yaml").write_text("rate: 2\n")
    (project / "untracked.csv").write_text("1,2\n")
    os.utime(project / "train.py", (0, 0))  # which `git status` would note in the index
    before = state_of(project)
    edited = {name: FILES[name] for name in ("net.py", "conf/a b.yaml")}
    assert found("HEAD") == edited
    assert found("HEAD~1") == edited | {"old.py": "gone = 1\n", "new.py": None}
    assert state_of(project) == before


def test_line_ends_that_git_converts_are_no_difference(project, found):
    commit(project, {".gitattributes": "*.py text eol=crlf\n", "train.py": "a = 1\r\n"})
    os.utime(project / "train.py", (0, 0))
    assert found("HEAD") == {}


def test_a_file_brings_the_modules_beside_it(project, found, tmp_path):
    commit(project, FILES)
    (other := tmp_path / "other").mkdir()
    (other / "before.py").write_text("import net  # as it was\n")
    (other / "net.py").write_text("WIDTH = 0\n")
    (other / "unused.py").write_text("")
    assert found(other / "before.py") == {
        "train.py": "import net  # as it was\n",
        "net.py": "WIDTH = 0\n",
    }


def test_a_backup_is_read_as_the_script_is(project, found):
    commit(project, FILES | {"train.py.~1~": "import net  # before\n"})
    assert found("train.py.~1~") == {"train.py": "import net  # before\n"}


def test_a_folder_may_be_a_copy_of_one_above_the_script(project, found, tmp_path):
    commit(project, {"src/train.py": "a = 1\n", "config.json": "1"})
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "config.json").write_text("2")
    (copy / "env").mkdir()
    (copy / "env" / "pyvenv.cfg").write_text("")
    assert found(copy, "src/train.py") == {"config.json": "2"}


@pytest.mark.parametrize(
    ("against", "message"),
    [
        ("mian", "names no commit.*fetch it"),
        ("--output=written", "names no commit"),
        ("conf", "a folder without train.py"),
        ("HEAD~1", "HEAD~1 has no train.py. Commit it first"),
        ("", "Expected a git revision"),
        (3, "Expected a git revision"),
    ],
)
def test_what_names_no_version_is_refused(project, found, against, message):
    commit(project, {"README.md": ""})
    commit(project, FILES)
    before = state_of(project)
    with pytest.raises(WorkbenchError, match=message):
        found(against)
    assert state_of(project) == before


def test_a_file_brings_what_its_packages_import_relatively(project, found, tmp_path):
    files = {"train.py": "import pkg.a\n", "pkg/__init__.py": "from . import b\n", "pkg/a.py": ""}
    commit(project, files | {"pkg/b.py": "from .sub.c import LOSS\n", "pkg/sub/c.py": "LOSS = 1\n"})
    other = shutil.copytree(project, tmp_path / "other")
    (project / "pkg/sub/c.py").write_text("LOSS = 2\n")
    assert found(other / "train.py") == {"pkg/sub/c.py": "LOSS = 1\n"}


def test_a_package_that_a_module_has_become_is_hidden(project, found, tmp_path):
    commit(project, FILES)
    other = shutil.copytree(project, tmp_path / "other")
    (project / "net").mkdir()
    (project / "net.py").rename(project / "net" / "__init__.py")
    for against in ("HEAD", other, other / "train.py"):
        assert found(against) == {"net.py": FILES["net.py"], "net/__init__.py": None}
