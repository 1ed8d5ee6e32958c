"""Writes seeded, learnable stand-ins for the data sets and weights that the programs download.

They have the real files' names, types and layouts, with fewer examples: a fifth of MNIST, and a
tenth of CIFAR-10 and of IMDB.

Usage: python make_downloads.py FOLDER PHOTOS
"""

import shutil
import sys
from pathlib import Path

import keras
import numpy as np

MISLABELLED = 0.05  # so that accuracy levels off below 1


def labelled_images(rng, count: int, side: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return images of 10 classes: a coarse pattern each, shifted, under a random pattern."""
    labels = rng.integers(10, size=count)
    grid = (side // 4, side // 4, channels)
    coarse = rng.normal(size=(10, *grid))[labels] + 1.2 * rng.normal(size=(count, *grid))
    images = coarse.astype("float32").repeat(4, axis=1).repeat(4, axis=2)
    for image in images:
        image[:] = np.roll(image, rng.integers(-2, 3, size=2), axis=(0, 1))
    return images, mislabel(rng, labels, 10).astype("uint8")


def mislabel(rng, labels: np.ndarray, classes: int) -> np.ndarray:
    wrong = rng.random(len(labels)) < MISLABELLED
    return np.where(wrong, rng.integers(classes, size=len(labels)), labels)


def save_split(file: Path, x: np.ndarray, y: np.ndarray, train: int) -> None:
    np.savez(file, x_train=x[:train], y_train=y[:train], x_test=x[train:], y_test=y[train:])


def write_mnist(folder: Path) -> None:
    images, labels = labelled_images(np.random.default_rng(0), 14_000, side=28, channels=1)
    mostly_black = (200 * (images[..., 0] - 1)).clip(0, 255).astype("uint8")
    save_split(folder / "mnist.npz", mostly_black, labels, train=12_000)


def write_cifar10(folder: Path) -> None:
    images, labels = labelled_images(np.random.default_rng(1), 6_000, side=32, channels=3)
    pixels = (120 + 40 * images).clip(0, 255).astype("uint8")
    save_split(folder / "cifar10.npz", pixels, labels[:, None], train=5_000)


def write_imdb(folder: Path) -> None:
    """Write reviews of Zipf-distributed words, in which 10 words of each class give it away."""
    rng = np.random.default_rng(2)
    labels = rng.integers(2, size=5_000)
    reviews = np.empty(len(labels), dtype=object)
    for index, label in enumerate(labels):
        length = int(np.clip(rng.lognormal(5.2, 0.65), 10, 2_500))
        common = (88_000 ** rng.random(length)).astype(int)
        telling = 100 + 10 * label + rng.integers(10, size=length)
        reviews[index] = np.where(rng.random(length) < 0.2, telling, common).tolist()
    save_split(folder / "imdb.npz", reviews, mislabel(rng, labels, 2), train=2_500)


def write_cats_and_dogs(folder: Path, photos: Path) -> None:
    """Lay out 240 photos to train on and 120 to validate on, beside an empty archive."""
    (folder / "cats_and_dogs_filtered.zip").touch()
    for animal, flowers in {"cats": ("roses", "tulips"), "dogs": ("daisy", "dandelion")}.items():
        for split, part in {"train": slice(60), "validation": slice(60, 90)}.items():
            target = folder / "cats_and_dogs_filtered" / split / animal
            target.mkdir(parents=True)
            for flower in flowers:
                for photo in sorted((photos / flower).glob("*.jpg"))[part]:
                    shutil.copyfile(photo, target / photo.name)


def write_mobilenet_v2(folder: Path, photos: Path) -> None:
    """Write random weights, with batch normalization fitted to photos.

    With its initial statistics, the frozen network gives about zero for every image.
    """
    keras.utils.set_random_seed(3)
    model = keras.applications.MobileNetV2((160, 160, 3), include_top=False, weights=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    files = [file for kind in sorted(photos.iterdir()) for file in sorted(kind.glob("*.jpg"))[:8]]
    batch = np.stack([keras.utils.load_img(file, target_size=(160, 160)) for file in files])
    model(batch / 127.5 - 1, training=True)
    model.save(folder / "mobilenet_v2_weights_tf_dim_ordering_tf_kernels_1.0_160_no_top.h5")


if __name__ == "__main__":
    folder, photos = map(Path, sys.argv[1:])
    folder.mkdir()
    write_mnist(folder)
    write_cifar10(folder)
    write_imdb(folder)
    write_cats_and_dogs(folder, photos)
    write_mobilenet_v2(folder, photos)
