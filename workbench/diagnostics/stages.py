"""Which stage of an input pipeline an operation or a tf.data iterator belongs to."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

# The first match wins.
_OPERATION_STAGES = {
    "python": r"PyFunc",
    "read": r"ReadFile|MatchingFiles|ParseExample|ParseSingle|ParseSequence|DecodeCompressed|^IO>",
    "decode": r"^Decode|ExtractJpegShape",
    "resize": r"^Resize|ScaleAndTranslate|CropAndResize",
    "augment": r"Random|Adjust|Reverse|HSV|ImageProjective|SampleDistorted|EncodeJpeg|Conv|Roll",
}
# Plain arithmetic is told apart by the name scope that tf.image or a Keras layer gave it.
_SCOPE_STAGES = {
    "augment": r"random|augment|adjust|flip|rot90|rotat|jitter|mix_?up|cut_?(mix|out)",
    "resize": r"resiz",
    "decode": r"decode",
}
_READERS = re.compile(r"TFRecord|TextLine|FixedLength|CSV|Sql|FileCache|Snapshot|Load|DataService")
# These hand over what other threads made, so their own time is waiting, not work.
_HANDOVERS = re.compile(r"Prefetch|Parallel|MapAndBatch|ParseExample|^Root$|^Model$")

# What each stage does, for a sentence. "other" is whatever could not be told apart.
WORK = {
    "read": "reading files",
    "decode": "decoding",
    "resize": "resizing images",
    "augment": "augmentation",
    "batch": "batching",
    "python": "Python code",
}


@dataclass(frozen=True)
class StageTime:
    name: str  # read, decode, resize, augment, batch, python or other
    seconds: float  # per step, summed over threads
    share: float  # of the whole pipeline's time


def rank_stages(seconds: Mapping[str, float]) -> tuple[StageTime, ...]:
    """The stages that took any time, slowest first."""
    total = sum(seconds.values())
    stages = [StageTime(name, time, time / total) for name, time in seconds.items() if time > 0]
    return tuple(sorted(stages, key=lambda stage: -stage.seconds))


@functools.lru_cache(maxsize=4096)
def operation_stage(name: str, kind: str) -> str:
    for table, text in ((_OPERATION_STAGES, kind), (_SCOPE_STAGES, name.lower())):
        for stage, pattern in table.items():
            if re.search(pattern, text):
                return stage
    return "other"


def iterator_stage(kind: str) -> str | None:
    """The stage of an iterator's own time, or None where that time is only waiting."""
    if _READERS.search(kind):
        return "read"
    if _HANDOVERS.search(kind):
        return None
    return "batch" if "Batch" in kind else "other"
