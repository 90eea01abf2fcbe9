"""Which files a folder stands for."""

from posecore.io.input_files import files_under


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def names_under(folder):
    return [path.relative_to(folder).as_posix() for path in files_under(folder)]


def test_files_come_in_the_order_that_class_numbers_depend_on(tmp_path):
    touch(tmp_path, "b.obj", "a/z.obj", "a.obj", "a-b/c.obj", "B.obj2", "10.obj", "2.obj", "a/b/c.obj")
    assert files_under(tmp_path) == [path for path in sorted(tmp_path.rglob("*")) if path.is_file()]


def test_linked_folders_are_followed_once_and_hidden_names_are_skipped(tmp_path):
    touch(tmp_path, "in/real/a.obj", "in/.cache/b.obj", "in/._c.obj", "elsewhere/d.obj", "neighbour.obj")
    folder = tmp_path / "in"
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "alias").symlink_to(folder / "real")
    (folder / "real/loop").symlink_to(folder)
    (folder / "up").symlink_to(tmp_path)
    (folder / "broken.obj").symlink_to(tmp_path / "gone.obj")
    assert names_under(folder) == ["broken.obj", "linked/d.obj", "real/a.obj"]
