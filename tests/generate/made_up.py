"""Jobs with made-up facts, whose scripts can be written without TensorFlow or any data."""

from dataclasses import replace
from pathlib import Path

from workbench.data.image_set import Records, Split
from workbench.generate.job import JobParts
from workbench.generate.named_models import find_model
from workbench.generate.pixels import SIGNED, UNIT
from workbench.generate.render import JobSpec, render
from workbench.generate.saved_model import SavedModel
from workbench.generate.standalone import Standalone, WholeData
from workbench.generate.user_code import REQUIRED, UserCode
from workbench.jobs.generated.outlines import as_written, outline_for
from workbench.outline.hardware import Hardware
from workbench.outline.job import ModelFacts, PipelineFacts

CPU = Hardware(2)
GPU = Hardware(16, gpu="A100", gpu_capability=(8, 0), devices=("gpu-0", "gpu-1"))
CONTAINER = Hardware(3, container_limits_cores=True, container_memory=4_000_000_000)
FACTS = ModelFacts(loss="keras.losses.SparseCategoricalCrossentropy(from_logits=True)")
COMPILED = ModelFacts(compiled=True, learning_rate=0.001)
PIPELINE = PipelineFacts(batch_size=16, batches=40, input_shape=(32, 32, 3), batch_bytes=200_000)
SHARDS = Records(("/data/a.tfrecord", "/data/b.tfrecord"), "GZIP", "image", "class", 1)
CLASSES = ("daisy", "dandelion", "roses", "sunflowers", "tulips")


def function(name, **parameters):
    return UserCode(name, Path("/project/job.py"), "digest", True, parameters)


OWN_MODEL = function("build", input_shape=REQUIRED, num_classes=REQUIRED, dropout=0.1)
SAVED_MODEL = SavedModel("trained.keras", Path("/project/trained.keras"), "stamp")
BATCHES = function("batches", batch_size=16, split="train", delay=0)


def on_images(model="small_resnet", facts=FACTS, hardware=CPU, records=None):
    model = find_model(model) if isinstance(model, str) else model
    train, validation = (
        Split(count, None if records else Path(f"/cache/{name}.json"), records)
        for name, count in (("train", 512), ("validation", 128))
    )
    job = JobParts(model, None, None, None, None, None, None, 0)
    pixels = getattr(model, "pixels", SIGNED)
    return JobSpec(job, hardware, (64, 64, 3), 5, pixels, facts, None, train, validation, 2936)


def on_pipeline(dataset=BATCHES, facts=FACTS, hardware=CPU, pipeline=PIPELINE, validation=None):
    job = JobParts(OWN_MODEL, dataset, validation, None, None, None, None, 0)
    total = pipeline.batches and pipeline.batches * pipeline.batch_size
    return JobSpec(job, hardware, (32, 32, 3), 5, UNIT, facts, pipeline, total_train=total)


def exported(spec, validation_folder=Path("/photos/val")):
    if not spec.train:
        return replace(spec, standalone=Standalone("train", False))
    data = WholeData(CLASSES, Path("/photos/train"), validation_folder)
    if records := spec.train.records:
        shards = tuple(map(Path, records.shards))
        data = WholeData(CLASSES, shards=(shards, shards), compression=records.compression)
    train = replace(spec.train, count=spec.total_train)
    return replace(spec, train=train, standalone=Standalone("train", False, data))


def script_of(spec, **knobs):
    written = as_written(spec.job, spec)
    config = written | spec.job.checklist().accept(knobs)
    train = spec.train
    if config["tfrecords"]:
        shards = Records(("/cache/00000.tfrecord",), "", "image_raw", "label", 0)
        train = Split(train.count, records=shards)
    elif config["presize"] and train.records:
        train = replace(train, records=replace(train.records, compression=""))
    return render(replace(spec, train=train), outline_for(spec, config))
