"""What the tests of the viewer share."""

import re
import signal
from contextlib import contextmanager

import viser
from websockets.sync.client import connect

from capsnet.viewer.server import HOST
from support import start

MARKUP = "<img src=x onerror=window.injected=1>**a**"


def open_socket(port, origin=None):
    protocols = [f"viser-v{viser.__version__}"]
    return connect(
        f"ws://{HOST}:{port}", origin=origin, subprotocols=protocols, proxy=None, max_size=None, max_queue=None
    )


def _hear_ctrl_c():
    """A shell's background jobs, and their children, ignore it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def viewing(path, *options, **popen):
    """The process of `view` and its address. Afterwards it must end at Ctrl-C, with nothing more to say."""
    with start("view", path, *options, preexec_fn=_hear_ctrl_c, **popen) as process:
        try:
            said = ""
            while not (address := re.search(r"http://\S+", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield process, address[0]
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
            assert process.stderr.read() == ""
            process.printed = process.stdout.read()
        finally:
            process.kill()
