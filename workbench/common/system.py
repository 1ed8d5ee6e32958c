"""The operating systems that the workbench runs on."""

import sys

from workbench.errors import WorkbenchError


def check_system() -> None:
    """Refuse native Windows, ahead of any import of a module that it lacks."""
    if sys.platform == "win32":
        raise WorkbenchError(
            "The workbench does not run on native Windows. Install WSL2 with `wsl --install`, and "
            "then the workbench inside it. TensorFlow needs WSL2 for a GPU too."
        )
