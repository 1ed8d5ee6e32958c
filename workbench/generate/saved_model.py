"""Models that arrive built: a .keras or .h5 file, or a live model, which is copied."""

import sys
import uuid
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.generate.user_code import UserCode, capture_object

SUFFIXES = (".keras", ".h5", ".hdf5")
HDF5_SIGNATURE = b"\x89HDF"
LEGACY_REFUSAL = (
    "This is a legacy tf_keras (Keras 2) model, and the workbench runs Keras 3. Build it with "
    "`import keras` and without TF_USE_LEGACY_KERAS, then copy the weights with set_weights."
)


@dataclass(frozen=True)
class SavedModel:
    name: str
    path: Path
    stamp: str
    custom_objects: UserCode | None = None  # set for a live model, whose code is the user's own


def comes_from(value: Any, *packages: str) -> bool:
    return any(base.__module__.partition(".")[0] in packages for base in type(value).__mro__)


def open_model_file(path: Path) -> SavedModel:
    if not path.is_file():
        raise WorkbenchError(f"model: there is no file {path}.")
    if path.name.endswith(".weights.h5"):
        raise WorkbenchError(
            f"model: {path} holds only weights. Pass a function that builds the model and calls "
            "load_weights."
        )
    if path.suffix != ".keras":
        with path.open("rb") as file:
            if file.read(len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
                raise WorkbenchError(f"model: {path} is not an HDF5 file. Save the model again.")
    elif not zipfile.is_zipfile(path):
        raise WorkbenchError(
            f"model: {path} is not a .keras archive. Save it again with model.save('name.keras')."
        )
    status = path.stat()
    return SavedModel(path.name, path, f"{status.st_mtime_ns}-{status.st_size}")


def copy_live_model(model: Any, folder: Path) -> SavedModel:
    keras = sys.modules["keras"]  # the user has loaded it, or there would be no model
    if not isinstance(model, keras.Model):
        raise WorkbenchError(f"model takes a keras.Model. Received: a {type(model).__name__}.")
    path = folder / f"model-{uuid.uuid4().hex[:8]}.keras"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.save(path)
    except Exception as error:
        raise WorkbenchError(
            f"The model cannot be copied, because Keras cannot save it: {error}\n"
            "Pass a function that builds it instead."
        ) from None
    custom = capture_object(custom_objects_of(model, keras), "layers", folder)
    return SavedModel(model.name, path, path.name, custom)


def custom_objects_of(model: Any, keras: Any) -> dict[str, Any]:
    """The classes and functions in the model that Keras does not ship, by their saved names."""
    layers = model._flatten_layers()
    settings = [value for layer in layers for value in vars(layer).values()]
    compiled = getattr(getattr(model, "_compile_config", None), "config", {})
    found = {}
    for part in [*layers, *settings, *keras.tree.flatten(dict(compiled))]:
        is_function = type(part).__name__ == "function"
        owner = part if is_function else type(part)
        shipped = (owner.__module__ or "").partition(".")[0] in ("keras", "tensorflow")
        if not shipped and (is_function or hasattr(part, "get_config")):
            found[owner.__name__] = found[keras.saving.get_registered_name(owner)] = owner
    return found
