import contextlib
import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import workbench as wb
from tests.data.makers import class_folders
from tests.other_users import python_for_all
from tests.timing import make_up_timings, shorten_windows

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the tests assume no GPU. `make gpu-check` uses one.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector off what the tests import, which would cost it 0.4 s a pass."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Set how a test measures. A hook, unlike a fixture, also covers fixtures of a wider scope."""
    with contextlib.ExitStack() as patches:
        tests_the_windows = item.path.parent.name == "measure"
        if not (item.get_closest_marker("alone") or tests_the_windows):
            patches.enter_context(shorten_windows())
        if item.get_closest_marker("made_up_timings"):
            patches.enter_context(make_up_timings())
        return (yield)


def require(present, reason):
    """Skip for want of something, except in CI, where everything must be there."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("WORKBENCH_CACHE", str(folder))
        patch.setenv("WORKBENCH_LOCKS", str(tmp_path_factory.mktemp("locks")))
        yield folder


@pytest.fixture(scope="session")
def outside_data():
    """Real photos, formats, records and traces that are not part of the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("WORKBENCH_TEST_DATA", default))
    require(folder.is_dir(), "no outside test data: set WORKBENCH_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three small classes: 48 images to train on, and 12 held out."""
    return class_folders(tmp_path_factory.mktemp("photos"), dark=20, grey=20, light=20)


@pytest.fixture(scope="session")
def shared_bench(private_cache):
    with wb.Workbench(image_size=32, batch_size=30) as bench:
        yield bench


@pytest.fixture
def bench(shared_bench):
    """The sample job, whose workers stay warm from test to test."""
    shared_bench.reset()
    yield shared_bench
    shared_bench._session.listeners.clear()


@pytest.fixture(scope="session")
def users_python():
    """A Python for a user who is not root, with its variables."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield python_for_all(Path(folder))
