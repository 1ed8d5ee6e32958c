"""A config file that the user's script reads, such as a YAML or a JSON file."""

from pathlib import Path

from workbench.common.diffs import unified_diff
from workbench.edit.sources.source import Source


class ConfigFile(Source):
    """Its text keeps every byte, line ends too, since only a number in it is ever changed."""

    def __init__(self, path: Path, copy: str | None = None) -> None:
        self.path, self.saved = path, Path(copy or path).read_bytes()
        self.text = self.saved.decode("utf-8", "surrogateescape")

    def place(self, line: int) -> str:
        return f"{self.path.name}:{line}"

    def content(self, text: str) -> bytes:
        return text.encode("utf-8", "surrogateescape")

    def diff(self, text: str) -> str:
        old, new = (self.content(each).decode(errors="replace") for each in (self.text, text))
        return unified_diff(old, new, self.path.name, self.path.name)
