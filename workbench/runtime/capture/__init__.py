"""Records which call in the user's source made each part of a training job."""

from workbench.runtime.capture.models import describe_model
from workbench.runtime.capture.pipelines import describe_data
from workbench.runtime.capture.recorder import Recorder

__all__ = ["Recorder", "describe_data", "describe_model"]
