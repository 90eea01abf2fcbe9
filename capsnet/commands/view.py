"""The `view` command: a data set or a run, in the browser."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from viser import ClientHandle

from capsnet.config import ViewConfig
from capsnet.viewer.data_page import DataPage
from capsnet.viewer.jobs import Jobs
from capsnet.viewer.page import set_up_scene
from capsnet.viewer.samples import Samples
from capsnet.viewer.server import HOST, listening, serving
from posecore.data.idx import holds_idx_files
from posecore.data.manifest import MANIFEST, ObjectManifest, SweepSettings, read_manifest
from posecore.data.store import Store
from posecore.errors import explained_os_errors, require
from posecore.io.console import say
from posecore.io.files import Json
from posecore.runs import DESCRIPTION, Run

WHAT_IT_SHOWS = "`view` shows a folder that `render` or `train-capsnet` wrote."


@dataclass(frozen=True)
class Pages:
    fill_tab: Callable[[ClientHandle, Jobs], object]
    sweep: SweepSettings
    camera_distance: float


def _data_set_pages(folder: Path) -> Pages:
    kind = read_manifest(folder).KIND
    require(kind == ObjectManifest.KIND, f"{folder} is a data set of {kind}. {WHAT_IT_SHOWS}")
    samples = Samples(Store(folder))
    return Pages(partial(DataPage, samples), samples.manifest.settings.sweep, DataPage.CAMERA_DISTANCE)


def _run_pages(path: Path) -> Pages:
    # These load torch, which a data set does not need.
    from capsnet.run_settings import RUN_KIND
    from capsnet.trained import TrainedCapsNet, find_run
    from capsnet.viewer.probe import Probe
    from capsnet.viewer.run_page import RunPage

    folder = find_run(path)
    require((folder / DESCRIPTION).exists(), f"{path} is neither a data set nor a run. {WHAT_IT_SHOWS}")
    run = Run(folder)
    require(run.kind == RUN_KIND, f"{path} is a {run.kind} run. {WHAT_IT_SHOWS}")
    # One image at a time is quick on the CPU, and leaves the GPU to whatever trains on it.
    trained = TrainedCapsNet(folder, "cpu")
    require(
        trained.settings.architecture.poses,
        f"{path} is a classifier, which has no model to turn. `reconstruct` draws what its capsules hold.",
    )
    return Pages(partial(RunPage, Probe(trained)), trained.manifest.settings.sweep, RunPage.CAMERA_DISTANCE)


def pages_of(path: Path) -> Pages:
    require(not holds_idx_files(path), f"{path} holds IDX files, which have no model and no poses. {WHAT_IT_SHOWS}")
    return _data_set_pages(path) if (path / MANIFEST).exists() else _run_pages(path)


def _open_browser(address: str) -> None:
    # Without a display, Python would start a text browser in this terminal.
    if sys.platform in ("win32", "darwin") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        # Some browsers' commands return only when the browser is closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


@explained_os_errors()
def view(config: ViewConfig) -> Json:
    """Serves the page until Ctrl-C."""
    with listening(config.port) as listener:
        address = f"http://{HOST}:{listener.getsockname()[1]}/"
        pages = pages_of(config.path)
        jobs = Jobs()
        with serving(listener) as server, suppress(KeyboardInterrupt):
            set_up_scene(server, pages.sweep, pages.camera_distance)
            server.on_client_connect(lambda client: jobs.add(partial(pages.fill_tab, client, jobs)))
            say(f"The page is at {address} until you press Ctrl-C.")
            _open_browser(address)
            jobs.run_forever()
    return {"address": address}
