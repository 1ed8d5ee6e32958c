"""`project.run` itself checks that the user's home is the same afterwards."""

import pytest

# As hubs do it: ask the server, fetch what is missing, and mark it as complete.
HUB = """
import os, urllib.request
def download(url):
    folder = os.path.expanduser("~/.cache/hub/pets")
    urllib.request.urlopen(url + "/version").read()
    if not os.path.exists(folder + ".complete"):
        os.makedirs(folder + "/blobs", exist_ok=True)
        urllib.request.urlretrieve(url + "/archive", folder + "/part")
        os.rename(folder + "/part", folder + "/blobs/1")
        os.symlink("blobs/1", folder + "/cat.txt")
        open(folder + "/dog.txt", "w").write("dog")
        open(folder + ".complete", "w").close()
    return folder
"""


@pytest.fixture(params=["beside", "inside"])
def with_hub(request, project, monkeypatch):
    """The workbench's own cache is usually inside the one that it guards."""
    project.write({"site-packages/hub.py": HUB})
    (project.home / ".cache").mkdir()
    if request.param == "inside":
        project.cache_in(project.home / ".cache", monkeypatch)
    return project


@pytest.mark.parametrize(
    "then",
    [
        "shutil.move(folder + '/dog.txt', 'logs')",
        "os.mkdir(folder + '/train'); os.rename(folder + '/dog.txt', folder + '/train/dog.txt')",
        "open(folder + '/dog.txt', 'w').write('resized'); shutil.rmtree(folder)",
    ],
)
def test_a_download_happens_once_and_each_trial_finds_it_whole(with_hub, web, then):
    script = f"""
        import os, shutil, sys
        sys.path.append("site-packages")
        import hub
        folder = hub.download({web.url!r})
        assert sorted(os.listdir(folder)) == ["blobs", "cat.txt", "dog.txt"]
        assert [open(folder + x).read() for x in ("/cat.txt", "/dog.txt")] == ["data", "dog"]
        assert os.readlink(folder + "/cat.txt") == "blobs/1"
        {then}
        open(os.path.expanduser("~/.keras/trained.keras"), "x").close()
    """
    for _ in range(3):
        with_hub.run(script)
    assert web.requests.count("GET /archive") == 1


def test_a_download_by_hand_happens_once(project, web):
    script = f"""
        import os, pathlib, shutil, urllib.request
        file = pathlib.Path.home() / ".keras/datasets/a.bin"
        if not file.exists():
            data = urllib.request.urlopen({web.url!r}).read()
            file.parent.mkdir()
            file.with_suffix(".part").write_bytes(data)
            file.with_suffix(".part").rename(file)
        assert os.listdir(file.parent) == ["a.bin"]
        assert open(shutil.move(file, ".")).read() == "data"
    """
    project.run(script), project.run(script)
    assert web.requests == ["GET /"]


def test_the_users_own_file_wins_over_a_kept_one(project, web):
    script = f"""
        import os, urllib.request
        if not os.path.exists(file := os.path.expanduser("~/.keras/a")):
            urllib.request.urlretrieve({web.url!r}, file)
        print(open(file).read())
    """
    assert project.run(script) == "data\n"
    (project.home / ".keras/a").write_text("newer")
    assert project.run(script) == "newer\n"


PREPARING = """
    import os, subprocess, sys, urllib.request
    folder = os.path.expanduser("~/.keras/pets")
    if not os.path.isdir(folder):
        os.makedirs(folder + "/raw")
        {fetch}
        open(folder + "/raw/a", "w").write(open(folder + "/zip").read() + {size!r})
        os.remove(folder + "/zip")
        os.rename(folder + "/raw", folder + "/train")
    print(os.listdir(folder), open(folder + "/train/a").read())
"""


@pytest.mark.parametrize(
    "fetch",
    [
        "urllib.request.urlretrieve({url!r}, folder + '/zip')",
        "subprocess.run([sys.executable, 'fetch.py', {url!r}, folder + '/zip'])",
    ],
    ids=["itself", "in a child"],
)
def test_what_a_script_prepares_is_kept_whole_and_for_that_script_alone(project, web, fetch):
    project.write({"fetch.py": "import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])"})
    for size, requests in (("32", 1), ("32", 1), ("64", 2)):
        output = project.run(PREPARING.format(fetch=fetch.format(url=web.url), size=size))
        assert (output, len(web.requests)) == (f"['train'] data{size}\n", requests)


def test_a_download_that_broke_off_is_not_kept(project, web):
    script = f"""
        import os, urllib.request
        assert not os.path.exists(file := os.path.expanduser("~/.keras/a"))
        open(file, "wb").write(urllib.request.urlopen({web.url!r}).read(2))
        raise OSError("cut off")
    """
    assert ["cut off" in project.run(script, fails=True) for _ in range(2)] == [True, True]


def test_the_users_files_are_not_found_twice_after_a_move_within_a_cache(project, web):
    (project.home / ".keras/a").write_text("mine")
    script = f"""
        import os, urllib.request
        urllib.request.urlopen({web.url!r})
        os.chdir(os.path.expanduser("~/.keras"))
        assert os.listdir() == ["a"]
        os.mkdir("train"), os.rename("a", "train/a")
    """
    project.run(script), project.run(script)
    assert not [*project.cache.rglob("train")]


def test_keras_downloads_once(tensorflow_project, web):
    script = f"""
        import keras, tensorflow as tf
        file = keras.utils.get_file("a.bin", {web.url!r}, cache_dir="~/.keras")
        assert next(iter(tf.data.Dataset.from_tensors(file).map(tf.io.read_file))) == b"data"
    """
    tensorflow_project.run(script), tensorflow_project.run(script)
    assert web.requests == ["GET /"]


def test_a_trained_model_is_no_download(project, web):
    script = f"""
        import os, urllib.request
        from workbench.runtime import guard
        guard.keep_downloads(training=True)
        urllib.request.urlopen({web.url!r})
        open(os.path.expanduser("~/.keras/trained.keras"), "x").close()
    """
    project.run(script), project.run(script)
    assert not [*project.cache.rglob("*.keras")]
