"""Seeded shuffles and hold-outs, and the sizes of the splits."""

import hashlib
import os
import random
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")
TRAIN_PER_VALIDATION = 4


def validation_limit(limit: int | None) -> int | None:
    return None if limit is None else limit // TRAIN_PER_VALIDATION


def limit_before_hold_out(limit: int | None) -> int | None:
    return None if limit is None else limit + limit // TRAIN_PER_VALIDATION


def held_out_count(count: int) -> int:
    return count // (TRAIN_PER_VALIDATION + 1)


def name_hash(path: str, number: int = 0) -> int:
    """A fixed random number for a file, wherever it lies."""
    name = os.fsencode(f"{os.path.basename(path)} {number}")
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest(), "big")


def is_held_out(shard_path: str, position: int) -> bool:
    """Whether to hold a record out: one in five, at varying offsets, as classes may cycle."""
    run, offset = divmod(position, TRAIN_PER_VALIDATION + 1)
    return offset == name_hash(shard_path, run) % (TRAIN_PER_VALIDATION + 1)


def shuffled(items: Iterable[Item]) -> list[Item]:
    result = list(items)
    random.Random(0).shuffle(result)
    return result
