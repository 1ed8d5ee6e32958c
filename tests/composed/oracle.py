"""Runs two versions of a composed script to the end, and says how their results differ.

It uses nothing from the workbench, and is not told what the edit was. There are three comparisons:

- What no draw can change must be equal: steps, rates, examples, files and saved settings.
- If the steps got the same batches and draws, weights and figures must agree to rounding.
- If not, the losses and the data's statistics must lie in the original's spread over other seeds.
"""

import collections
import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.warm_start.plugin import WARM_PYTHON

# Other kernels moved these scripts' figures by under 1e-6, and a lost penalty by 0.4.
ROUNDING = 1e-3
ONE_PREDICTION = 0.07  # of an accuracy on 14 examples or more, where rounding can tip one over
OTHER_SEEDS = 8
LEAST_MARGIN = 0.1  # for a share, and relative for a loss
DOCUMENTED_FILES = {"records"}  # the manual says that a patched script may leave these
VARIATIONS = ("order", "batch mates", "augmentation")


class ScriptFailed(Exception):
    pass


def with_recording(text):
    """Return a script that also records its facts. Both versions get the same added lines."""
    additions = {
        "# Train": "import recording\nrecorded = recording.Run(globals())",
        "# Fine-tune": "recorded.end_phase()",
        "# Use the model": "recorded.end_phase()",
    }
    for comment, lines in additions.items():
        text = re.sub(rf"^{comment}$", f"{lines}\n{comment}", text, flags=re.M)
    end_epoch = r'\1recorded.end_epoch({"loss": mean_loss.result()})\n\g<0>'
    return re.sub(r'^( +)print\("epoch"', end_epoch, text, flags=re.M) + "recorded.finish()\n"


def run(text, folder):
    """Run a script as a plain process in a new folder, and return its facts."""
    folder.mkdir(parents=True)
    (folder / "train.py").write_text(with_recording(text))
    shutil.copy(Path(__file__).with_name("recording.py"), folder)
    python = (sys.executable,) if "os.environ" in text else WARM_PYTHON  # TensorFlow may read it
    command = [*python, "train.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise ScriptFailed(f"{folder / 'train.py'} failed:\n{done.stderr[-3000:]}")
    return read_facts(folder)


def read_facts(folder):
    """Return a finished run's facts, without the files that it deleted as it ended."""
    facts = json.loads((folder / "facts.json").read_text())
    left = {path.name for path in folder.iterdir()} - DOCUMENTED_FILES
    facts["contents"] = {name: each for name, each in facts["contents"].items() if name in left}
    for phase in facts["phases"]:
        phase["files"] = [name for name in phase["files"] if name in left]
    return facts


class Oracle:
    """Holds the results of an original script, and compares edited versions with them."""

    def __init__(self, text, folder):
        self.text, self.folder = text, folder
        self.facts = run(text, folder / "original")
        self._statistics = [statistics(self.facts)]
        rows = [row for epoch in _epochs(self.facts) for row in _rows(epoch)]
        assert rows, "No step of the original was recorded."
        assert all(row["id"] >= 0 and row["paired"] for row in rows), "The original is unsound."

    def harms(self, text, name="edited"):
        """Return a sentence for each way in which a version's results differ."""
        try:
            edited = run(text, self.folder / name)
        except ScriptFailed as failure:
            return [str(failure)]
        original = self.facts
        harms = [*_differences(invariants(original), invariants(edited, like=original))]
        if same_draws(original, edited):
            return [*harms, *_beyond_rounding(original, edited)]
        before, after = self._statistics[0], statistics(edited)
        for what in VARIATIONS:
            if before[what] > LEAST_MARGIN and after[what] == 0:
                harms.append(f"{what}: no longer changes between epochs")
        return harms or self._beyond_spread(after)

    def _beyond_spread(self, edited):
        """Run the original under more seeds for as long as a figure lies outside their spread."""
        while True:
            harms = []
            for name, value in edited.items():
                low, high = limits(name, [each[name] for each in self._statistics])
                if not low <= value <= high:
                    harms.append(
                        f"{name}: {value:.3f}, and other seeds allow {low:.3f} to {high:.3f}"
                    )
            count = len(self._statistics)
            if not harms or count > OTHER_SEEDS:
                return harms
            text = re.sub(r"(set_random_seed\()\d+", rf"\g<1>{100_000 + count}", self.text)
            self._statistics.append(statistics(run(text, self.folder / f"seed-{count}")))


def limits(name, values):
    """Return the limits for a figure that took these values under different seeds.

    Nine values span about 3 standard deviations. That span is added on each side, so the limits
    lie over 4 deviations out, before the least margin.
    """
    low, high = min(values), max(values)
    margin = high - low + LEAST_MARGIN * (high if "loss" in name else 1)
    if name not in VARIATIONS:
        return low - margin, high + margin
    # More variation does no harm: under a global seed, tf.random in a pipeline repeats its draws in
    # each epoch, and an edit may end that. A third of it does, even where the span is wide.
    return max(low - margin, low / 3 if low > LEAST_MARGIN else 0.0), 1.0


def _epochs(facts):
    return [epoch for phase in facts["phases"] for epoch in phase["epochs"]]


def _rows(epoch, data="train"):
    return [row for batch in epoch[data] for row in batch]


def _ids(epoch, data="train"):
    return sorted(row["id"] for row in _rows(epoch, data))


def invariants(facts, like=None):
    """Return what must be the same whatever the order and the draws.

    Args:
        like: The original's facts, which show whether each epoch has the same examples.
    """
    original = _epochs(like or facts)
    whole_passes = all(_ids(epoch) == _ids(original[0]) for epoch in original)

    def of_epoch(epoch):
        rows = _rows(epoch) + _rows(epoch, "validation")
        return {
            "optimizer steps": epoch["steps"],
            "learning rate": float(f"{epoch['rate']:.4g}"),
            "log keys": sorted(epoch["logs"]),
            "batch sizes": sorted(len(batch) for batch in epoch["train"]),
            "examples": _ids(epoch) if whole_passes else None,
            "validation examples": _ids(epoch, "validation"),
            "augmented validation examples": sum(
                bool(x["draw"]) for x in _rows(epoch, "validation")
            ),
            "unknown examples": sum(row["id"] < 0 for row in rows),
            "examples with a wrong label or mask": sum(not row["paired"] for row in rows),
        }

    def of_phase(phase):
        rows = [row for epoch in phase["epochs"] for row in _rows(epoch)]
        return {
            "weights that moved": phase["moved"],
            "history": phase["history"],
            "files": phase["files"],
            "class weights": sorted({(x["label"], x["weight"]) for x in rows if x["weight"] != 1}),
            **{f"epoch {n}": of_epoch(epoch) for n, epoch in enumerate(phase["epochs"], 1)},
        }

    return {
        **{f"phase {n}": of_phase(phase) for n, phase in enumerate(facts["phases"], 1)},
        "evaluated examples": sorted(facts["evaluated"]),
        "number of predictions": len(facts["predictions"]),
        "batch callback calls": facts["batch callback calls"],
        "files": facts["contents"],
    }


def _differences(before, after, path=()):
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            yield from _differences(
                before.get(key, "absent"), after.get(key, "absent"), (*path, key)
            )
    elif before != after:
        yield f"{', '.join(path)}: {before!s:.200} became {after!s:.200}"


def same_draws(original, edited):
    """Tell whether the steps of both runs got the same batches, augmentation and dropout."""

    def batches(facts):
        return [[[row["id"] for row in batch] for batch in x["train"]] for x in _epochs(facts)]

    def draws(facts):
        return [row["draw"] for epoch in _epochs(facts) for row in _rows(epoch)]

    return (
        original["dropout under XLA"] == edited["dropout under XLA"]
        and batches(original) == batches(edited)
        and np.allclose(draws(original), draws(edited), atol=ROUNDING)
    )


def figures(facts):
    """Return the numbers that depend on the draws, by name."""
    found = {"predictions": facts["predictions"], "test loss": facts["scores"][:1]}
    found["test accuracy"] = facts["scores"][1:]
    for n, phase in enumerate(facts["phases"], 1):
        found[f"phase {n}, weights"] = np.concatenate(phase["weights"])
        for name in phase["epochs"][0]["logs"] if phase["epochs"] else ():
            found[f"phase {n}, {name}"] = [x["logs"].get(name, np.nan) for x in phase["epochs"]]
    return found


def _beyond_rounding(original, edited):
    after = figures(edited)
    for name, values in figures(original).items():
        if np.shape(values) != np.shape(after.get(name)):
            continue  # the invariants have reported it
        gap = np.max(np.abs(np.subtract(values, after[name])) / (1 + np.abs(values)), initial=0)
        if not gap <= (ONE_PREDICTION if "accuracy" in name else ROUNDING):
            yield f"{name}: off by {gap:.2g}, on the same batches"


def statistics(facts):
    """Return the figures that other draws should leave about the same."""
    epochs = _epochs(facts)
    pairs = [pair for phase in facts["phases"] for pair in itertools.pairwise(phase["epochs"])]
    changes = np.mean([_changes(*pair) for pair in pairs], axis=0) if pairs else (0, 0, 0)
    seen = {row["id"] for epoch in epochs for row in _rows(epoch)}
    mates = [
        a["label"] == b["label"]
        for epoch in epochs
        for batch in epoch["train"]
        for a, b in itertools.combinations(batch, 2)
    ]
    batches = [{row["id"] for row in batch} for epoch in epochs for batch in epoch["train"]]
    found = dict(zip(VARIATIONS, changes, strict=True))
    with_next = [number + 1 in batch for batch in batches for number in batch]
    found["share in a batch with the next stored example"] = np.mean(with_next)
    found["examples seen, in epochs' worth"] = len(seen) / max(len(_rows(epochs[0])), 1)
    found["share of batch mates with one label"] = np.mean(mates)
    for n, epoch in enumerate(epochs, 1):
        found[f"share augmented in epoch {n}"] = np.mean([bool(x["draw"]) for x in _rows(epoch)])
    for n, phase in enumerate(facts["phases"], 1):
        for name in ("loss", "val_loss"):
            if losses := [x["logs"][name] for x in phase["epochs"] if name in x["logs"]]:
                found[f"phase {n}, mean {name}"] = np.mean(losses)
    if facts["scores"]:
        found["test loss"] = facts["scores"][0]
    return found


Place = collections.namedtuple("Place", "position mates draw")


def _changes(first, second):
    """Return how far examples move between two epochs, and the shares of new mates and draws."""

    def places(epoch):
        found, position, count = {}, itertools.count(), len(_rows(epoch))
        for batch in epoch["train"]:
            ids = {row["id"] for row in batch}
            for row in batch:
                found[row["id"]] = Place(next(position) / count, ids - {row["id"]}, row["draw"])
        return found

    before, after = places(first), places(second)
    both = [(before[number], after[number]) for number in before.keys() & after.keys()]
    return (
        np.mean([abs(a.position - b.position) for a, b in both]),
        np.mean([len(a.mates - b.mates) / max(len(a.mates), 1) for a, b in both]),
        np.mean([abs(a.draw - b.draw) > ROUNDING for a, b in both]),
    )
