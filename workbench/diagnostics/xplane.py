"""Open an .xplane.pb file, the TensorFlow profiler's raw output, without TensorFlow.

TensorFlow's generated classes cost a 7 s import. xprof's reader leaves interned strings, such as
a kernel's operation, as bare numbers. So this declares the fields of `tensorflow.profiler.XSpace`
that are used here, and leaves the parsing to protobuf.
"""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from workbench.errors import WorkbenchError

# message -> field -> (number, type). A type in a list is repeated; a map is a list of entries.
_SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Space": {"planes": (1, ["Plane"]), "errors": (2, ["bytes"])},
    "Plane": {
        "name": (2, "bytes"),
        "lines": (3, ["Line"]),
        "event_metadata": (4, ["EventEntry"]),
        "stat_metadata": (5, ["Entry"]),
    },
    "Entry": {"key": (1, "int64"), "value": (2, "Metadata")},
    "Metadata": {"name": (2, "bytes")},
    "EventEntry": {"key": (1, "int64"), "value": (2, "EventMetadata")},
    "EventMetadata": {"name": (2, "bytes"), "stats": (5, ["Stat"])},
    "Line": {"name": (2, "bytes"), "timestamp_ns": (3, "int64"), "events": (4, ["Event"])},
    "Event": {
        "metadata_id": (1, "int64"),
        "offset_ps": (2, "int64"),
        "duration_ps": (3, "int64"),
        "stats": (4, ["Stat"]),
    },
    "Stat": {
        "metadata_id": (1, "int64"),
        "uint64_value": (3, "uint64"),
        "int64_value": (4, "int64"),
        "str_value": (5, "bytes"),
        "bytes_value": (6, "bytes"),
        "ref_value": (7, "uint64"),
    },
    # From `xla.HloProto`, the form in which a trace holds each program that XLA compiled.
    "Hlo": {"module": (1, "Module")},
    "Module": {"name": (1, "bytes"), "computations": (3, ["Computation"])},
    "Computation": {"instructions": (2, ["Instruction"])},
    "Instruction": {
        "name": (1, "bytes"),
        "shape": (3, "Shape"),
        "id": (35, "int64"),
        "operand_ids": (36, ["int64"]),
    },
    "Shape": {"element_type": (2, "int64")},
}


class Event(NamedTuple):
    """A trace event. Times are seconds since the earliest line of the file."""

    start: float
    end: float
    name: str
    raw: Any


class Plane:
    """The host or one device: a line of events for each of its threads or streams."""

    def __init__(self, message: Any, origin_ns: int) -> None:
        self.name = _text(message.name)
        self._lines = message.lines
        self._event_metadata = message.event_metadata
        self._origin_ns = origin_ns
        self._event_names = {e.key: _text(e.value.name) for e in message.event_metadata}
        self._stat_names = {e.key: _text(e.value.name) for e in message.stat_metadata}

    def lines(self) -> Iterator[tuple[str, list[Event]]]:
        """Each line's name and its events in order, a parent before what it contains."""
        for line in self._lines:
            base = (line.timestamp_ns - self._origin_ns) * 1000
            events = [
                Event(
                    (start := base + raw.offset_ps) * 1e-12,
                    (start + duration) * 1e-12,
                    self._event_names.get(raw.metadata_id, ""),
                    raw,
                )
                for raw in line.events
                if (duration := raw.duration_ps) > 0
            ]
            events.sort(key=lambda event: (event.start, -event.end))
            yield _text(line.name), events

    def xla_modules(self) -> Iterator[tuple[str, Any]]:
        """The programs that this plane holds, each named as "module(program id)"."""
        from google.protobuf.message import DecodeError

        for entry in self._event_metadata:
            for stat in entry.value.stats:
                if self._stat_names.get(stat.metadata_id, "").lower() == "hlo proto":
                    with contextlib.suppress(DecodeError):
                        program = _message_class("Hlo").FromString(stat.bytes_value)
                        yield _text(entry.value.name), program.module

    def stats(self, event: Event) -> dict[str, str]:
        """What the profiler noted about an event, as text."""
        return {
            self._stat_names.get(stat.metadata_id, ""): (
                self._stat_names.get(stat.ref_value, "")
                if stat.ref_value
                else _text(stat.str_value) or str(stat.int64_value or stat.uint64_value)
            )
            for stat in event.raw.stats
        }


def read_planes(path: Path) -> tuple[list[Plane], list[str]]:
    """The file's planes, and the errors that the profiler recorded while making it."""
    from google.protobuf.message import DecodeError

    try:
        content = path.read_bytes()
    except OSError as error:
        raise WorkbenchError(
            f"Cannot read {path}: {error.strerror}. Give the path of an .xplane.pb file."
        ) from None
    if not content:
        raise WorkbenchError(f"{path} is empty. Record it again, and let the profiler stop.")
    try:
        space = _message_class("Space").FromString(content)
    except DecodeError:
        raise WorkbenchError(
            f"{path} is cut short, or is not a TensorFlow profiler trace. Copy it again, or give "
            "the .xplane.pb file under LOGDIR/plugins/profile."
        ) from None
    planes = [plane for plane in space.planes if plane.name.startswith((b"/host:", b"/device:"))]
    if not planes:
        raise WorkbenchError(
            f"{path} is not a TensorFlow profiler trace: it names no host or device. Give the "
            ".xplane.pb file under LOGDIR/plugins/profile."
        )
    origin = min((line.timestamp_ns for plane in planes for line in plane.lines), default=0)
    return [Plane(plane, origin) for plane in planes], [_text(error) for error in space.errors]


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _message_class(name: str) -> Any:
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_descriptors().FindMessageTypeByName(name))


@functools.cache
def _descriptors() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="xplane.proto", syntax="proto3")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            field = message.field.add(name=name, number=number, label=field_type.LABEL_OPTIONAL)
            if isinstance(kind, list):
                field.label, kind = field_type.LABEL_REPEATED, kind[0]
            if kind in _SCHEMA:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()  # private, so it cannot clash with TensorFlow's
    pool.Add(file)
    return pool
