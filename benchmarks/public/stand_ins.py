"""Serves what Keras would download from the environment's `downloads` folder.

A `.pth` file imports this at start-up. It imports nothing heavy, patches two of Keras's modules
when something else imports them, and writes nothing. `make_downloads.py` fills the folder.
"""

import functools
import os
import sys
from importlib.machinery import PathFinder

DOWNLOADS = os.path.join(sys.prefix, "downloads")


def get_file(fname=None, origin=None, *args, **kwargs):
    path = os.path.join(DOWNLOADS, os.path.basename(origin))
    if not os.path.exists(path):
        raise FileNotFoundError(f"There is no stand-in for {origin}: add one at {path}.")
    return path


def load_cifar10():
    """Replaces Keras's loader, which accepts no fewer than 50,000 images."""
    import numpy as np

    with np.load(get_file(origin="cifar10.npz")) as file:
        return (file["x_train"], file["y_train"]), (file["x_test"], file["y_test"])


REPLACEMENTS = {
    "keras.src.utils.file_utils": ("get_file", get_file),
    "keras.src.datasets.cifar10": ("load_data", load_cifar10),
}


class PatchingFinder:
    """Replaces a function as soon as its module has run, before any other module can import it."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in REPLACEMENTS or not (spec := PathFinder.find_spec(name, path)):
            return None
        attribute, replacement = REPLACEMENTS[name]
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            setattr(module, attribute, functools.wraps(getattr(module, attribute))(replacement))

        spec.loader.exec_module = execute_and_patch
        return spec


def install():
    if PatchingFinder not in sys.meta_path:
        sys.meta_path.insert(0, PatchingFinder)
