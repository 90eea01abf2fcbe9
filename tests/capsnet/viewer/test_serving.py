"""The command and its server, without a browser."""

import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus

from capsnet.viewer.jobs import Jobs
from capsnet.viewer.server import HOST, listening, serving
from posecore.io.files import asset
from support import linux_only, refusal, wait_for
from viewer_support import open_socket, viewing


@pytest.fixture(scope="module")
def served():
    with listening(None) as listener, serving(listener) as server:
        yield server, listener.getsockname()[1]


def get(port, path="/", **headers):
    connection = HTTPConnection(HOST, port, timeout=30)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def test_only_the_page_itself_may_connect(served):
    _, port = served
    with open_socket(port, f"http://{HOST}:{port}") as own:
        assert own.recv(30)
    for origin in ("http://other.invalid", f"http://{HOST}:{port + 1}", f"http://{HOST}:{port}.invalid", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            open_socket(port, origin)


def test_the_page_is_served_only_under_this_machines_names_and_without_a_query(served):
    _, port = served
    assert "frame-ancestors 'none'" in get(port).headers["Content-Security-Policy"]
    assert get(port, Host="localhost:9000", Origin="http://localhost:9000").status == 200
    assert get(port, Host="localhost.invalid", Origin="http://localhost.invalid").status == 403
    assert get(port, "/?playbackPath=data:,").status == 403


def test_no_tunnel_is_opened_on_request(served, monkeypatch):
    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *_: pytest.fail("A tunnel was opened."))
    assert served[0].request_share_url() is None


def sockets_of(process):
    """The table and the local address of each internet socket that the process has."""
    links = {str(path.readlink()) for path in Path(f"/proc/{process.pid}/fd").iterdir()}
    tables = [path for name in ("tcp", "tcp6", "udp", "udp6") if (path := Path("/proc/net", name)).exists()]
    rows = [(path.name, line.split()) for path in tables for line in path.read_text().splitlines()[1:]]
    return [(table, row[1]) for table, row in rows if f"socket:[{row[9]}]" in links]


@linux_only
def test_it_has_one_socket_on_loopback_opens_the_browser_and_ends_at_ctrl_c(two_models, tmp_path):
    with listening(None) as free:
        port = free.getsockname()[1]
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > asked.partial && mv asked.partial asked\n')
    browser.chmod(0o755)
    environment = os.environ | {"DISPLAY": ":99", "BROWSER": str(browser)}
    with viewing(two_models.folder, "--port", port, "--json", env=environment) as (process, address):
        assert address == f"http://127.0.0.1:{port}/"
        wait_for(Path("asked").exists, process)
        assert Path("asked").read_text() == f"{address}\n"
        (loopback,) = struct.unpack("=I", socket.inet_aton("127.0.0.1"))
        assert sockets_of(process) == [("tcp", f"{loopback:08X}:{port:04X}")]
    assert json.loads(process.printed) == {"address": address}


def test_a_data_set_needs_no_torch(two_models):
    script = (
        "import sys, pathlib; from capsnet.commands.view import pages_of\n"
        "pages_of(pathlib.Path(sys.argv[1])); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, two_models.folder], check=True)


def test_a_port_in_use_is_named(two_models, capsys):
    with listening(None) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in refusal(capsys, "view", two_models.folder, "--port", port)
    assert "65535" in refusal(capsys, "view", two_models.folder, "--port", 70000)


def test_what_cannot_be_shown_gets_a_message(two_models, capsys):
    assert "neither a data set nor a run" in refusal(capsys, "view", "nowhere")
    assert "neither a data set nor a run" in refusal(capsys, "view", asset("bracket.ply"))

    Path("idx").mkdir()
    Path("idx/train-images-idx3-ubyte").touch()
    assert "IDX files" in refusal(capsys, "view", "idx")

    shutil.copytree(two_models.folder, "data", ignore=shutil.ignore_patterns("shard-*"))
    assert "unfinished" in refusal(capsys, "view", "data")


def test_a_drag_builds_up_no_queue():
    jobs, done = Jobs(), []
    refresh = jobs.callback(lambda: done.append("refresh"))
    for event in range(100):
        refresh(event)
    jobs.add(lambda: done.append("other"))
    refresh(100)
    jobs.run_next()
    jobs.run_next()
    assert done == ["refresh", "other"]
