"""Prepares the data set NAME and describes it in FILE. A script, since it loads TensorFlow."""

import json
import sys
from pathlib import Path
from typing import Any


def prepare(name: str) -> dict[str, Any]:
    import tensorflow_datasets as tfds

    builder = tfds.builder(name)
    features = builder.info.features

    def key_of(kind: type) -> str | None:
        """The feature of this kind, preferring the one that the data set trains on."""
        keys = [key for key, feature in features.items() if isinstance(feature, kind)]
        supervised = [key for key in keys if key in (builder.info.supervised_keys or ())]
        return next(iter(supervised + keys), None)

    image_key, label_key = key_of(tfds.features.Image), key_of(tfds.features.ClassLabel)
    if image_key is None or label_key is None:  # said before a download that may take hours
        raise ValueError(
            f"it needs an image and a class label, and has {', '.join(features.keys())}"
        )
    if not builder.is_prepared():
        builder.download_and_prepare(file_format="tfrecord")
    if builder.info.file_format != tfds.core.FileFormat.TFRECORD:
        raise ValueError(f"{builder.data_dir} does not hold it as TFRecords")
    splits = builder.info.splits
    return {
        "folder": str(Path(builder.data_dir).absolute()),
        "splits": {
            str(split): [str(Path(path).absolute()) for path in splits[split].filepaths]
            for split in splits
        },
        "image_key": image_key,
        "label_key": label_key,
        "class_names": list(builder.info.features[label_key].names) or None,
    }


if __name__ == "__main__":
    try:
        answer = prepare(sys.argv[1])
    except Exception as error:  # tensorflow-datasets follows its first line with pages of names
        answer = {"error": str(error).strip().partition("\n")[0] or type(error).__name__}
    Path(sys.argv[2]).write_text(json.dumps(answer))
