import tempfile
from pathlib import Path

import pytest

from tests.guard.harness import Project, serve
from tests.guard.servers import Server
from workbench.workers.cleanup import remove_folder


@pytest.fixture(scope="session")
def plain_server():
    yield from serve("")


@pytest.fixture(scope="session")
def users_server(users_python):
    yield from serve("", users_python)


@pytest.fixture(scope="session")
def tensorflow_server():
    yield from serve("import tensorflow, keras")


@pytest.fixture
def root(monkeypatch):
    """Unlike `tmp_path`, another user can reach it."""
    folder = Path(tempfile.mkdtemp()).resolve()
    monkeypatch.setenv("WORKBENCH_CACHE", str(folder / "cache"))
    yield folder
    remove_folder(folder)


@pytest.fixture(params=["overlay", "redirect", "overlay, not root", "redirect, not root"])
def project(request, root):
    mechanism, _, as_user = request.param.partition(", ")
    server = request.getfixturevalue("users_server" if as_user else "plain_server")
    return Project(root, server, mechanism)


@pytest.fixture
def redirected(root, plain_server):
    return Project(root, plain_server, "redirect")


@pytest.fixture(params=["overlay", "redirect"])
def tensorflow_project(request, root, tensorflow_server):
    return Project(root, tensorflow_server, request.param)


@pytest.fixture(params=["", "os.getcwd() + '/'"], ids=["relative", "absolute"])
def at(request):
    """Code that defines `at(name)`, which gives a path in one of two forms."""
    return f"import os; at = lambda name, base={request.param or repr('')}: base + name"


@pytest.fixture
def web():
    with Server() as server:
        yield server
