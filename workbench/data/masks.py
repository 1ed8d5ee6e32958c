"""Notices segmentation masks among folders of pictures."""

import itertools
import os
import re

from workbench.data.catalog import OTHER_JOBS, Pictures, words_of
from workbench.errors import WorkbenchError

IMAGE_WORDS = re.compile(r"(jpeg)?(images?|imgs?)|photos?|pictures?|frames?|inputs?|originals?|rgb")
MASK_WORDS = re.compile(
    r"masks?|labels?|annotations?|gt|truths?|groundtruths?|seg|segmentations?|trimaps?|targets?"
)
MASK_ENDING = re.compile(r"[-_. ](mask|seg|segmentation|gt)(_?\d+)?$", re.I)
MOST_FOLDERS = 8


def refuse_mask_folders(folder: str, groups: Pictures) -> None:
    """Refuse folders of which one holds a mask for each picture of another."""
    if len(groups) > MOST_FOLDERS:
        return
    for images, masks in itertools.permutations(groups, 2):
        if _named_as_pair(images, masks) or _look_like_pairs(groups[images], groups[masks]):
            raise WorkbenchError(
                f"{folder} looks like segmentation data: {masks!r} holds masks for the pictures "
                f"in {images!r}. {OTHER_JOBS} If the folders are classes, name them in "
                "class_names=."
            )


def masks_among(paths: list[str], class_name: str = "") -> list[str]:
    """The masks that lie beside one class's pictures, as in 1_mask.png or masks/1.png."""

    def in_mask_folder(path: str) -> bool:
        folder = os.path.basename(os.path.dirname(path))
        return folder != class_name and folder.lower() in ("mask", "masks")

    def may_be_mask(path: str) -> bool:
        return in_mask_folder(path) or bool(MASK_ENDING.search(_stem(path)))

    if not any(map(may_be_mask, paths[:32] + paths[-32:])):
        return []
    pictures = {_stem(path) for path in paths if not may_be_mask(path)}
    return [
        path
        for path in filter(may_be_mask, paths)
        if (pictures and in_mask_folder(path)) or MASK_ENDING.sub("", _stem(path)) in pictures
    ]


def _named_as_pair(images: str, masks: str) -> bool:
    """Whether two folder names mean images and masks, unlike with_mask and without_mask."""

    def kinds(name: str) -> list[bool]:
        return [any(map(kind.fullmatch, words_of(name))) for kind in (IMAGE_WORDS, MASK_WORDS)]

    return kinds(images) == [True, False] and kinds(masks) == [False, True]


def _look_like_pairs(images: list[str], masks: list[str]) -> bool:
    """Whether the names match, and pictures of a few flat colours go with photos of their size."""
    from PIL import Image

    from workbench.data.convert import PICTURE_FORMATS

    trial = masks[:: max(1, len(masks) // 4)][:4]
    if any(path.lower().endswith((".jpg", ".jpeg")) for path in trial):  # never flat
        return False
    by_stem = {_stem(path): path for path in images}
    Image.init()
    formats = [name for name in PICTURE_FORMATS if name in Image.OPEN]
    for path in trial:
        partner = by_stem.get(MASK_ENDING.sub("", _stem(path)))
        if not (partner and os.path.isfile(partner) and os.path.isfile(path)):
            return False
        try:
            with Image.open(path, formats=formats) as mask:
                if not mask.getcolors(32):
                    return False
            with Image.open(partner, formats=formats) as photo:
                if photo.size != mask.size or photo.getcolors(128):
                    return False
        except Exception:  # screening names damaged pictures later
            return False
    return True


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]
