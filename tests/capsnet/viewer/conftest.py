import shutil

import pytest

from posecore.io.files import asset
from support import render, write_obj
from viewer_support import MARKUP


@pytest.fixture(scope="session")
def two_models(tmp_path_factory):
    """The folder and the second model have names that mean something in HTML and in Markdown."""
    folder = tmp_path_factory.mktemp("viewer")
    models = write_obj(folder / "box.obj"), shutil.copy(asset("bracket.ply"), folder / f"{MARKUP}.ply")
    return render(folder / MARKUP, tuple(map(str, models)), count=70, layers=("depth", "mask"), up="z", shift=2)


@pytest.fixture(scope="session")
def two_model_run(two_models, tmp_path_factory):
    """Its data set is gone."""
    from capsnet import TrainConfig, train
    from training_support import TINY

    home = tmp_path_factory.mktemp("viewer")
    data = shutil.copytree(two_models.folder, home / "data")
    train(TrainConfig(data, home / MARKUP, epochs=1, **TINY))
    shutil.rmtree(data)
    return home / MARKUP
