"""Where a job may write, and what is left when it is killed."""

import os

import pytest

from hive import HiveError
from hive.jobs.job import CodeJob
from hive.jobs.workspace import Changed, Workspace

KILLED = """
import os, resource, signal, sys
from hive.jobs.workspace import Workspace
workspace = Workspace(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the kernel kills it when half is written
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
getattr(workspace, sys.argv[2])("src/a.py", {"write": b"x", "append": "x"}[sys.argv[2]] * 10000)
"""


@pytest.mark.parametrize(
    "path",
    ["../x.py", "outputs/../../x.py", "src/../x.py", "/x.py", "~/x.py", "tests/x.py", "..\\x.py", "C:\\x.py"],
)
@pytest.mark.parametrize("form", ["Write f. Save it to {}", "Write f.\nACCEPTANCE {}\nassert f()"])
def test_no_path_escapes(tmp_path, path, form):
    with pytest.raises(HiveError, match="only inside"):
        CodeJob(form.format(path), tmp_path / "w", 1, 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", ["src", "src/a", "src/a/x.py", "outputs", "outputs/LOOP.md"])
def test_no_symbolic_link_is_followed(tmp_path, link):
    (outside := tmp_path / "outside").mkdir()
    workspace = Workspace(tmp_path / "w")
    (workspace.root / link).parent.mkdir(parents=True)
    (workspace.root / link).symlink_to(outside / "new" if "." in link else outside)
    with pytest.raises(HiveError, match="symbolic link"):
        CodeJob("Write f. Save it to src/a/x.py", workspace.root, 1, 1)
    with pytest.raises(HiveError, match="symbolic link"):  # as if it had appeared during the job
        workspace.write("src/a/x.py" if "src" in link else "outputs/LOOP.md", b"x")
    assert not list(outside.iterdir())


@pytest.mark.parametrize(("way", "new"), [("write", b"new"), ("append", "new")])
def test_a_hard_link_does_not_lead_outside(tmp_path, way, new):
    (outside := tmp_path / "outside").write_text("mine")
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.py").hardlink_to(outside)
    getattr(Workspace(tmp_path), way)("src/a.py", new)
    assert outside.read_text() == "mine"


@pytest.mark.parametrize("way", ["write", "append"])
def test_a_kill_in_mid_write_leaves_whole_files(tmp_path, python, way):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.py").write_text("mine\n")
    assert python(KILLED, tmp_path, way).wait() < 0
    assert [path.stat().st_size for path in tmp_path.glob("src/.*.part")] == [5000]
    assert {path.read_text() for path in tmp_path.glob("src/a.*")} == {"mine\n"}


def test_an_edit_that_is_saved_while_the_job_writes_stays(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path)
    workspace.write("src/a.py", b"first")
    workspace.write("src/a.py", b"second")
    monkeypatch.setattr("os.fsync", lambda _: (tmp_path / "src/a.py").write_text("mine"))
    with pytest.raises(Changed):
        workspace.write("src/a.py", b"third")
    on_disk = {path.name: path.read_text() for path in (tmp_path / "src").iterdir()}
    assert on_disk == {"a.py": "mine", "a.py.1.new": "third"}


def test_a_file_keeps_its_mode_and_owner_and_gets_a_new_time(tmp_path):
    (tmp_path / "src").mkdir()
    (file := tmp_path / "src/a.py").write_text("mine")
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(file, *owner)
    os.utime(file, (1, 1))
    file.chmod(0o551)
    Workspace(tmp_path).write("src/a.py", b"ours")
    for status in (file.stat(), (tmp_path / "src/a.py.1.bak").stat()):
        assert (status.st_mode & 0o777, status.st_uid, status.st_gid) == (0o551, *owner)
    assert file.stat().st_mtime > 1  # or Python would go on using its old bytecode


def test_two_jobs_do_not_share_a_workspace(tmp_path):
    with (
        Workspace(tmp_path).held(),
        pytest.raises(HiveError, match="another job"),
        Workspace(tmp_path).held(),
    ):
        pass
