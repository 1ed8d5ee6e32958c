"""Finds, checks and prepares images. Never imports TensorFlow."""

from workbench.data.check import DataCheck, check_data
from workbench.data.copies import as_presized, as_shards
from workbench.data.image_set import ImageSet, Records, ReportProgress, Skipped, Split
from workbench.data.opening import is_current, open_data
from workbench.data.sources import check_source

__all__ = [
    "DataCheck",
    "ImageSet",
    "Records",
    "ReportProgress",
    "Skipped",
    "Split",
    "as_presized",
    "as_shards",
    "check_data",
    "check_source",
    "is_current",
    "open_data",
]
