"""`python -m benchmarks` prints the headline table. Name other tables, or single parts of one."""

import argparse

from benchmarks import (
    checking,
    checklist,
    diagnoses,
    guarded_reads,
    inference,
    latency,
    races,
    scaling,
    sizes,
    small_server,
    tuner,
    tuning,
    users_scripts,
    verdicts,
    versions,
    whole_programs,
)
from benchmarks.common import RESULTS, log, table

TARGETS = ("Measure", "Target", "Measured", "Met")
TABLES = {
    "headline": (
        ("Measure", "Target", "Workbench", "Rerunning", "Met"),
        (
            latency.warm_toggles,
            latency.retrace,
            latency.panel,
            verdicts.planted_wait,
            verdicts.reported_rate,
            verdicts.planted_slowdown,
            verdicts.identical_jobs,
            verdicts.same_within_30_seconds,
            latency.long_session,
        ),
    ),
    "checklist": (
        checklist.COLUMNS,
        (checklist.core_knobs, checklist.data_knobs, checklist.training_knobs),
    ),
    "learning": (races.COLUMNS, (races.races,)),
    "tuning": (TARGETS, (tuning.tuned_small_resnet, tuning.tuned_mobilenet)),
    "scripts": (users_scripts.ACCOUNT_COLUMNS, (users_scripts.accounts,)),
    "script_verdicts": (TARGETS, (users_scripts.identical_scripts,)),
    "script_tuning": (users_scripts.TUNING_COLUMNS, (users_scripts.tuned_scripts,)),
    "tuned_programs": (tuner.COLUMNS, (tuner.programs,)),
    "tuner": (
        TARGETS,
        (
            tuner.changes_a_minute,
            tuner.slow_set_up,
            tuner.later_toggles,
            tuner.share_of_fixes,
            tuner.public_gain,
            tuner.against_the_expert,
        ),
    ),
    "script_retuning": (TARGETS, (users_scripts.retuned_scripts,)),
    "program_times": (whole_programs.TIME_COLUMNS, (whole_programs.program_times,)),
    "program_gains": (whole_programs.GAIN_COLUMNS, (whole_programs.program_gains,)),
    "claims": (TARGETS, (whole_programs.time_claims, whole_programs.gain_claims)),
    "by_hand": (versions.COLUMNS, (versions.versions_by_hand,)),
    "versions": (TARGETS, (versions.version_against_itself, versions.sooner_than_running)),
    "checking": (TARGETS, (checking.check_time,)),
    "diagnoses": (diagnoses.COLUMNS, (diagnoses.planted_bottlenecks,)),
    "scaling": (TARGETS, (scaling.weak_scaling, scaling.traffic)),
    "inference": (TARGETS, (inference.smaller_and_faster,)),
    "memory": (TARGETS, (small_server.panel_on_one_core, small_server.tutorials_on_one_core)),
    "sizes": (TARGETS, (sizes.large_inputs,)),
    "costs": (TARGETS, (sizes.large_folder, diagnoses.sampler_cost, checklist.slow_steps)),
    "guard": (TARGETS, (guarded_reads.guarded_input, guarded_reads.guarded_start)),
}


def main() -> int:
    known = [*TABLES, *(part.__name__ for _, parts in TABLES.values() for part in parts)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or ["headline"]
    if unknown := set(names) - set(known):
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    missed = False
    for title, (columns, parts) in TABLES.items():
        rows = []
        for part in parts:
            for *cells, last in part() if title in names or part.__name__ in names else ():
                rows.append((*cells, ("yes" if last else "NO") if "Met" in columns else last))
                log("==>", rows[-1])
        if rows:
            missed |= any(row[-1] == "NO" for row in rows)
            RESULTS.mkdir(exist_ok=True)
            (RESULTS / f"{title}.md").write_text(table(columns, rows) + "\n")
            print(table(columns, rows), end="\n\n", flush=True)
    return int(missed)


raise SystemExit(main())
