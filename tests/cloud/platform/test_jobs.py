import subprocess
import sys

import sqlalchemy as sa

from sixc_cloud.platform.jobs.rounds import attempt


def test_a_job_outlasts_a_moment_with_no_free_connection(tmp_path, caplog):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/busy", pool_size=1, max_overflow=0, pool_timeout=0.01)
    with engine.connect(), attempt("move roll-outs on"):
        engine.connect()
    engine.dispose()
    assert "cannot move roll-outs on now" in caplog.text


def test_child_processes_do_not_load_the_web_framework():
    workers = "sixc_cloud.features.backtest.worker, sixc_cloud.features.training.worker"
    code = f"import sys, {workers}; print(sorted({{'fastapi', 'starlette'}} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
