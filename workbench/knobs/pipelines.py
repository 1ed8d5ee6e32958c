"""The pipeline that the workbench makes for images, before any knob has changed it."""

from workbench.outline.code import Code
from workbench.outline.stages import Pipeline, Stage, Transform

SHUFFLE_BUFFER = 1024
SEED, BATCH_SIZE = Code("SEED"), Code("BATCH_SIZE")
TRAIN_FILES, TRAIN_EXAMPLES = Code("TRAIN_FILES"), Code("TRAIN_EXAMPLES")
READING_ROLES = ("source", "shuffle shards", "read shards", "shuffle", "repeat", "load")
FLIP = Transform("tf.image.stateless_random_flip_left_right({image}, seed={seed})")

PREPARING = (
    Stage("enumerate", role="augment"),  # the index seeds each picture's draw
    Stage("map", name="augment", random=True, role="augment", transform=FLIP, chained=True),
    Stage("map", name="to_inputs", role="scale"),
    Stage("batch", {"batch_size": BATCH_SIZE}, role="batch"),
)


def shuffle(size: int | Code, role: str = "shuffle") -> Stage:
    return Stage("shuffle", {"buffer_size": size, "seed": SEED}, random=True, role=role)


def reading_files() -> Pipeline:
    return (
        Stage("list_files", {"files": TRAIN_FILES}, "list_files", role="source"),
        shuffle(TRAIN_EXAMPLES),
        Stage("repeat", role="repeat", chained=True),
        Stage("map", name="load_file", role="load"),
    )


def reading_records(compression: str = "") -> Pipeline:
    names = {"tensors": Code("TRAIN_SHARDS")}
    read = Stage(
        "records", {"filenames": Code("shards")}, "tf.data.TFRecordDataset", role="read shards"
    )
    return (
        Stage("shard_names", names, "tf.data.Dataset.from_tensor_slices", role="source"),
        shuffle(Code("len(TRAIN_SHARDS)"), "shuffle shards"),
        read.with_arguments(compression_type=compression or None),
        shuffle(SHUFFLE_BUFFER),
        Stage("repeat", role="repeat", chained=True),
        Stage("map", name="load_record", role="load"),
    )
