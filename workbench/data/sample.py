"""The built-in sample: seeded crops of drawings, saved so that they decode like photographs."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from workbench.common.machine import usable_cores
from workbench.data import store
from workbench.data.image_set import ReportProgress
from workbench.data.scenes import SCENES, draw_scene

RECIPE = 2  # raise it when the pictures change
PER_CLASS = 120
# Sizes, grain and JPEG settings together cost about what TensorFlow's flower photos do to decode.
SIZES = ((320, 240), (500, 333), (320, 213), (240, 320), (500, 375), (320, 240))
GRAIN = 0.06
QUALITY = 94


def sample_folder(progress: ReportProgress) -> Path:
    """The sample's folder of class folders, built on first use."""
    entry = store.entry_path("sample", RECIPE)
    store.build_once(entry, lambda draft: _build(draft, progress), progress, 50_000_000)
    return entry


def _build(folder: Path, progress: ReportProgress) -> None:
    scenes = {name: draw_scene(name) for name in SCENES}
    side = 2 * max(map(max, SIZES))
    noise = Image.frombytes("RGB", (side, side), random.Random(0).randbytes(side * side * 3))

    def write(name: str, number: int) -> None:
        picture = _snapshot_of(scenes[name], noise, random.Random(f"{name} {number}"))
        picture.save(folder / name / f"{number:03}.jpg", quality=QUALITY, subsampling=0)

    for name in scenes:
        (folder / name).mkdir()
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        jobs = [pool.submit(write, name, n) for name in scenes for n in range(PER_CLASS)]
        for done, job in enumerate(jobs, 1):
            job.result()
            if done % 20 == 0:
                progress("Building the sample", done / len(jobs))


def _snapshot_of(scene: Image.Image, noise: Image.Image, dice: random.Random) -> Image.Image:
    """A part of the scene, in light so varied that its colour does not give it away."""
    width, height = size = dice.choice(SIZES)
    zoom = dice.uniform(0.35, 0.8) * min(scene.width / width, scene.height / height)
    left = dice.randint(0, scene.width - math.ceil(width * zoom))
    top = dice.randint(0, scene.height - math.ceil(height * zoom))
    part = scene.crop((left, top, left + int(width * zoom), top + int(height * zoom)))
    if dice.random() < 0.5:
        part = part.transpose(Image.Transpose.FLIP_LEFT_RIGHT)

    saturation, exposure = dice.uniform(0.2, 1.2), dice.uniform(0.65, 1.25)
    matrix: list[float] = []
    for channel in range(3):
        gain = exposure * dice.uniform(0.75, 1.25)
        matrix += [gain * ((1 - saturation) / 3 + saturation * (channel == c)) for c in range(3)]
        matrix.append(dice.uniform(-20, 20))
    part = part.convert("RGB", tuple(matrix)).resize(size, Image.Resampling.BILINEAR)

    # Enlarging leaves no fine detail, and a JPEG without any decodes unrealistically fast.
    x, y = dice.randrange(noise.width - width), dice.randrange(noise.height - height)
    return Image.blend(part, noise.crop((x, y, x + width, y + height)), GRAIN)
