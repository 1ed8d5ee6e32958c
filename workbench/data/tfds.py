"""Data sets of tensorflow-datasets: prepared in a subprocess, then read as TFRecords."""

import json
import os
from pathlib import Path
from typing import Any

from workbench.common.interpreter import OWN, run_captured
from workbench.data import store
from workbench.data.image_set import ReportProgress
from workbench.data.shard_finder import ShardCatalog
from workbench.data.snapshot import FolderSnapshot
from workbench.data.splits import best_validation
from workbench.data.tfrecord import Shard
from workbench.errors import WorkbenchError


def tfds_catalog(name: str, progress: ReportProgress) -> ShardCatalog:
    entry = store.entry_path("tfds", name, os.environ.get("TFDS_DATA_DIR"))

    def describe() -> dict[str, Any]:
        return store.build_once(entry, lambda draft: _prepare(name, draft, progress), progress)

    found = describe()
    if found["stamps"] != _stamps(found["folder"]):  # removed, rebuilt, or in a new version
        store.discard(entry)
        found = describe()
    splits = {
        split: [Shard(path, "") for path in paths] for split, paths in found["splits"].items()
    }
    train = splits.pop("train", None) or splits.pop(next(iter(splits)))
    return ShardCatalog(
        train=train,
        validation=splits[best] if (best := best_validation(splits)) else [],
        snapshot=FolderSnapshot.of([found["folder"]]),
        image_key=found["image_key"],
        label_key=found["label_key"],
        class_names=found["class_names"],
    )


def _stamps(folder: str) -> str:
    return json.dumps(FolderSnapshot.of([folder, os.path.dirname(folder)]).stamps)


def _prepare(name: str, draft: Path, progress: ReportProgress) -> dict[str, Any]:
    progress(f"Preparing tfds:{name}, which downloads it on first use", None)
    answer = draft / "answer.json"
    # Through runpy, which keeps this package's modules, such as `tfds`, off the import path.
    script = str(Path(__file__).with_name("tfds_prepare.py"))
    command = OWN.command(f"import runpy; runpy.run_path({script!r}, run_name='__main__')")
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "3"}
    finished = run_captured([*command, name, str(answer)], environment)
    last_words = finished.stderr.strip().rpartition("\n")[2] or f"exit code {finished.returncode}"
    found = json.loads(answer.read_text()) if answer.exists() else {"error": last_words}
    if "error" in found:
        raise WorkbenchError(
            f"Cannot prepare tfds:{name}: {found['error'].rstrip('.')}. Check the name in the "
            "catalog of TensorFlow Datasets, or pass your own pipeline as dataset=."
        )
    return {**found, "stamps": _stamps(found["folder"])}
