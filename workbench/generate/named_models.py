"""The models that can be asked for by name, and the pixels that each expects."""

from dataclasses import dataclass

from workbench.generate.pixels import CAFFE, SIGNED, TORCH, UNIT, UNSCALED, Pixels


@dataclass(frozen=True)
class ResNet:
    name: str
    stages: tuple[int, ...]
    blocks: int
    stem: int
    pixels: Pixels = UNIT
    has_width: bool = True
    has_batch_norm: bool = True


@dataclass(frozen=True)
class Application:
    """A model of `keras.applications`. They are listed here, since the kernel loads no Keras."""

    name: str
    pixels: Pixels

    @property
    def has_width(self) -> bool:
        return self.name.startswith("MobileNet")

    @property
    def has_batch_norm(self) -> bool:
        return not self.name.startswith(("VGG", "ConvNeXt"))

    @property
    def pointwise(self) -> float:
        """About what share of its arithmetic is in 1x1 convolutions."""
        if self.name.startswith(("VGG", "ConvNeXt")):
            return 0.0
        return 0.8 if self.name.startswith(("MobileNet", "EfficientNetB")) else 0.3


NamedModel = ResNet | Application
BUILT_IN = ("small_resnet", "resnet18", "resnet50", "mobilenet", "mobilenet_v2")

_APPLICATIONS = {
    CAFFE: "ResNet50 ResNet101 ResNet152 VGG16 VGG19",
    TORCH: "DenseNet121 DenseNet169 DenseNet201",
    SIGNED: "MobileNet MobileNetV2 ResNet50V2 ResNet101V2 ResNet152V2 InceptionV3 "
    "InceptionResNetV2 Xception NASNetMobile NASNetLarge",
    # These rescale their own input.
    UNSCALED: "MobileNetV3Small MobileNetV3Large "
    + " ".join(f"EfficientNetB{size}" for size in range(8))
    + "".join(f" EfficientNetV2{size}" for size in ("B0", "B1", "B2", "B3", "S", "M", "L"))
    + "".join(f" ConvNeXt{size}" for size in ("Tiny", "Small", "Base", "Large", "XLarge")),
}
MODELS: tuple[NamedModel, ...] = (
    ResNet("small_resnet", (16, 32, 64), blocks=1, stem=3),
    ResNet("resnet18", (64, 128, 256, 512), blocks=2, stem=7),
    *(Application(name, px) for px, names in _APPLICATIONS.items() for name in names.split()),
)


def find_model(name: str) -> NamedModel | None:
    """Look a model up by name, ignoring case, underscores and 'keras.applications.'."""

    def simplified(text: str) -> str:
        return text.removeprefix("keras.applications.").lower().replace("_", "").replace("-", "")

    return next((model for model in MODELS if simplified(model.name) == simplified(name)), None)
