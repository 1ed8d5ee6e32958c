from tests.script_jobs.conftest import bench_for, project  # noqa: F401
