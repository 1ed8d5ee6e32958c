from typing import Any

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob, Phase
from workbench.knobs.scaling import GROUP
from workbench.knobs.values import CountOrAddress
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import shared_snippet
from workbench.outline.stages import AUTOTUNE, Stage

LOCAL = """\
DATA_SERVERS = start_data_service(%s)
DISPATCHER = DATA_SERVERS[0].target"""
REMOTE = """\
DISPATCHER = "%s"
wait_for({"the tf.data dispatcher": DISPATCHER}, seconds=5)
watch({"the tf.data dispatcher": DISPATCHER})"""
SERVED = Stage(
    "apply",
    name="service.distribute(service.ShardingPolicy.DYNAMIC, DISPATCHER)",
    role="service",
    before="service = tf.data.experimental.service",
)


def apply(outline: Outline, value: Any) -> Outline:
    if isinstance(value, str) and value != AUTOTUNE:
        start = Statement("servers", REMOTE % value, (shared_snippet("peers"),))
    else:
        workers = outline.job.cores if value == AUTOTUNE else value
        snippets = (shared_snippet("loopback"), shared_snippet("data_service"))
        start = Statement("servers", LOCAL % workers, snippets)
    return outline.repeated().with_stages(SERVED).with_statement(start)


KNOB = Knob(
    "data_service",
    GROUP,
    CountOrAddress(),
    False,
    Card(
        does=(
            "Runs the pipeline in the tf.data service: on this many in-process workers, or "
            "through the dispatcher at host:port."
        ),
        helps="Input limits the job, and other machines have cores to spare.",
        backfires="Batches arrive in no fixed order, and cross a network. Workers take whole "
        "files, so one shard keeps one busy.",
    ),
    check=needs.generated_script,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, _: (
                k["data_service"]
                and (
                    k["cache"] or k["cold_storage"] or k["progressive"] or k["reader"] != "tf.data"
                )
            ),
            "The service deals out files anew each epoch and runs no Python, so data_service needs "
            "reader='tf.data', and cache, cold_storage and progressive off.",
        ),
        Conflict(
            lambda k, job: k["data_service"] not in (False, 1) and job.train.zips_sources,
            "Workers of the service would pair up the wrong elements of a pipeline that zips two "
            "sources, as image_dataset_from_directory does. It needs data=, or data_service=1.",
        ),
        Conflict(
            lambda k, job: (
                k["data_service"]
                and k["distribute"] == "multi_worker"
                and (k["tfrecords"] or job.train.reads_records)
            ),
            "Workers divide records by their order, which the service does not keep. With "
            "'multi_worker' it needs loose files.",
        ),
    ),
    phase=Phase.SPREAD,
    position=6,
)
