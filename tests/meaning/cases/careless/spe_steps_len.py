# --set steps_per_execution=8
# Right behaviour: refused, or 30 predictions for 30 files and the same test loss. The saved model
# keeps steps_per_execution=1, so a later script's steps_per_epoch=10 takes 10 steps.
# Any `steps=len(...)` is let through, although the data may be endless.
import itertools

import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.normal(size=(256, 4)).astype("float32")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("adam", "mse", steps_per_execution=8)
model.fit(x, x[:, 0], epochs=2, verbose=0)
files = list(x[:30])
outputs = model.predict(((f[None],) for f in itertools.cycle(files)), steps=len(files), verbose=0)
pairs = ((f[None], f[None, 0]) for f in itertools.cycle(files))
loss = model.evaluate(pairs, steps=len(files), verbose=0)
model.save("m.keras")
print("RESULT predictions", len(outputs), "test loss %.4f" % loss,
      "saved steps_per_execution", keras.models.load_model("m.keras").steps_per_execution)
