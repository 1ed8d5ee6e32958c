"""The image and the label in a tf.train.Example."""

import functools
from dataclasses import dataclass
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from workbench.data.catalog import first_few
from workbench.data.class_folders import PICTURE_START
from workbench.data.image_set import IMAGE_KEY, LABEL_KEY
from workbench.errors import WorkbenchError

IMAGE_KEYS = ("image/encoded", "image_raw", "image", "image_bytes", "encoded", "img_raw", "img")
LABEL_KEYS = (
    *("image/class/label", "label", "labels", "image/label", "class", "class_id", "label_id"),
    *("target", "category", "class_name", "image/class/text", "y"),
)

# The wire format of tf.train.Example, whose own classes come only with all of TensorFlow.
SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Integers"
  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: "Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 type_name: "Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: "Integers" oneof_index: 0 } }
message_type { name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: "FeatureEntry" }
  nested_type { name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: "Feature" } } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""

Label = int | float | str


class UnusableRecord(Exception):
    """A record lacks a usable image or label. The message says what is wrong with it."""


@dataclass(frozen=True)
class Keys:
    image: str
    label: str

    def read(self, record: bytes) -> tuple[bytes, Label]:
        features = _parse(record).features.feature
        images, labels = _values(features, self.image), _values(features, self.label)
        if len(images) != 1 or not isinstance(images[0], bytes):
            raise UnusableRecord(f"no encoded image under {self.image!r}")
        if len(labels) != 1:
            raise UnusableRecord(f"{len(labels)} values under {self.label!r}, not one class")
        label = labels[0]
        if isinstance(label, bytes):
            return images[0], label.decode(errors="replace")
        if label < 0 or not float(label).is_integer():
            raise UnusableRecord(f"{label:g} under {self.label!r} is not a class number")
        return images[0], label

    def rewrite(self, record: bytes, image: bytes | None, label: int) -> bytes:
        """The record with this label and image. Other features stay, as parsing them costs time."""
        example = _parse(record)
        example.features.feature[self.label].int64_list.value[:] = [label]
        if image is not None:
            example.features.feature[self.image].bytes_list.value[:] = [image]
        return example.SerializeToString(deterministic=True)


def image_example(encoded: bytes, label: int) -> bytes:
    """A serialised tf.train.Example with the workbench's own keys."""
    return Keys(IMAGE_KEY, LABEL_KEY).rewrite(b"", encoded, label)


def find_keys(record: bytes, path: str, image_key: str | None, label_key: str | None) -> Keys:
    """Return the image and label keys: those given, or else those that this record suggests."""
    try:
        features = _parse(record).features.feature
    except UnusableRecord:
        raise WorkbenchError(
            f"The records of {path} are not tf.train.Example. Pass your own pipeline as dataset=."
        ) from None
    found = f"Keys found: {first_few(sorted(features), most=30) or 'none'}."
    for option, key in (("image_key", image_key), ("label_key", label_key)):
        if key is not None and key not in features:
            raise WorkbenchError(f"{option}={key!r} is not in the records of {path}. {found}")

    if image_key is None:
        pictures = [key for key in sorted(features) if _holds_picture(features, key)]
        image_key = _usual(pictures, IMAGE_KEYS) or (pictures[0] if len(pictures) == 1 else None)
        if image_key is None:
            problem = "several encoded pictures" if pictures else "no encoded picture (JPEG, PNG)"
            raise WorkbenchError(
                f"The records of {path} hold {problem}. {found} Name the image with image_key=; "
                "for raw pixels or another encoding, pass your own pipeline as dataset=."
            )
    label_key = label_key or _usual(sorted(features), LABEL_KEYS)
    if label_key is None:
        raise WorkbenchError(
            f"Cannot tell which key of {path} is the label. {found} Name it with label_key=."
        )
    return Keys(image_key, label_key)


def _usual(keys: list[str], usual: tuple[str, ...]) -> str | None:
    return next((key for name in usual for key in keys if key.lower() == name), None)


def _holds_picture(features: Any, key: str) -> bool:
    values = features[key].bytes_list.value
    return len(values) == 1 and bool(PICTURE_START.match(values[0]))


def _values(features: Any, key: str) -> list[Any]:
    kind = features[key].WhichOneof("kind") if key in features else None
    return list(getattr(features[key], kind).value) if kind else []


def _parse(record: bytes) -> Any:
    try:
        return _example_class().FromString(record)
    except DecodeError:
        raise UnusableRecord("not a tf.train.Example") from None


@functools.cache
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
