import os
import subprocess
import sys
from functools import partial
from operator import attrgetter

import pytest

from posecore.compute.workers import Workers
from posecore.config import TrainingOptions
from posecore.training.launch import launch
from support import children, is_alive, linux_only, wait_for


@linux_only
def test_processes_meet_in_a_temporary_folder_of_any_name(tmp_path, monkeypatch):
    folder = tmp_path / os.fsdecode("a b%20?#é".encode() + b"\xe9")
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    assert launch(attrgetter("size"), TrainingOptions(processes=2)) == 2


STUCK_WORKER = """
from functools import partial
from posecore.compute.workers import Workers

with Workers(1) as workers:  # A call through PyDLL keeps the interpreter's lock, as PyTorch does while it waits.
    workers.each([partial(exec, "import ctypes; open('stuck', 'w'); ctypes.PyDLL(None).sleep(20)")])
"""


@linux_only
def test_a_worker_that_is_stuck_in_a_library_ends_with_its_parent(tmp_path):
    parent = subprocess.Popen([sys.executable, "-c", STUCK_WORKER])
    wait_for((tmp_path / "stuck").exists, parent)
    (worker,) = children(parent)
    parent.kill()
    parent.wait()
    wait_for(lambda: not is_alive(worker), seconds=5)
    assert not is_alive(worker)


@pytest.mark.skipif(sys.platform == "win32", reason="its null device has no identity")
def test_a_worker_does_not_wait_on_its_standard_input():
    """On Windows, SciPy's import would hang behind that read."""
    with Workers(1) as workers:
        assert os.path.samestat(workers.each([partial(os.fstat, 0)])[0], os.stat(os.devnull))  # noqa: PTH116
