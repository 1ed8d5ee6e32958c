"""How much is augmented and where, judged by the pixels that reach the model."""

import keras
import numpy as np
import pytest
from PIL import Image

import workbench as wb
from tests.loading import load

PICTURE = np.tile(np.linspace(60, 200, 16).astype(np.uint8)[None, :, None], (16, 1, 3))
PLACES = ["images", "batches", "device"]


@pytest.fixture(scope="module")
def gradients(tmp_path_factory):
    """One picture many times over, so that all variety comes from augmentation."""
    folder = tmp_path_factory.mktemp("gradients")
    for number in range(40):
        (folder / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(PICTURE).save(folder / "ab"[number % 2] / f"{number}.png")
    with wb.Workbench(folder, image_size=16, batch_size=32, tf_function=False) as bench:
        yield bench


def seen_by_the_model(module, steps=2, **arguments):
    """The dtype that leaves the pipeline, and each step's inputs from 0 to 255."""
    seen, model = [], keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2)])
    model.train_step = lambda batch: seen.append(255 * np.array(batch[0])) or {"loss": 0.0}
    module.build_model = lambda: model
    dataset = module.make_dataset(**arguments)
    module.make_model()
    for batch in dataset.take(steps):
        model.train_step(batch)
        model.optimizer._iterations.assign_add(1)
    return dataset.element_spec[0].dtype.name, np.array(seen)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("augment", "variants"), [("none", 1), ("flip", 2), ("full", 64)])
def test_each_image_gets_its_own_draw_wherever_it_is_made(gradients, place, augment, variants):
    dtype, steps = seen_by_the_model(load(gradients, augment=augment, augment_on=place))
    assert dtype == ("uint8" if place == "device" else "float32")
    assert len(np.unique(steps.reshape(64, -1), axis=0)) == variants
    assert (steps[0] != steps[1]).any() == (variants > 1)
    assert steps.min() > 10 and steps.mean() == pytest.approx(PICTURE.mean(), abs=8)


def test_uint8_transfer_gives_the_model_the_same_pixels(gradients):
    (_, usual), (dtype, steps) = (
        seen_by_the_model(load(gradients, uint8_transfer=on)) for on in (False, True)
    )
    assert dtype == "uint8"
    np.testing.assert_allclose(steps, usual, atol=1e-4)


@pytest.mark.parametrize("place", PLACES[:2])
def test_progressive_augmentation_grows(gradients, place):
    module = load(gradients, augment="full", augment_on=place, progressive="augmentation")
    _, steps = seen_by_the_model(module, steps=12, ramp_epochs=10)
    changes = np.abs(steps - PICTURE).mean(axis=(1, 2, 3, 4))
    assert changes[0] < changes[-1] / 4
