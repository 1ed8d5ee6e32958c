import keras


def conv_norm(x: keras.KerasTensor, filters: int, size: int, stride: int) -> keras.KerasTensor:
    x = keras.layers.Conv2D(filters, size, stride, padding="same", use_bias=False)(x)
    return keras.layers.BatchNormalization(momentum=0.9)(x)


def resnet(x: keras.KerasTensor, stages: list[int], blocks: int, stem: int) -> keras.KerasTensor:
    """Pooled features from stages of basic residual blocks."""
    x = keras.layers.ReLU()(conv_norm(x, stages[0], stem, 2))
    if stem > 3:
        x = keras.layers.MaxPooling2D(3, 2, padding="same")(x)
    for stage, filters in enumerate(stages):
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            shortcut = x if stride == 1 else conv_norm(x, filters, 1, stride)
            x = keras.layers.ReLU()(conv_norm(x, filters, 3, stride))
            x = keras.layers.ReLU()(conv_norm(x, filters, 3, 1) + shortcut)
    return keras.layers.GlobalAveragePooling2D()(x)
