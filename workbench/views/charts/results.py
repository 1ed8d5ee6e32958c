"""The chart of each kind of result."""

from matplotlib.figure import Figure

from workbench.common.drawing import Result
from workbench.data.check import DataCheck
from workbench.diagnostics.doctor import Checkup
from workbench.diagnostics.report import Profile
from workbench.errors import WorkbenchError
from workbench.measure.results import Comparison, Run
from workbench.studies.gate import Gate
from workbench.studies.inference.result import Inference
from workbench.studies.learning_rate import FEWEST_LOSSES, LearningRateComparison, RangeTest
from workbench.studies.race import Race
from workbench.studies.scaling.result import Scaling
from workbench.studies.sweep import Sweep
from workbench.studies.tuning.result import Tuning
from workbench.studies.verification import Verification
from workbench.studies.versions.result import VersionComparison
from workbench.views.charts import checks, inference, learning, race, runs, scaling, sweep, tuning
from workbench.views.charts.breakdown import breakdown_figure
from workbench.views.charts.diagnosis import diagnosis_figure
from workbench.views.charts.timeline import timeline_figure
from workbench.views.charts.utilisation import utilisation_figure
from workbench.views.charts.versions import versions_figure


def plot(result: Result) -> Figure:
    if (figure := figure_of(result)) is None:
        raise WorkbenchError(f"There is no chart. {result}")
    return figure


def figure_of(result: Result) -> Figure | None:
    """Return the result's chart, or None where nothing was measured."""
    match result:
        case Run() if result.examples_per_second is not None:
            return runs.run_figure(result)
        case LearningRateComparison() if result.pairs:
            return learning.adoption_figure(result)
        case VersionComparison():
            return versions_figure(result) if result.pairs and result.speedup else None
        case Comparison() if result.pairs:
            return runs.comparison_figure(result)
        case Gate():
            return figure_of(result.comparison)
        case RangeTest() if len(result.losses) >= FEWEST_LOSSES:
            return learning.range_figure(result)
        case Sweep() if result.measured:
            return sweep.sweep_figure(result)
        case Race() if result.before.curves:
            return race.race_figure(result)
        case Tuning() if any(trial.speedup for trial in result.trials):
            return tuning.tuning_figure(result)
        case Verification() if result.run_speedup:
            return breakdown_figure(result.after, result.before)
        case Scaling() if result.measured:
            return scaling.scaling_figure(result)
        case Inference() if result.measured:
            return inference.inference_figure(result)
        case Profile():
            return diagnosis_figure(result) or utilisation_figure(result) or timeline_figure(result)
        case DataCheck():
            return checks.data_figure(result)
        case Checkup():
            return checks.checkup_figure(result)
    return None
