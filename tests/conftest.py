import pytest
from hypothesis import settings

from support import render

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Default output folders are relative, and must not land in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def bracket_data(tmp_path_factory):
    return render(tmp_path_factory.mktemp("data") / "bracket", count=1400)


@pytest.fixture(scope="session")
def one_process(bracket_data, tmp_path_factory):
    from capsnet import TrainConfig, train
    from training_support import TINY

    folder = tmp_path_factory.mktemp("runs") / "one"
    train(TrainConfig(bracket_data.folder, folder, epochs=0.2, processes=1, **TINY))
    return folder


@pytest.fixture(scope="session")
def plain_run(bracket_data, tmp_path_factory):
    from capsnet import TrainConfig, train
    from training_support import TINY

    folder = tmp_path_factory.mktemp("runs") / "bracket"
    return folder, train(TrainConfig(bracket_data.folder, folder, epochs=12, **TINY | {"channels": 16}))
