import random
from pathlib import Path


def list_folder(folder: str, class_names: list[str]) -> list[tuple[str, int]]:
    """Pairs of path and label, in a seeded order."""
    files = [
        (str(path), label)
        for label, name in enumerate(class_names)
        for path in sorted(Path(folder, name).rglob("[!.]*"))
        if path.suffix.lower() in (".jpg", ".jpeg", ".png")
    ]
    random.Random(0).shuffle(files)
    return files
