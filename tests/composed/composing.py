"""Composes small, seeded training scripts from ordinary parts.

`python -m tests.composed.composing SEED` prints one.

The oracle relies on these things in each script:
- `x` and `y` hold every example, and an augmented one still resembles its original;
- the comments `# Train`, `# Fine-tune` and `# Use the model` divide it;
- activations and pooling are smooth, so a rounding error stays small through training;
- early stopping and ReduceLROnPlateau ask for a gain that no run makes, so they act in the same
  epoch whatever the draws.
"""

import random
import sys
import textwrap
from dataclasses import dataclass, fields

DATASETS = ("slices", "png", "flat_map", "interleave", "zip")
SEQUENCES = ("fixed", "reshuffling", "resampling", "grouped")
TAPES = ("eager tape", "graph tape")
CALLBACKS = (
    "best checkpoint", "epoch checkpoints", "early stopping", "plateau", "csv", "batch log",
    "batch warm-up",
)  # fmt: skip

# What each part can be.
PARTS = {
    "task": ("table", "images", "masks", "text"),
    "source": ("arrays", *DATASETS, *SEQUENCES, "ImageDataGenerator"),
    "shuffle": ("none", "before map", "after map", "small buffer", "after batch"),
    "repeat": ("none", "before batch", "after batch"),
    "augment": (
        "none", "map", "while loading", "numpy", "layers in map", "layers in model", "late",
        "one seed", "stateless", "in step",
    ),
    "model": ("dense", "conv", "frozen", "LSTM", "GRU", "bidirectional LSTM", "bidirectional GRU"),
    "step": ("fit", "run_eagerly", "train_step", *TAPES),
    "loss": ("built-in", "function", "class"),
    "optimizer": ("Adam", "SGD", "RMSprop"),
    "schedule": ("none", "cosine", "exponential", "callback"),
    "validation": ("none", "split", "arrays", "dataset"),
    "callbacks": CALLBACKS,
    "saving": ("none", "keras", "weights", "export"),
    "use": ("predict", "steps"),
    "examples": (64, 70, 75),  # in batches of 8, two of these end in a short one
    "epochs": (3, 4, 5),
    "dropout": (False, True),
    "class_weight": (False, True),
    "warm_up": (False, True),
    "fine_tune": (False, True),
    "parallel": (False, True),
}  # fmt: skip


@dataclass(frozen=True)
class Parts:
    seed: int
    task: str
    source: str
    shuffle: str
    repeat: str
    augment: str
    model: str
    step: str
    loss: str
    optimizer: str
    schedule: str
    validation: str
    callbacks: tuple[str, ...]
    saving: str
    use: str
    examples: int
    epochs: int
    dropout: bool
    class_weight: bool
    warm_up: bool
    fine_tune: bool
    parallel: bool

    @property
    def pictures(self):
        return self.task in ("images", "masks")

    def used(self):
        """Return the (part, value) pairs that the script is made of."""
        single = {(f.name, getattr(self, f.name)) for f in fields(self) if f.name in PARTS}
        single.remove(("callbacks", self.callbacks))
        return single | {("callbacks", name) for name in self.callbacks}


def compose(seed):
    """Return the text of the script for a seed."""
    return write(choose(seed))


def choose(seed):
    """Draw parts that fit together. One that is named twice is twice as likely."""
    rng = random.Random(seed)

    def pick(*options):
        return rng.choice(options)

    def chance(share):
        return rng.random() < share

    task = pick("table", "table", "images", "images", "images", "masks", "text")
    sources = {
        "table": ("arrays", "slices", "slices", "flat_map", "interleave", "sequence"),
        "images": ("arrays", "slices", "png", "png", "png", "sequence", "ImageDataGenerator"),
        "masks": ("slices", "zip", "zip", "sequence"),
        "text": ("arrays", "arrays", "slices", "slices", "sequence"),
    }
    source = pick(*sources[task])
    if source == "sequence":
        source = (
            pick(*SEQUENCES, "grouped") if task in ("table", "images") else pick(*SEQUENCES[:2])
        )
    is_dataset, classifies = source in DATASETS, task in ("table", "images")
    models = {
        "table": ("dense", "dense", "frozen"),
        "images": ("conv", "frozen"),
        "masks": ("conv",),
        "text": PARTS["model"][3:],
    }
    model = pick(*models[task])
    step = pick("fit", "fit", "fit", "fit", "run_eagerly", "train_step")
    if is_dataset and chance(0.25):
        step = pick("eager tape", *TAPES)
    fits = step not in TAPES

    augments = ["none"] * (6 if model == "frozen" else 2)
    if task == "masks":
        augments += ["one seed", "one seed"] + [
            "stateless" if source == "slices" else "one seed"
        ] * 3
    elif classifies:
        augments.append("layers in model")
        if is_dataset:
            augments += ["map", "while loading", "numpy", "layers in map"]
        elif source != "arrays":
            augments += ["numpy", "numpy"]
        if fits and source in DATASETS + SEQUENCES:
            augments.append("late")
        if step == "eager tape":
            augments += ["in step"] * 3
    augment = pick(*augments)

    shuffle = repeat = "none"
    if is_dataset:
        shuffle = pick(*PARTS["shuffle"], "before map", "after map")
        # An endless pipeline reads ahead, so these two would depend on timing.
        if fits and augment not in ("late", "one seed") and chance(0.25):
            repeat = pick("before batch", "after batch")

    validation = "none"
    if fits and chance(0.75):
        validation = pick("arrays", "split" if source == "arrays" else "dataset")
    schedule = pick("none", "none", "cosine", "exponential", "callback" if fits else "none")
    callbacks = [name for name in CALLBACKS if fits and chance(0.12 if "batch" in name else 0.25)]
    if schedule != "none":
        callbacks = [name for name in callbacks if name not in ("plateau", "batch warm-up")]
    fine_tune = step != "graph tape" and chance(0.6 if model == "frozen" else 0.15)

    return Parts(
        seed=seed, task=task, source=source, shuffle=shuffle, repeat=repeat, augment=augment,
        model=model, step=step, schedule=schedule, validation=validation, fine_tune=fine_tune,
        callbacks=tuple(callbacks),
        loss=pick("built-in", "built-in", "built-in", "function" if fits else "class", "class"),
        optimizer=pick("Adam", *PARTS["optimizer"]),
        saving=pick("none", "none", "keras", "keras", "weights", "export"),
        use=pick("predict", "predict", "steps"),
        examples=pick(*PARTS["examples"]),
        epochs=pick(*PARTS["epochs"]),
        dropout=chance(0.35),
        class_weight=fits and classifies and chance(0.5 if source == "arrays" else 0.1),
        warm_up=step in ("run_eagerly", "eager tape") and chance(0.4),
        parallel=is_dataset and augment in ("none", "stateless") and chance(0.25),
    )  # fmt: skip


def write(parts):
    """Return the text of the script that has these parts."""
    sections = (_head, _examples, _source, _validation, _loss, _model, _training, _ending)
    blocks = (block for section in sections for block in section(parts))
    return "\n\n".join(textwrap.dedent(block).strip("\n").rstrip() for block in blocks) + "\n"


def _lines(*lines):
    return "\n".join(line for line in lines if line)


def _head(parts):
    generator = "from tensorflow.keras.preprocessing.image import ImageDataGenerator"
    yield "import math\nimport os"
    yield _lines(
        "import keras",
        "import numpy as np",
        "import tensorflow as tf",
        "from keras import layers",
        parts.source == "ImageDataGenerator" and generator,
    )
    yield f"""
        BATCH_SIZE = 8
        EPOCHS = {parts.epochs}
        TRAIN_SIZE = {parts.examples}
        keras.utils.set_random_seed({parts.seed})
        """


# Data


def _examples(parts):
    yield f"rng = np.random.default_rng({parts.seed})\ncount = TRAIN_SIZE + 20"
    yield {
        "table": """
            y = rng.integers(0, 3, count).astype("int32")
            x = (rng.normal(size=(count, 16)) + 0.5 * rng.normal(size=(3, 16))[y]).astype("float32")
            """,
        "images": """
            y = rng.integers(0, 3, count).astype("int32")
            tints = 50 * np.eye(3)[y, None, None]
            x = (rng.uniform(0, 200, (count, 8, 8, 3)) + tints).astype("uint8")
            """,
        "masks": """
            x = rng.integers(0, 256, (count, 8, 8, 3)).astype("uint8")
            y = (x[..., :1] > 127).astype("float32")
            """,
        "text": """
            lengths = rng.integers(4, 9, count)
            words = rng.integers(1, 20, (count, 8))
            x = np.where(np.arange(8) < lengths[:, None], words, 0).astype("int32")
            y = np.roll(x, -1, axis=1) % 3  # a word's tag depends on the next word
            """,
    }[parts.task]
    scale = '.astype("float32") / 255' if parts.pictures else ""
    yield f"""
        x_train, y_train = x[:TRAIN_SIZE], y[:TRAIN_SIZE]
        x_val, y_val = x[TRAIN_SIZE:]{scale}, y[TRAIN_SIZE:]
        """
    if parts.augment.startswith("layers"):
        flip = 'layers.RandomFlip("horizontal"), ' if parts.pictures else ""
        yield f'augment = keras.Sequential([{flip}layers.GaussianNoise(0.05)], name="augment")'
    if parts.augment == "late":
        yield 'settings = {"noise": 0.0}'
    if parts.augment in ("numpy", "late") and parts.source != "ImageDataGenerator":
        noise = 'settings["noise"]' if parts.augment == "late" else "0.05"
        yield f"""
            def add_noise(values):
                return values + np.random.normal(0, {noise}, values.shape).astype("float32")
            """


def _source(parts):
    if parts.source in DATASETS:
        yield from _loading(parts)
        yield from _augmenting(parts)
        yield _pipeline(parts)
    elif parts.source in SEQUENCES:
        yield from _sequence(parts)
    elif parts.source == "ImageDataGenerator":
        flips = ", horizontal_flip=True, vertical_flip=True" if parts.augment == "numpy" else ""
        yield f"""
            generator = ImageDataGenerator(rescale=1 / 255{flips})
            train = generator.flow(x_train, y_train, batch_size=BATCH_SIZE)
            """
    elif parts.pictures:
        yield 'x_train = x_train.astype("float32") / 255'


def _random_lines(parts):
    if not parts.pictures:
        return ["features = features + tf.random.normal([16], stddev=0.05)"]
    return [
        "image = tf.image.random_flip_left_right(image)",
        "image = tf.image.random_brightness(image, 0.1)",
    ]


def _function(signature, *body):
    return _lines(f"def {signature}:", *(f"    {line}" for line in body))


def _loading(parts):
    """Yield the files, if there are any, and the function `load`."""
    name = "image" if parts.pictures else "features"
    signature, body = f"load({name}, label)", ["image = tf.cast(image, tf.float32) / 255"]
    if parts.source == "png":
        yield """
            files = [f"photos/{n:03d}.png" for n in range(count)]
            if not os.path.isdir("photos"):
                for file, pixels in zip(files, x):
                    tf.io.write_file(file, tf.io.encode_png(pixels))
            """
        signature = "load(path, label)"
        body = [
            "image = tf.io.decode_png(tf.io.read_file(path), channels=3)",
            "image = tf.image.resize(image, (8, 8)) / 255",
        ]
    elif parts.source in ("flat_map", "interleave"):
        yield """
            files = [f"shards/{n}.csv" for n in range(10)]
            os.makedirs("shards", exist_ok=True)
            for file, rows in zip(files, np.array_split(np.c_[x_train, y_train], len(files))):
                np.savetxt(file, rows, delimiter=",")
            """
        signature = "load(line)"
        body = [
            "columns = tf.io.decode_csv(line, [0.0] * 17)",
            "features = tf.stack(columns[:16], axis=-1)",
            "label = tf.cast(columns[16], tf.int32)",
        ]
    elif parts.source == "zip":
        flip = "tf.image.random_flip_left_right({}, seed=1)"
        wrap = flip.format if parts.augment == "one seed" else str
        yield _function("load_image(image)", *body, f"return {wrap('image')}")
        yield _function("load_mask(mask)", f"return {wrap('tf.cast(mask, tf.float32)')}")
        return
    elif parts.task == "table":
        body = ["features = tf.clip_by_value(features, -10.0, 10.0)"]
    elif parts.task == "text":
        body = ["features = tf.minimum(features, 19)  # rare words share a token"]
    if parts.augment == "while loading":
        body += _random_lines(parts)
    yield _function(signature, *body, f"return {name}, label")


def _augmenting(parts):
    """Yield the function `distort`, if the pipeline has a map for it."""
    if not _distorts(parts):
        return
    name = "image" if parts.pictures else "features"
    shape = [8, 8, 3] if parts.pictures else [16]
    noisy = [
        f"{name} = tf.numpy_function(add_noise, [{name}], tf.float32)",
        f"{name}.set_shape({shape})",
    ]
    body = {
        "map": _random_lines(parts),
        "numpy": noisy,
        "late": noisy,
        "one seed": [
            "image = tf.image.random_flip_left_right(image, seed=1)",
            "label = tf.image.random_flip_left_right(label, seed=1)",
        ],
        "stateless": [
            "seed = tf.random.uniform([2], maxval=10000, dtype=tf.int32)",
            "image = tf.image.stateless_random_flip_left_right(image, seed)",
            "label = tf.image.stateless_random_flip_left_right(label, seed)",
        ],
    }[parts.augment]
    yield _function(f"distort({name}, label)", *body, f"return {name}, label")


def _distorts(parts):
    in_a_map = parts.augment in ("map", "numpy", "late", "one seed", "stateless")
    return in_a_map and parts.source != "zip"


def _pipeline(parts):
    early = parts.shuffle == "before map"
    parallel = ", num_parallel_calls=tf.data.AUTOTUNE" if parts.parallel else ""
    slices, before, stages = "tf.data.Dataset.from_tensor_slices", [], []
    if parts.source == "zip":
        shuffle = ".shuffle(TRAIN_SIZE, seed=2)" if early else ""
        before = [
            f"images = {slices}(x_train){shuffle}.map(load_image{parallel})",
            f"masks = {slices}(y_train){shuffle}.map(load_mask{parallel})",
        ]
        source = "tf.data.Dataset.zip((images, masks))"
    elif parts.source in ("flat_map", "interleave"):
        source = f"{slices}(files)"
        if early:
            stages.append("shuffle(len(files))")
        cycle = ", cycle_length=2" if parts.source == "interleave" else ""
        stages += [f"{parts.source}(tf.data.TextLineDataset{cycle})", f"map(load{parallel})"]
    else:
        inputs = "files[:TRAIN_SIZE]" if parts.source == "png" else "x_train"
        source = f"{slices}(({inputs}, y_train))"
        if early:
            stages.append("shuffle(TRAIN_SIZE)")
        stages.append(f"map(load{parallel})")
    later = [
        (_distorts(parts), "map(distort)"),
        (parts.shuffle == "after map", "shuffle(TRAIN_SIZE)"),
        (parts.shuffle == "small buffer", "shuffle(16)"),
        (parts.repeat == "before batch", "repeat()"),
        (True, "batch(BATCH_SIZE)"),
        (parts.augment == "layers in map", "map(lambda a, b: (augment(a, training=True), b))"),
        (parts.shuffle == "after batch", "shuffle(100)"),
        (parts.repeat == "after batch", "repeat()"),
        (parts.parallel, "prefetch(tf.data.AUTOTUNE)"),
    ]
    stages += [stage for wanted, stage in later if wanted]
    if parts.seed % 2:
        return _lines(*before, f"train = {source}", *(f"train = train.{x}" for x in stages))
    return _lines(*before, "train = (", f"    {source}", *(f"    .{x}" for x in stages), ")")


def _sequence(parts):
    rows = {
        "fixed": "np.arange(TRAIN_SIZE)",
        "reshuffling": "np.random.permutation(TRAIN_SIZE)",
        "resampling": "np.random.choice(TRAIN_SIZE, 48, replace=False)",
        "grouped": "np.lexsort((np.random.random(TRAIN_SIZE), y_train))  # by class",
    }[parts.source]
    scale = '.astype("float32") / 255' if parts.pictures else ""
    body = [
        "rows = self.rows[index * BATCH_SIZE : (index + 1) * BATCH_SIZE]",
        f"inputs, labels = x_train[rows]{scale}, y_train[rows]",
    ]
    if parts.augment in ("numpy", "late"):
        body.append("inputs = add_noise(inputs)")
    if parts.augment == "one seed":
        yield """
            def flip(picture, seed):
                np.random.seed(seed)
                return picture[:, ::-1] if np.random.random() < 0.5 else picture
            """
        body += [
            "seeds = np.random.randint(2**31, size=len(rows))",
            "inputs = np.array([flip(image, seed) for image, seed in zip(inputs, seeds)])",
            "labels = np.array([flip(mask, seed) for mask, seed in zip(labels, seeds)])",
        ]
    methods = [
        _function("__init__(self, **kwargs)", "super().__init__(**kwargs)", f"self.rows = {rows}"),
        _function("__len__(self)", "return math.ceil(len(self.rows) / BATCH_SIZE)"),
        _function("__getitem__(self, index)", *body, "return inputs, labels"),
    ]
    if parts.source != "fixed":
        methods.append(_function("on_epoch_end(self)", f"self.rows = {rows}"))
    yield "class Batches(keras.utils.PyDataset):\n" + textwrap.indent("\n\n".join(methods), "    ")
    yield "train = Batches()"


def _validation(parts):
    if parts.validation == "dataset":
        yield "val = tf.data.Dataset.from_tensor_slices((x_val, y_val)).batch(BATCH_SIZE)"


# The model


def _loss(parts):
    name = "binary" if parts.task == "masks" else "sparse_categorical"
    each = f"keras.losses.{name}_crossentropy(labels, logits, from_logits=True)"
    if parts.loss == "built-in":
        built_in = name.title().replace("_", "")
        yield f"loss_fn = keras.losses.{built_in}Crossentropy(from_logits=True)"
    elif parts.loss == "function":
        yield f"""
            @keras.saving.register_keras_serializable()
            def loss_fn(labels, logits):
                loss = {each}
                return loss + 0.01 * keras.ops.mean(keras.ops.square(logits))
            """
    else:
        yield f"""
            @keras.saving.register_keras_serializable()
            class FocalLoss(keras.losses.Loss):
                def call(self, labels, logits):
                    loss = {each}
                    return loss * (1 - keras.ops.exp(-loss))
            """
        yield "loss_fn = FocalLoss()"


def _model(parts):
    penalised = parts.warm_up and parts.step == "run_eagerly"
    if penalised:
        yield """
            @keras.saving.register_keras_serializable()
            class Penalised(layers.Dense):
                strength = 0.0

                def call(self, inputs):
                    self.add_loss(self.strength * keras.ops.sum(self.kernel**2))
                    return super().call(inputs)
            """
    if parts.step == "train_step":
        yield """
            @keras.saving.register_keras_serializable()
            class Clipped(keras.Model):
                def train_step(self, data):
                    inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
                    with tf.GradientTape() as tape:
                        logits = self(inputs, training=True)
                        loss = self.compute_loss(inputs, labels, logits, weights)
                    gradients = tape.gradient(loss, self.trainable_variables)
                    gradients, norm = tf.clip_by_global_norm(gradients, 1.0)
                    self.optimizer.apply_gradients(zip(gradients, self.trainable_variables))
                    for metric in self.metrics:
                        if metric.name == "loss":
                            metric.update_state(loss)
                        else:
                            metric.update_state(labels, logits)
                    return {**self.get_metrics_result(), "norm": norm}
            """
    shape = {"table": "(16,)", "text": '(8,), dtype="int32"'}.get(parts.task, "(8, 8, 3)")
    stack = _layers(parts)
    if parts.model == "frozen":
        base = (f"    {layer}," for layer in (f"keras.Input({shape})", *stack))
        yield _lines("base = keras.Sequential([", *base, "])", "base.trainable = False")
        stack = ["base"]
    if parts.augment == "layers in model":
        stack.insert(0, "augment")
    if parts.dropout:
        stack.append("layers.Dropout(0.2)")
    units = 1 if parts.task == "masks" else 3
    stack.append("head")
    yield f"head = {'Penalised' if penalised else 'layers.Dense'}({units})"
    if parts.step != "train_step" and parts.seed % 3:
        listed = (f"    {layer}," for layer in (f"keras.Input({shape})", *stack))
        yield _lines("model = keras.Sequential([", *listed, "])")
        return
    calls = (f"h = {x}(h, training=False)" if x == "base" else f"h = {x}(h)" for x in stack)
    kind = "Clipped" if parts.step == "train_step" else "keras.Model"
    yield _lines(f"h = inputs = keras.Input({shape})", *calls, f"model = {kind}(inputs, h)")


def _layers(parts):
    if parts.task == "table":
        return ['layers.Dense(32, activation="tanh")', 'layers.Dense(16, activation="gelu")']
    if parts.task == "text":
        recurrent = f"layers.{parts.model.split()[-1]}(8, return_sequences=True)"
        if parts.model.startswith("bidirectional"):
            recurrent = f"layers.Bidirectional({recurrent})"
        return ["layers.Embedding(20, 8, mask_zero=True)", recurrent]
    stack = [
        'layers.Conv2D(8, 3, padding="same", use_bias=False)',
        "layers.BatchNormalization(momentum=0.8)",
        'layers.Activation("swish")',
        'layers.Conv2D(16, 1, activation="tanh")',
    ]
    if parts.task == "images":
        stack.append("layers.GlobalAveragePooling2D()")
    return stack


# Training


def _optimizer(parts, first=True):
    rate = 0.05 if parts.optimizer == "SGD" else 0.01
    schedules = "keras.optimizers.schedules"
    if not first:
        rate /= 5
    elif parts.schedule == "cosine":
        rate = f"{schedules}.CosineDecay({rate}, EPOCHS * math.ceil(TRAIN_SIZE / BATCH_SIZE))"
    elif parts.schedule == "exponential":
        rate = f"{schedules}.ExponentialDecay({rate}, 10, 0.7, staircase=True)"
    momentum = ", momentum=0.8" if parts.optimizer == "SGD" else ""
    return f"keras.optimizers.{parts.optimizer}({rate}{momentum})"


def _training(parts):
    yield from _tape(parts) if parts.step in TAPES else _fit(parts)


def _tape(parts):
    yield _lines(f"optimizer = {_optimizer(parts)}", parts.warm_up and "strength = 0.0")
    if parts.augment == "in step":
        yield "gains = np.random.default_rng(np.random.randint(1000))"
    yield _lines(
        parts.step == "graph tape" and "@tf.function",
        "def train_step(inputs, labels):",
        parts.augment == "in step" and "    inputs = inputs * gains.uniform(0.8, 1.2)",
        "    with tf.GradientTape() as tape:",
        "        loss = loss_fn(labels, model(inputs, training=True))",
        parts.warm_up and "        loss += strength * tf.reduce_sum(head.kernel**2)",
        "    gradients = tape.gradient(loss, model.trainable_variables)",
        "    optimizer.apply_gradients(zip(gradients, model.trainable_variables))",
        "    return loss",
    )

    def loop(epochs, warm_up):
        return _lines(
            f"for epoch in range({epochs}):",
            warm_up and "    strength = 0.05 * epoch",
            "    mean_loss = keras.metrics.Mean()",
            "    for batch_x, batch_y in train:",
            "        mean_loss.update_state(train_step(batch_x, batch_y))",
            '    print("epoch", epoch, "loss", float(mean_loss.result()))',
        )

    yield _lines("# Train", loop("EPOCHS", parts.warm_up))
    if parts.fine_tune:
        yield _lines(
            "# Fine-tune",
            parts.model == "frozen" and "base.trainable = True",
            f"optimizer = {_optimizer(parts, first=False)}",
            loop(2, False),
        )


def _callbacks(parts):
    """Return the classes that the script defines, and the items of its list of callbacks."""
    monitor = 'monitor="loss"' if parts.validation == "none" else 'monitor="val_loss"'
    built_in = {
        "best checkpoint": f'ModelCheckpoint("best.keras", {monitor}, save_best_only=True)',
        "epoch checkpoints": 'ModelCheckpoint("epoch-{epoch}.weights.h5", save_weights_only=True)',
        "early stopping": f"EarlyStopping({monitor}, min_delta=10, patience=3)",
        "plateau": f"ReduceLROnPlateau({monitor}, factor=0.5, min_delta=10, patience=1)",
        "csv": 'CSVLogger("log.csv")',
    }
    items = [f"keras.callbacks.{built_in[name]}" for name in parts.callbacks if name in built_in]
    if parts.schedule == "callback":
        items.append("keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.8)")
    classes = []

    def own(name, method, *body):
        text = textwrap.indent(_function(method, *body), "    ")
        classes.append(f"class {name}(keras.callbacks.Callback):\n{text}")
        items.append(f"{name}()")

    each_epoch = "on_epoch_begin(self, epoch, logs=None)"
    if "batch log" in parts.callbacks:
        classes.append("batch_losses = []")
        own(
            "BatchLog", "on_train_batch_end(self, batch, logs)", 'batch_losses.append(logs["loss"])'
        )
    if "batch warm-up" in parts.callbacks:
        own(
            "RateWarmUp",
            "on_train_batch_begin(self, batch, logs=None)",
            "step = int(self.model.optimizer.iterations)",
            "if step < 10:",
            "    self.model.optimizer.learning_rate = 0.001 * (step + 1)",
        )
    if parts.augment == "late":
        own("Curriculum", each_epoch, 'settings["noise"] = 0.05 if epoch >= 2 else 0.0')
    if parts.warm_up:
        own("PenaltyWarmUp", each_epoch, "head.strength = 0.05 * epoch")
    return classes, items


def _fit(parts):
    classes, callbacks = _callbacks(parts)
    yield from classes
    if callbacks:
        yield _lines("callbacks = [", *(f"    {item}," for item in callbacks), "]")
    metric = (
        "keras.metrics.BinaryAccuracy(threshold=0.0)" if parts.task == "masks" else '"accuracy"'
    )
    eagerly = ", run_eagerly=True" if parts.step == "run_eagerly" else ""

    def compile_line(first):
        optimizer = _optimizer(parts, first)
        return f"model.compile(optimizer={optimizer}, loss=loss_fn, metrics=[{metric}]{eagerly})"

    steps = {
        "before batch": "steps_per_epoch=TRAIN_SIZE // BATCH_SIZE",
        "after batch": "steps_per_epoch=math.ceil(TRAIN_SIZE / BATCH_SIZE)",
    }
    validation = {
        "split": "validation_split=0.2",
        "arrays": "validation_data=(x_val, y_val)",
        "dataset": "validation_data=val",
    }
    shared = [
        "x_train, y_train, batch_size=BATCH_SIZE" if parts.source == "arrays" else "train",
        steps.get(parts.repeat),
        validation.get(parts.validation),
        parts.class_weight and "class_weight={0: 1.0, 1: 2.0, 2: 0.5}",
    ]

    def fit_call(*more):
        arguments = (f"    {each}," for each in (*shared, *more, "verbose=0") if each)
        return _lines("history = model.fit(", *arguments, ")")

    yield compile_line(first=True)
    yield _lines("# Train", fit_call("epochs=EPOCHS", callbacks and "callbacks=callbacks"))
    if parts.fine_tune:
        yield _lines(
            "# Fine-tune",
            parts.model == "frozen" and "base.trainable = True",
            compile_line(first=False),
            fit_call("epochs=2"),
        )


def _ending(parts):
    with_steps = parts.use == "steps"
    data = "test, steps=len(x_val) // 4" if with_steps else "x_val, y_val"
    yield _lines(
        "# Use the model",
        with_steps
        and "test = tf.data.Dataset.from_tensor_slices((x_val, y_val)).batch(4).repeat()",
        parts.step not in TAPES and f"scores = model.evaluate({data}, verbose=0)",
        f"predictions = model.predict({data if with_steps else 'x_val'}, verbose=0)",
        {
            "keras": 'model.save("model.keras")',
            "weights": 'model.save_weights("model.weights.h5")',
            "export": 'model.export("served", verbose=False)',
        }.get(parts.saving),
    )


if __name__ == "__main__":
    print(compose(int(sys.argv[1])), end="")
