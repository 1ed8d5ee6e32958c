import json

import h5py
import keras


def load_h5(path: str) -> keras.Model:
    """With a new optimizer, since Keras 3 cannot train with one that it has read from HDF5."""
    model = keras.saving.load_model(path, compile=False, safe_mode=True)
    with h5py.File(path) as file:
        training = json.loads(file.attrs.get("training_config", "{}"))
    if not training.get("loss"):
        return model
    saved, loss = training["optimizer_config"], training["loss"]
    name = saved["class_name"].rpartition(">")[2]
    known = keras.optimizers.get(name).get_config()
    settings = {key: value for key, value in saved["config"].items() if key in known}
    if isinstance(loss, dict) and "class_name" in loss:  # or else it has one for each output
        loss = keras.losses.get(loss)
    model.compile(keras.optimizers.get({"class_name": name, "config": settings}), loss)
    return model
