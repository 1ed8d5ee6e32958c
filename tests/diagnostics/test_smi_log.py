import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.diagnostics.report import open_recording
from workbench.errors import WorkbenchError

HEADER = "timestamp, index, temperature.gpu, utilization.gpu [%], memory.used [MiB]"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(text, encoding="utf-8"):
        file = tmp_path_factory.getbasetemp() / "log.csv"
        file.write_text(text, encoding=encoding)
        return open_recording(file)

    return read


def log(readings, header=True, units=True, index=True):
    lines = [HEADER if index else HEADER.replace(" index,", "")] if header else []
    for second, percents in enumerate(readings):
        for gpu, percent in enumerate(percents):
            cells = [f"2026/01/02 03:04:{second:02}.00{gpu}", *[str(gpu)] * index, "45"]
            cells.append("[N/A]" if percent is None else f"{percent}{' %' * units}")
            lines.append(", ".join([*cells, f"{900 + second}{' MiB' * units}"]))
    return "\n".join(lines)


def test_a_real_log(outside_data):
    profile = open_recording(outside_data / "traces" / "nvidia-smi-no-header.csv")
    assert profile.to_dict()["gpu_utilization"] == 0.16
    assert profile.idle_share == pytest.approx(1 - 112 / 1923)
    assert profile.samples.gpus[0].samples[0].power == 11.64


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.none() | st.integers(0, 100)] * 2), max_size=8),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_every_form_gives_each_gpu_its_readings(read, readings, header, units, index):
    readings = [(0, 100), (37, 0), *readings]
    gpus = read(log(readings, header, units, index)).samples.gpus
    assert [[sample.utilization for sample in gpu.samples] for gpu in gpus] == [
        [None if percent is None else percent / 100 for percent in column]
        for column in zip(*readings, strict=True)
    ]


def test_an_appended_and_interrupted_powershell_log(read):
    text = f"{log([[0], [10]])}\n{log([[30], [None]])}\n2026/01/02 03:0"
    profile = read(text, "utf-16")
    assert (profile.gpu_utilization, profile.idle_share) == pytest.approx((0.2, 1 / 3))
    assert "left out" in str(profile)


def test_no_readings_are_not_zero(read):
    assert read(log([[None], [None]])).gpu_utilization is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("name,age\nAda,36\n", "neither"),
        ("timestamp, utilization.memory [%]\n2026/01/02 03:04:05.000, 9 %", "neither"),
        (HEADER, "neither"),
        (log([[250]]), "over 100%"),
        (f"{log([[5]])}\n{log([[5]], index=False)}", "different columns"),
    ],
)
def test_other_files_are_refused(read, text, cause):
    with pytest.raises(WorkbenchError, match=cause):
        read(text)


CELLS = ["0", "7 %", "3 W", "[N/A]", "", '"', "\0", "utilization.gpu", "2026/13/01 00:00:00"]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=3), max_size=5))
def test_nonsense_is_read_or_refused(read, rows):
    with contextlib.suppress(WorkbenchError):
        assert 0 <= (read("\n".join(map(",".join, rows))).gpu_utilization or 0) <= 1


def test_a_title_and_a_line_of_units_are_not_readings(read):
    head, *lines = log([[40], [60]]).split("\n")
    profile = read("\n".join(["Night run,,,,", head, ",,C,%,MiB", *lines]))
    assert [gpu.utilizations for gpu in profile.samples.gpus] == [[0.4, 0.6]]


def test_each_gpu_is_reported_and_an_unused_one_does_not_halve_the_figure(read):
    profile = read(log([(90 + second % 3, int(second == 7)) for second in range(30)]))
    assert profile.gpu_utilization == pytest.approx(profile.nvml_utilization) == 0.91
    first, second = profile.figures()
    assert first.startswith("GPU 0: median utilisation 91%") and second.startswith("GPU 1: unused")


@pytest.mark.parametrize("name", ["gpu_util", "GPU Utilization (%)", "gpuLoad", "util", "GPU %"])
def test_a_logs_own_header_decides(read, name):
    lines = [f"{second},97,{12 + second % 5}" for second in range(30)]
    assert read("\n".join([f"time,mem_percent,{name}", *lines])).gpu_utilization == 0.14


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,a,b\n0,97,12\n1,97,0\n", "columns are 't', 'a', 'b'"),
        ("time,cpu_util,mem_util\n2026/01/02 03:04:05, 9 %, 3 %", "'cpu_util', 'mem_util'"),
        ("gpu0_util,gpu1_util\n5,90\n", "'gpu0_util', 'gpu1_util'"),
        ("time,gpu_load\n0,0.93\n1,0.87\n", "a share or a percentage"),
        ("2026/01/02 03:04:05, 61, 45\n2026/01/02 03:04:06, 62, 47\n", "columns 2 and 3"),
        ("".join(f"{second},97\n" for second in range(9)), "neither"),
        ("# gpu pid type sm mem\n# Idx # C/G % %\n0 77 C 5 1\n", "pmon"),
        ('utilization.gpu\n5\n"6\n7\n', "quote"),
        pytest.param("," * 2_100_000, "a line of over", id="one long line"),
    ],
)
def test_what_is_unclear_is_refused(read, text, cause):
    with pytest.raises(WorkbenchError, match=cause):
        read(text)


@pytest.mark.parametrize("separator", ["   ", ", "])
def test_dmon(read, separator):
    header = ["#Time gpu pwr gtemp mtemp sm mem", "#HH:MM:SS Idx W C C % %"]
    lines = []
    for clock, percent in (("23:59:59", 60), ("00:00:00", 62), ("00:00:01", "-")):
        lines += [*header, f"{clock} 0 75 55 - {percent} 11", f"{clock} 1 20 30 - 0 0"]
    profile = read("\n".join(line.replace(" ", separator) for line in lines))
    busy, idle = profile.samples.gpus
    assert (profile.gpu_utilization, profile.notes, idle.is_unused) == (0.61, (), True)
    assert [(s.seconds, s.power, s.temperature) for s in busy.samples] == [
        (second, 75, 55) for second in range(3)
    ]


TABLE = """\
Tue Mar  4 10:15:{second:02} 2025
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  GeForce RTX 3090    Off  | 00000000:01:00.0  On |                  N/A |
| 30%   61C    P2   250W / 350W |   9000MiB / 24268MiB |     {percent}%      Default |
|                               |                      |                  N/A |
+-------------------------------+----------------------+----------------------+
|   1  A100-SXM4-40GB       On  | 00000000:02:00.0 Off |                   On |
| N/A   33C    P0    N/A /  N/A |                  N/A |     N/A      Default |
+-------------------------------+----------------------+----------------------+
| Processes:                                                                  |
|    0   N/A  N/A      1234      C   python                          8990MiB |
+-----------------------------------------------------------------------------+
"""


def test_the_plain_table(read):
    profile = read("".join(TABLE.format(second=5 * n, percent=70 + n) for n in range(3)))
    first, second = profile.samples.gpus
    assert (first.utilizations, second.utilizations, profile.notes) == ([0.7, 0.71, 0.72], [], ())
    last = first.samples[-1]
    assert (last.seconds, last.power, last.temperature, last.memory) == (10, 250, 61, 9000 * 2**20)


@pytest.mark.parametrize("index", [True, False])
def test_a_long_log_is_thinned_for_charts_but_counted_whole(read, monkeypatch, index):
    monkeypatch.setattr("workbench.diagnostics.smi_log.MOST_SAMPLES", 8)
    monkeypatch.setattr("workbench.common.reading.LONGEST_LINE", 777)  # and so, the size of a block
    text = log([(100 * (second % 2), 50, 0) for second in range(60)], index=index)
    first, second, _ = read(text).samples.gpus
    assert [sample.seconds for sample in first.samples] == list(range(0, 60, 8))
    wanted = {"samples": 60, "mean_utilization": 0.5, "peak_memory": 959 * 2**20}
    assert wanted.items() <= first.summary().items() and second.utilizations == [0.5] * 60


@pytest.mark.parametrize("percents", [(93, 94, 95), (12, 13, 14), (35, 60, 82)])
def test_a_first_bare_column_that_cannot_be_a_temperature_is_taken(read, percents):
    lines = [f"2026/01/02 03:04:0{n}, {percent}, 61" for n, percent in enumerate(percents)]
    assert read("\n".join(lines)).gpu_utilization == percents[1] / 100


def test_an_index_tells_cards_of_one_name_apart(read):
    lines = [f"2026/01/02 03:04:0{n}, A100, {n % 2}, {91 * (n % 2)} %" for n in range(8)]
    gpus = read("\n".join(["timestamp, device, index, utilization.gpu [%]", *lines])).samples.gpus
    assert [set(gpu.utilizations) for gpu in gpus] == [{0}, {0.91}]


def test_memory_in_another_unit_is_not_taken_for_mebibytes(read):
    profile = read("utilization.gpu [%], memory.used [GiB]\n50, 10.5\n60, 10.5")
    assert "not in MiB" in str(profile) and profile.samples.gpus[0].figures["peak_memory"] is None


@pytest.mark.parametrize(
    "text",
    [
        "utilization.gpu [%], utilization.gpu [%]\n0, 91\n0, 92",
        "\n".join(
            f"2026/01/02 03:04:0{n}, {x}" for n, x in enumerate(["95, 40", "80, 0", "97, 44"])
        ),
    ],
)
def test_two_columns_that_could_be_the_utilisation_are_refused(read, text):
    with pytest.raises(WorkbenchError, match=r"not a column|could each be"):
        read(text)
