"""A batch size that is set outside the call: the batches really change, or there is no patch."""

import pytest

import workbench as wb
from tests.script_jobs.test_handing_over import runs_alone

TRAINING = """
model = build()
model.fit(x, y, batch_size=config["batch_size"], verbose=0)
print("steps", int(model.optimizer.iterations))
"""


def test_a_config_file_that_overrides_the_default_is_edited(bench_for, project):
    (file := project / "settings.json").write_bytes(saved := b'{\r\n  "batch_size": 32\r\n}')
    loading = "import json, pathlib\nconfig = {'batch_size': 32}\n"
    loading += "config.update(json.loads(pathlib.Path('settings.json').read_text()))"
    bench = bench_for(loading + TRAINING, batch_size=128)
    patch = bench.patch()  # which runs the edited job, and refuses batches that have not changed
    assert "+++ b/settings.json" in patch and "train.py" not in patch
    assert file.read_bytes() == saved
    bench.apply()
    assert file.read_bytes() == saved.replace(b"32", b"128")
    assert "steps 2" in runs_alone("train.py")


def test_an_edit_that_has_no_effect_is_not_handed_over(bench_for):
    hidden = "config = {'batch_size': 32}\nexec('config.update(batch_size=2**5)')"
    with pytest.raises(wb.WorkbenchError, match="a batch still has 32 examples"):
        bench_for(hidden + TRAINING, batch_size=128).patch()
