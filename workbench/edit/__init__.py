"""The writer that edits the user's source where an outline differs from the captured one.

Each edit replaces a span of text, so all that it does not touch stays byte for byte.
"""

from workbench.edit.parsed import Unplaceable
from workbench.edit.writer import edited

__all__ = ["Unplaceable", "edited"]
