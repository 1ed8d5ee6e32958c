"""The `workbench` command."""

import sys

from workbench.common.system import check_system
from workbench.errors import WorkbenchError

try:
    check_system()
except WorkbenchError as refusal:
    print(f"workbench: {refusal}", file=sys.stderr)
    raise SystemExit(2) from None

from workbench.cli.main import main

__all__ = ["main"]
