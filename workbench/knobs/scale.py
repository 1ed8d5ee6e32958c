"""The knobs that spread a job over several devices or processes."""

from workbench.knobs.knob import Card, Knob
from workbench.knobs.values import CountOrAddress, Integer, Number, OneOf

SCALING_OUT = "Scaling out"
STRATEGIES = ("mirrored", "multi_worker", "parameter_server")
MOST_REPLICAS = 1024

SCALE = (
    Knob(
        "distribute", SCALING_OUT, OneOf((False, *STRATEGIES)), False,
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
        caution=lambda job: None if job.hardware.gpu else
        "The replicas share this CPU, so this shows their overhead, not a speed-up.",
    ),
    Knob(
        "replicas", SCALING_OUT, Integer(1, MOST_REPLICAS), 2,
        Card(
            does="Sets how many replicas distribute uses. Where there are GPUs, it starts at "
            "their number. batch_size stays the number of examples in one update.",
            helps="With a batch_size and lr_scaling that grow with it.",
            backfires="At a fixed batch_size, each replica's part gets too small to be worth it.",
            changes_learning=True,
        ),
    ),
    Knob(
        "all_reduce", SCALING_OUT, OneOf(("auto", "ring", "nccl", "hierarchical")), "auto",
        Card(
            does="Sums the gradients as TensorFlow chooses, round a ring, with NVIDIA's NCCL, or "
            "by copies within two groups of GPUs. On CPUs, TensorFlow chooses the ring.",
            helps="NCCL uses NVLink and InfiniBand. The copies suit 8 GPUs wired as in a DGX-1.",
            backfires="A ring takes more hops as it grows.",
        ),
    ),
    Knob(
        "gradient_pack_mb", SCALING_OUT, Number(or_zero=True), 0.0,
        Card(
            does="Joins gradients into packs of this size, and sends each as soon as it is full. "
            "0 leaves it to TensorFlow, whose collectives make one pack of all.",
            helps="Early packs then travel during the backward pass.",
            backfires="Each message has a fixed cost, so tiny packs lose.",
        ),
    ),
    Knob(
        "half_gradients", SCALING_OUT, OneOf(), False,
        Card(
            does="Sends and sums the gradients in float16, which halves the traffic.",
            helps="The network limits the job.",
            backfires="Gradients under 6e-8 become 0, unless amp='float16' scales the loss.",
            changes_learning=True,
        ),
    ),
    Knob(
        "data_service", SCALING_OUT, CountOrAddress(), False,
        Card(
            does="Runs the pipeline in the tf.data service: this many workers inside the job's "
            "process, or those of the dispatcher at host:port.",
            helps="Input limits the job, and other machines have cores to spare.",
            backfires="Batches arrive in no fixed order, and cross a network. Workers take whole "
            "files, so one shard keeps one busy.",
        ),
    ),
)  # fmt: skip
