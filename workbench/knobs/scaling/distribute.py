from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob, Phase, Purpose
from workbench.knobs.pipelines import BATCH_SIZE, TRAIN_EXAMPLES, TRAIN_FILES
from workbench.knobs.scaling import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.code import Code
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import shared_snippet
from workbench.outline.stages import AUTOTUNE, Stage

STRATEGIES = ("mirrored", "multi_worker", "parameter_server")
CLUSTER = tuple(
    map(shared_snippet, ("peers", "loopback", "local_cluster", "rendezvous", "cluster"))
)
CPU_DEVICES = """\
parts = [tf.config.LogicalDeviceConfiguration()] * {replicas}
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
DEVICES = [device.name for device in tf.config.list_logical_devices("CPU")]"""
GPU_DEVICES = (
    'DEVICES = [device.name for device in tf.config.list_logical_devices("GPU")[:{replicas}]]'
)
ENGINES = {
    "ring": 'ring = tf.distribute.experimental.CommunicationOptions(implementation="RING")\n'
    "engine = cross_device_ops.CollectiveAllReduce(DEVICES, len(DEVICES), ring)",
    "nccl": "engine = tf.distribute.NcclAllReduce()",
    "hierarchical": "engine = tf.distribute.HierarchicalCopyAllReduce()",
}
PARAMETER_SERVER = """\
CLUSTER = Cluster(["chief", "ps"] + ["worker"] * {replicas})
if CLUSTER.job != "chief":
    CLUSTER.serve()
resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
STRATEGY = tf.distribute.ParameterServerStrategy(resolver)
COORDINATOR = tf.distribute.coordinator.ClusterCoordinator(STRATEGY)
CLUSTER.joined()"""
WHOLE_PIPELINE = (
    "# Each worker runs the whole pipeline from the same seed, and keeps its part of each batch."
)
WAITED = """\
with STRATEGY.scope():  # each replica's own count of the seconds that it waited for the others
    WAITED = tf.Variable(0, dtype=tf.float64, synchronization=tf.VariableSynchronization.ON_READ)"""


def apply(outline: Outline, value: str) -> Outline:
    outline = outline.with_strategy(kind=value).repeated()
    outline = outline.with_each("batch", _whole_batches)
    ways = {"mirrored": _mirrored, "multi_worker": _on_workers, "parameter_server": _on_servers}
    return ways[value](outline).with_note(_batch_note(outline))


def _whole_batches(stage: Stage) -> Stage:
    return stage if stage.role == "evict files" else stage.with_arguments(drop_remainder=True)


def _mirrored(outline: Outline) -> Outline:
    strategy, imports = outline.strategy, tuple[str, ...]()
    devices = GPU_DEVICES if outline.job.hardware.gpu else CPU_DEVICES
    lines, arguments = [devices.format(replicas=strategy.replicas)], "DEVICES"
    if strategy.all_reduce != "auto":
        lines.append(ENGINES[strategy.all_reduce])
        arguments += ", engine"
    if strategy.all_reduce == "ring":
        imports = ("from tensorflow.python.distribute import cross_device_ops",)
    lines.append(f"STRATEGY = tf.distribute.MirroredStrategy({arguments})")
    if not outline.stage("batch"):
        outline = outline.with_stages(_rebatch(BATCH_SIZE))
    return _summing(outline.with_statement(Statement("servers", "\n".join(lines), imports=imports)))


def _on_workers(outline: Outline) -> Outline:
    strategy, arguments = outline.strategy, ""
    lines = [f'CLUSTER = Cluster(["worker"] * {strategy.replicas})']
    if strategy.all_reduce != "auto":
        options = f'CommunicationOptions(implementation="{strategy.all_reduce.upper()}")'
        lines.append(f"engine = tf.distribute.experimental.{options}")
        arguments = "communication_options=engine"
    lines += [
        f"STRATEGY = tf.distribute.MultiWorkerMirroredStrategy({arguments})",
        "CLUSTER.joined()",
    ]
    outline = _summing(outline.with_statement(Statement("servers", "\n".join(lines), CLUSTER)))
    step = Statement(
        "distributed", "step_on_workers({model}, STRATEGY)", (shared_snippet("step_on_workers"),)
    )
    return _own_share(outline).with_statement(step)


def _on_servers(outline: Outline) -> Outline:
    start = PARAMETER_SERVER.format(replicas=outline.strategy.replicas)
    line = 'step_on_servers({model}, COORDINATOR, len(CLUSTER.spec["worker"]))'
    step = Statement("distributed", line, (shared_snippet("step_on_servers"),))
    return outline.with_statement(Statement("servers", start, CLUSTER)).with_statement(step)


def _summing(outline: Outline) -> Outline:
    strategy = outline.strategy
    dtype = f'"{strategy.gradient_type}"' if strategy.gradient_type else None
    line = f"sum_gradients({{optimizer}}, WAITED, pack_bytes={strategy.pack_bytes}, dtype={dtype})"
    summing = Statement("distributed", line, (shared_snippet("sum_gradients"),))
    return outline.with_statement(Statement("servers", WAITED)).with_statement(summing)


def _own_share(outline: Outline) -> Outline:
    """Give each worker its own part of the data."""
    size = Code("WORKER_BATCH")
    shard = Stage("shard", {"num_shards": Code("CLUSTER.workers"), "index": Code("CLUSTER.rank")})
    if not outline.stage("batch"):
        return outline.with_stages(
            replace(_rebatch(size), before=WHOLE_PIPELINE), replace(shard, role="own batches")
        )
    outline = outline.with_each(
        "batch", lambda s: s.with_arguments(batch_size=size) if s.role == "batch" else s
    )
    if outline.stage("read shards"):
        shard = replace(shard, role="own records", comment="by record: shards may be few or uneven")
        cores = outline.job.hardware.cores
        return outline.with_each("interleave", lambda s: _in_agreed_order(s, cores)).with_stages(
            shard
        )
    own = Statement("data", "OWN_FILES = TRAIN_FILES[CLUSTER.rank :: CLUSTER.workers]", early=True)
    return replace(outline, train=tuple(map(_on_own_files, outline.train))).with_statement(own)


def _rebatch(size: Code) -> Stage:
    return Stage("rebatch", {"batch_size": size, "drop_remainder": True}, role="own batches")


def _in_agreed_order(interleave: Stage, cores: int) -> Stage:
    """Fix the order, on which workers must agree whatever their cores."""
    cycle = interleave.arguments["cycle_length"]
    return interleave.with_arguments(
        cycle_length=cores if cycle == AUTOTUNE else cycle, deterministic=True
    )


def _on_own_files(stage: Stage) -> Stage:
    own = {TRAIN_FILES: Code("OWN_FILES"), TRAIN_EXAMPLES: Code("len(OWN_FILES)")}
    arguments, settings = (
        {name: own.get(value, value) for name, value in each.items()}
        for each in (stage.arguments, stage.settings)
    )
    return replace(stage, arguments=arguments, settings=settings)


def _batch_note(outline: Outline) -> str:
    size, replicas, optimizer = outline.batch_size, outline.strategy.replicas, outline.optimizer
    assert size
    parts = f"The global batch is {size}: {size // replicas} on each of {replicas} replicas."
    if not outline.strategy.sums_gradients:
        parts = f"Each of {replicas} workers updates the weights with batches of {size}."
    if optimizer.rate is None:
        return f"{parts} Your learning-rate schedule is not scaled."
    return (
        f"{parts} The learning rate is {optimizer.target or optimizer.rate:g}, "
        f"with lr_scaling={optimizer.scaling!r}."
    )


KNOB = Knob(
    "distribute",
    GROUP,
    OneOf((False, *STRATEGIES)),
    False,
    Card(
        does="Trains on several replicas. 'mirrored' (in one process) and 'multi_worker' (a "
        "process each) share out each batch and sum their gradients. Under "
        "'parameter_server' each worker takes whole batches, and updates the weights alone.",
        helps="Compute limits the job, and each replica has a device of its own. Published: "
        "90-95% scaling efficiency.",
        backfires="Replicas that share cores only add overhead. Batch norm sees a replica's "
        "part of the batch, and a parameter server's gradients are stale.",
        hardware="Several GPUs or hosts. Without a GPU, replicas share the CPU.",
        changes_learning=True,
    ),
    check=needs.generated_script,
    caution=(
        lambda job: (
            None
            if job.hardware.gpu
            else "The replicas share this CPU, so this shows their overhead, not a speed-up."
        )
    ),
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, _: (
                k["distribute"]
                and (k["xla"] is True or not k["tf_function"] or k["steps_per_execution"] > 1)
            ),
            "distribute needs tf_function=True, xla=False and steps_per_execution=1.",
        ),
        Conflict(
            lambda k, _: (
                k["distribute"] == "parameter_server"
                and (k["all_reduce"] != "auto" or k["gradient_pack_mb"] or k["half_gradients"])
            ),
            "A parameter server sums no gradients, so it needs all_reduce='auto', "
            "gradient_pack_mb=0 "
            "and half_gradients=False.",
        ),
        Conflict(
            lambda k, job: (
                k["distribute"] == "parameter_server"
                and k["data_format"] == "channels_first"
                and not job.hardware.gpu
            ),
            "On a CPU, Keras runs 'channels_first' through XLA, which cannot read a parameter "
            "server's "
            "weights. It needs data_format='channels_last'.",
        ),
        Conflict(
            lambda k, job: (
                k["distribute"] == "multi_worker"
                and job.kind == "dataset"
                and (k["data_service"] or not k["deterministic"])
            ),
            "Workers divide your own pipeline by its order, so with it 'multi_worker' needs "
            "deterministic=True and data_service=False.",
        ),
    ),
    held={Purpose.INFERENCE: False, Purpose.RANGE_TEST: False},
    phase=Phase.SPREAD,
    position=1,
)
