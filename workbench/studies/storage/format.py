"""The saved form of a study: versioned JSON, described in docs/saving.md."""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.common.drawing import Result
from workbench.common.masking import mask_arguments, remember
from workbench.errors import WorkbenchError
from workbench.measure.results import Comparison, Run
from workbench.studies.inference.result import Inference
from workbench.studies.learning_rate import LearningRateComparison, RangeTest
from workbench.studies.race import Race
from workbench.studies.scaling.result import Scaling
from workbench.studies.storage.study import Study
from workbench.studies.sweep import Sweep
from workbench.studies.tuning.result import Tuning
from workbench.studies.verification import Verification
from workbench.studies.versions.result import VersionComparison

FORMAT, VERSION = "tuning-workbench-study", 1
VERDICTS = ("faster", "slower", "same", "unresolved", "failed")
KINDS: dict[str, type[Result]] = {
    "run": Run,
    "comparison": Comparison,
    "learning_rate_comparison": LearningRateComparison,
    "version_comparison": VersionComparison,
    "range_test": RangeTest,
    "sweep": Sweep,
    "race": Race,
    "tuning": Tuning,
    "verification": Verification,
    "scaling": Scaling,
    "inference": Inference,
}


def saved_form(result: Result) -> dict[str, Any]:
    kind = next(name for name, cls in KINDS.items() if type(result) is cls)
    return {"kind": kind, **result.to_dict()}


def read_study(path: Path) -> Study:
    document = _read_document(path)
    try:
        results = tuple(
            _converter().structure(each, KINDS[each["kind"]]) for each in document["results"]
        )
        history = tuple(results[index] for index in document["history"])
        if not all(isinstance(each, Comparison) and each.verdict in VERDICTS for each in history):
            raise ValueError("the history lists something that is not a comparison")
        job, machine, config = (dict(document[key]) for key in ("job", "machine", "config"))
        totals = tuple(results[index] for index in document.get("totals", ()))
        if not all(isinstance(each, Comparison) for each in totals):
            raise ValueError("a total is not a comparison")
        study = Study(
            job, machine, config, str(document["diff"]), results, history, document,
            date=str(document["date"]) if document.get("date") else None,
            _totals=totals,
            _configs=tuple(each and dict(each) for each in document.get("configs", ())),
        )  # fmt: skip
        list(map(str, (study, *results)))  # what cannot be put into words is damaged too
    except Exception as error:
        raise _damaged(path, f"{type(error).__name__}: {error}") from None
    # Version 0.1 saved secrets unmasked, and a result may repeat one without its name.
    mask_arguments(str(job.get("title")).split())
    remember(study.diff, *(each.diff for each in results if isinstance(each, Comparison)))
    return study


def _read_document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise WorkbenchError(f"{path} is not a study. Give a file written by bench.save().")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise _damaged(path, f"its version is {version!r}")
    if version > VERSION:
        raise WorkbenchError(
            f"{path} is from a newer version (format {version}; this one reads up to {VERSION}). "
            "Upgrade tuning-workbench. The file was left as it is."
        )
    return document


def _damaged(path: Path, cause: str) -> WorkbenchError:
    return WorkbenchError(
        f"{path} is damaged, or not a study ({cause[:200]}). It was left as it is. "
        "wb.load() opens the latest one that was saved automatically."
    )


@functools.cache
def _converter() -> Any:
    import cattrs
    from cattrs.gen import make_dict_structure_fn, override

    converter = cattrs.Converter(detailed_validation=False)

    def public_fields(cls: Any) -> Any:
        # A profile's counters are saved as a summary, which stays in `Study.to_dict()`.
        names = [f.name for f in dataclasses.fields(cls) if f.name[0] == "_" or f.name == "samples"]
        return make_dict_structure_fn(cls, converter, **dict.fromkeys(names, override(omit=True)))  # type: ignore[arg-type]

    converter.register_structure_hook_factory(dataclasses.is_dataclass, public_fields)
    # JSON has no NaN, so a loss that became one is saved as null.
    converter.register_structure_hook(float, lambda v, _: math.nan if v is None else float(v))
    return converter


def document_of(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, **parts}
