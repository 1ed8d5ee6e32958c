def test_plots_and_prompts_never_wait(project):
    project.write({"cv2.py": "def imshow(*a): raise SystemExit(1)\nwaitKey = imshow"})
    project.run("""
        import getpass, os, sys
        import cv2, matplotlib
        matplotlib.use("TkAgg")
        import matplotlib.pyplot as plt
        from PIL import Image
        plt.plot([1, 2])
        plt.savefig("notes.txt", format="png")
        assert Image.open("notes.txt").format == "PNG"
        plt.show(), plt.pause(1000), Image.new("L", (1, 1)).show()
        cv2.imshow("a", None), cv2.waitKey(0)
        breakpoint()
        assert input("Go on?") == getpass.getpass() == sys.stdin.read() == ""
    """)


def test_a_script_that_insists_on_an_answer_is_stopped(redirected):
    output = redirected.run("while input() != 'yes':\n    pass", fails=True)
    assert "train.py:1 keeps asking for input" in output


def test_trackers_are_switched_off(redirected):
    names = ["wandb", "mlflow", "comet_ml", "neptune", "clearml", "dvclive"]
    redirected.write({f"site-packages/{name}/__init__.py": "raise SystemExit" for name in names})
    redirected.write({"aim.py": "mine = True"})
    script = """
        import sys
        sys.path.append("site-packages")
        import aim, comet_ml, mlflow.tensorflow, neptune, wandb
        from clearml import Task
        from dvclive import Live
        run = wandb.init(mode="online", config={"rate": 0.1})
        wandb.config.epochs = 3
        assert dict(run.config) == {"rate": 0.1, "epochs": 3} and wandb.config.rate == 0.1
        mlflow.tensorflow.autolog()
        with mlflow.start_run(), Live() as live:
            live.log_metric("loss", 1), comet_ml.Experiment().log_metric("loss", 1)
        neptune.init_run()["loss"].append(1)
        assert Task.init().connect({"a": 1}) == {"a": 1} and aim.mine
        print("reached", flush=True)
        mlflow.tensorflow.load_model("runs:/1")
    """
    output = redirected.run(script, fails=True)
    assert "reached" in output and "train.py:15 calls load_model()" in output
