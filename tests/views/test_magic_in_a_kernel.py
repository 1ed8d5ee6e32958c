import os

import pytest
from jupyter_client.manager import start_new_kernel

CELLS = [
    "import keras, numpy as np",
    "x, y = np.ones((256, 4), 'float32'), np.ones(256, 'float32')",
    "print('looked at', x.mean()); open('plot.txt', 'w').close()",
    "model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])",
    "model.compile('sgd', 'mse')",
    "%load_ext workbench",
]
TRAINING = "model.fit(x, y, epochs=50, callbacks=[keras.callbacks.CSVLogger('log.csv')])"


@pytest.mark.long
def test_a_cell_is_measured_and_comes_back_edited(tmp_path):
    manager, client = start_new_kernel(cwd=tmp_path)

    def run(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=200)
        assert reply["content"]["status"] == "ok", reply["content"]
        return [message["content"] for message in messages]

    def value(code):
        return "".join(output.get("text", "") for output in run(f"print({code})")).strip()

    try:
        for cell in CELLS:
            run(cell)
        shown = [
            output["data"]
            for output in run(f"%%workbench -o bench\n{TRAINING}")
            if "data" in output
        ]
        assert any("application/vnd.jupyter.widget-view+json" in data for data in shown)
        assert value("_ is bench, int(model.optimizer.iterations)") == "True 0"
        assert value("bench.run().error") == "None"
        assert value("bench.toggle(steps_per_execution=4).error") == "None"
        patch = value("bench.patch()")
        edited = "# In [5] becomes:\nmodel.compile('sgd', 'mse', steps_per_execution=4)"
        assert patch == f"{edited}\n\n# In [7] becomes:\n{TRAINING}"
        run("exec(bench.edited_cells().as_one_cell.replace('log.csv', '/dev/null'))")
        assert value("model.steps_per_execution, int(model.optimizer.iterations)") == "4 400"
        assert "looked at" not in value("bench.script()")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert os.listdir(tmp_path) == ["plot.txt"]
