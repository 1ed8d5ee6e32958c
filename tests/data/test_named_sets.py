import functools
import http.server
import io
import os
import sys
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image

from tests.data.makers import class_folders, examples, listed, picture, shade_of
from workbench.data import flowers, sample
from workbench.data.image_set import quiet
from workbench.data.opening import is_current, open_data
from workbench.data.sources import check_source
from workbench.errors import WorkbenchError


def test_the_sample_is_learnable_but_not_from_its_mean_colour():
    images = open_data("sample")
    assert (images.train.count, images.validation.count, len(images.class_names)) == (480, 120, 5)

    def accuracy(side):
        def load(split):
            paths, labels = zip(*listed(split), strict=True)
            small = [np.asarray(Image.open(p).resize((side, side)), float) for p in paths]
            pixels = np.reshape(small, (len(paths), -1))
            if side > 1:
                pixels = (pixels - pixels.mean(1, keepdims=True)) / pixels.std(1, keepdims=True)
            return pixels, np.array(labels)

        (known, labels), (unseen, truth) = load(images.train), load(images.validation)
        nearest = [((known - row) ** 2).sum(1).argmin() for row in unseen]
        return (labels[nearest] == truth).mean()

    assert accuracy(side=1) < 0.6 < accuracy(side=8)


def test_the_sample_is_the_same_every_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "PER_CLASS", 2)
    builds = []
    for name in ("one", "two"):
        monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / name))
        builds.append([f.read_bytes() for f in sorted(sample.sample_folder(quiet).rglob("*.jpg"))])
    assert builds[0] == builds[1]
    assert len(set(builds[0])) == 10


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """The file that a loopback server offers as the flower photos."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/flowers.tgz"
        monkeypatch.setenv("WORKBENCH_FLOWERS_URL", url)
        monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with tarfile.open(tmp_path / "flowers.tgz", "w:gz") as tar:
            tar.add(class_folders(tmp_path / "photos", daisy=5, roses=5), "flower_photos")
        yield tmp_path / "flowers.tgz"
        server.shutdown()


def test_flowers_are_downloaded_once(archive):
    images = open_data("flowers")
    assert (images.class_names, images.train.count) == (("daisy", "roses"), 8)
    archive.unlink()
    assert open_data("flowers") == images


def test_a_failed_download_says_so_and_can_be_retried(archive):
    whole = archive.read_bytes()
    archive.unlink()
    with pytest.raises(WorkbenchError, match=r"Cannot download.*not found"):
        open_data("flowers")
    archive.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(WorkbenchError, match="Cannot unpack"):
        open_data("flowers")
    archive.write_bytes(whole)
    assert open_data("flowers").train.count == 8


def test_the_official_archive_must_match_its_checksum(archive, monkeypatch):
    monkeypatch.setattr(flowers, "URL", os.environ["WORKBENCH_FLOWERS_URL"])
    with pytest.raises(WorkbenchError, match="wrong checksum"):
        open_data("flowers")


def test_an_archive_cannot_write_outside_its_folder(archive, tmp_path):
    with tarfile.open(archive, "w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../escaped"), io.BytesIO())
    with pytest.raises(WorkbenchError, match="Cannot unpack"):
        open_data("flowers")
    assert not list(tmp_path.rglob("escaped"))


def test_a_locally_built_tfds_set(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))

    class LocalShades(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            shade = tfds.features.ClassLabel(names=["night", "dusk", "dawn"])
            features = tfds.features.FeaturesDict({"photo": tfds.features.Image(), "shade": shade})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(30), "test": self._generate_examples(6)}

        def _generate_examples(self, count):
            for number in range(count):
                yield number, {"photo": io.BytesIO(picture(number % 3)), "shade": number % 3}

    LocalShades(data_dir=tmp_path).download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    images = open_data("tfds:local_shades")
    assert (images.class_names, images.class_names_guessed) == (("night", "dusk", "dawn"), False)
    assert (images.train.count, images.validation.count) == (30, 6)
    assert all(shade_of(encoded) == label for encoded, label in examples(images.train))
    assert is_current(images)
    assert open_data("tfds:local_shades", progress=lambda *_: pytest.fail("prepared")) == images


def test_tfds_without_its_extra_names_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(WorkbenchError, match="pip install tensorflow-datasets"):
        check_source("tfds:cifar10")
