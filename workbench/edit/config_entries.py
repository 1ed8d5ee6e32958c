"""Finds the numbers in a YAML, JSON, TOML or INI file, each with its keys and its place."""

import collections
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workbench.edit.parsed import Span

_NUMBER = r"\d+(?:_\d+)*(?:\.\d*)?(?:[eE][-+]?\d+)?"
_SECTION_OR_ENTRY = re.compile(
    r"(?<![^\r\n])[ \t\ufeff]*(?:\[([^\]\r\n]+)\]|([\w.-]+)[ \t]*[:=][ \t]*"
    rf"""["']?({_NUMBER})["']?[ \t]*(?![^#;\r\n]))"""
)


@dataclass(frozen=True)
class ConfigEntry:
    keys: tuple[str, ...]
    value: float
    span: Span


def entries_in(file: str, text: str) -> list[ConfigEntry]:
    """Return the entries that hold a number of their own, which no YAML alias shares."""
    if not file.lower().endswith((".yaml", ".yml", ".json")):
        return list(_in_sections(text))
    import yaml  # slow to import

    try:
        found = list(_in_yaml(yaml.compose(text.replace("\t", " "), yaml.SafeLoader), ()))
    except yaml.YAMLError:
        return []
    counts = collections.Counter(entry.span for entry in found)
    return [entry for entry in found if counts[entry.span] == 1]


def _in_yaml(node: Any, keys: tuple[str, ...]) -> Iterator[ConfigEntry]:
    if node is None or len(keys) > 9:  # an empty file, or an alias of itself
        return
    if node.id == "mapping":
        for key, value in node.value:
            yield from _in_yaml(value, (*keys, str(key.value)))
    elif node.id == "scalar" and re.fullmatch(_NUMBER, node.value):
        end = node.end_mark.index - bool(node.style)  # ahead of any quote
        yield ConfigEntry(keys, float(node.value), (end - len(node.value), end))


def _in_sections(text: str) -> Iterator[ConfigEntry]:
    section: list[str] = []
    for found in _SECTION_OR_ENTRY.finditer(text):
        if found[1]:
            section = found[1].strip().split(".")
        else:
            yield ConfigEntry((*section, *found[2].split(".")), float(found[3]), found.span(3))
