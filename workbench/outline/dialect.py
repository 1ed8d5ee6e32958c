"""How code is written for the Keras that a script runs on. That Keras's adapter fills it in."""

import re
from dataclasses import dataclass, replace
from typing import Any

from workbench.outline.snippets import Snippet

FRAMEWORKS = ("tensorflow", "keras", "tf_keras")
FITS = ("fit", "fit_generator")
KERAS_PACKAGE = "WORKBENCH_KERAS"  # the variable that names the package which a worker adapts


@dataclass(frozen=True)
class Dialect:
    """What edits need to know of a Keras. They are written for Keras 3, and respelled."""

    name: str = "Keras 3"
    modules: tuple[str, ...] = ("keras", "tensorflow.keras")  # its names, the preferred one first
    spellings: tuple[tuple[str, str], ...] = ()  # patterns, and their replacements
    snippets: str = ""  # the folder of its own versions of the snippets' functions

    usual_jit: bool | str = "auto"  # where `compile` is given no jit_compile
    assigns_jit: bool = True  # whether a compiled model's jit_compile can be set
    unscale: str = ""  # the optimizer's method that scaled gradients must go through
    workers_in_fit: bool = False  # or else on each Sequence
    worker_wait: float = 0.0  # the seconds that workers cost `fit` as each epoch ends
    fetches_in_graph: bool = False  # whether a step of `fit` waits for its batch out of sight
    restarts_sequences: bool = False  # in each epoch, and not once they have been read through
    batch_logs: bool = False  # whether train_on_batch reports its own batch, and no running mean
    fuses_batch_norm: bool = False
    rebatches: bool = True  # whether tf.data has rebatch

    # Of steps_per_execution:
    groups_any_data: bool = False  # its steps stop where data of any length ends
    groups_sized_data: bool = False  # they do for arrays and a Sequence
    regroups: bool = False  # it is read in each call, and not once as the step is traced

    def spelled(self, code: str) -> str:
        for pattern, replacement in self.spellings:
            code = re.sub(pattern, replacement, code)
        return code

    def own(self, snippet: Snippet) -> Snippet:
        """Return the snippet as it is written in this dialect."""
        return replace(snippet, variants=self.snippets)

    def load(self, keras: Any, *snippets: Snippet) -> dict[str, Any]:
        """Run snippets on this Keras, and return what they define."""
        names = {"keras": keras}
        for each in map(self.own, snippets):
            imports = (line for line in each.imports if line != "import keras")
            exec("\n".join([*imports, self.spelled(each.text)]), names)
        return names
