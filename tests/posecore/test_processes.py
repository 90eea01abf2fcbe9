import os
import time
from functools import partial
from pathlib import Path

import pytest

from posecore.compute.workers import Workers
from posecore.errors import PosewrightError, require


def test_results_come_in_order_even_when_calls_end_out_of_it():
    calls = [partial(time.sleep, 0.3), *(partial(pow, n, 2) for n in range(20)), partial(print, "noise")]
    with Workers(2) as workers:
        assert list(workers.map(calls, short=True)) == [None, *(n * n for n in range(20)), None]
        assert len(set(workers.each([os.getpid, os.getpid]))) == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (partial(require, False, "Mend this."), PosewrightError, r"^Mend this\.$"),
        (partial(os._exit, 3), PosewrightError, "Worker process 1 ended with status 3"),
        (partial(Path("/dev/full").write_text, "x"), PosewrightError, "disk is full"),
        (partial(divmod, 1, 0), RuntimeError, "ZeroDivisionError"),
    ],
)
def test_a_failure_stops_the_others_at_once(call, error, message):
    if "disk" in message and not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    with pytest.raises(error, match=message), Workers(2) as workers:
        workers.each([partial(time.sleep, 600), call])
