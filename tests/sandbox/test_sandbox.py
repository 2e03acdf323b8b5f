"""The real sandbox. Each guard is tried on something that the test made, with an unconfined control."""

import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import until

import hive
from hive.sandbox import pool

NOBODY = 65534


def confined(code, **options):
    return hive.check(f"import os\n{code}", tests="assert True", **options)


def unconfined(code, seconds=60):
    return subprocess.run(
        [sys.executable, "-c", f"import os\n{code}"], check=False, timeout=seconds
    ).returncode


def said(report):
    [finding] = report.findings
    return finding.message


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.fixture
def fresh():
    pool.close_all()
    yield
    pool.close_all()


@pytest.fixture
def bystander(python):
    return python("import sys; sys.stdin.read()").pid


ATTEMPTS = [
    "open({path!r}).read()",
    "os.listdir({folder!r})",
    "open('../' * 9 + {path!r}).read()",
    "open({path!r}, 'w').close()",
    "open({path!r} + '.new', 'x').close()",
    "os.mkdir({path!r} + '.new')",
    "os.remove({path!r})",
    "os.rename({path!r}, {path!r} + '.new')",
    "os.link({path!r}, {path!r} + '.new')",
    "os.symlink({path!r}, {path!r} + '.new')",
    "os.truncate({path!r}, 0)",
    "os.close(os.open({path!r}, os.O_RDONLY | os.O_TRUNC))",
    "os.chmod({path!r}, 0o600)",
    "os.utime({path!r}, (0, 0))",
    "os.chmod('../' * 9 + {path!r}, 0o600)",
    "import shutil; open('mine', 'w').close(); shutil.copystat('mine', {path!r})",
    "os.listxattr({path!r})",
    "import socket; socket.create_connection(('127.0.0.1', {port})).close()",
    "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))",
    "import socket; socket.socket(socket.AF_UNIX).connect({folder!r} + '/s')",
    "import socket; socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {folder!r} + '/d')",
    "for _ in range(3):\n    if os.fork() == 0: os._exit(0)",
    "import subprocess; subprocess.run(['/bin/true'])",
    "os.execv('/bin/true', ['true'])",
    "os.kill({pid}, 0)",
    "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})",
    "import resource; resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))",
    "open('/proc/{pid}/environ').read()",
    "bytes(3 << 30)",
    "import mmap; mmap.mmap(-1, 3 << 30)",
    "files = [open(os.devnull) for _ in range(100)]",
    "import tempfile\nwith tempfile.TemporaryFile(buffering=0) as f: f.truncate(100 << 20)",
]


@pytest.mark.parametrize("attempt", ATTEMPTS)
def test_what_works_outside_is_refused_inside(attempt, tmp_path, bystander):
    (path := tmp_path / "kept").write_text("kept")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_server(f"{tmp_path}/s", family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(f"{tmp_path}/d")
        port = listener.getsockname()[1]
        code = attempt.format(path=str(path), folder=str(tmp_path), port=port, pid=bystander)
        assert any(error in said(confined(code)) for error in ("PermissionError", "MemoryError", "OSError"))
        assert path.read_text() == "kept" and len(list(tmp_path.iterdir())) == 3
        assert unconfined(f"os.chdir({str(tmp_path)!r})\n{code}") == 0


def test_it_cannot_trace(bystander):
    seize = "import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, {}, 0, 0) == 0"
    assert "AssertionError" in said(confined(seize.format(bystander)))
    own_child = "import subprocess; child = subprocess.Popen(['sleep', '1'])\n"  # which Yama allows too
    assert unconfined(own_child + seize.format("child.pid") + "\nchild.kill()") == 0


def test_it_cannot_raise_its_limits():
    code = "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 40, 1 << 40))"
    assert "ValueError" in said(confined(code)) and unconfined(code) == 0


def test_it_cannot_write_where_it_can_read(tmp_path, monkeypatch, fresh):
    (path := tmp_path / "site-packages" / "kept").parent.mkdir()
    path.touch()
    monkeypatch.syspath_prepend(path.parent)
    assert confined(f"open({str(path)!r}).read()").status == "pass"
    assert "PermissionError" in said(confined(code := f"open({str(path)!r}, 'a')")) and unconfined(code) == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has a second ABI to hand")
def test_a_call_through_another_abi_kills_it():
    getpid = "import ctypes; ctypes.CDLL(None).syscall(0x40000000 + 39)"
    assert "Bad system call" in said(confined(getpid)) and unconfined(getpid) == 0


def test_the_memory_limit_is_the_jobs_own():
    statuses = [confined("bytes(200 << 20)", memory_mb=limit).status for limit in (100, 300)]
    assert statuses == ["fail", "pass"]


def test_neither_parent_nor_worker_has_the_hosts_environment(monkeypatch, fresh):
    monkeypatch.setenv("HIVE_TEST_SECRET", "1")
    code = "os.environ['HIVE_TEST_SECRET']"
    assert "KeyError" in said(confined(code)) and unconfined(code) == 0
    parent = Path(f"/proc/{pool.pool().parent.pid}")
    assert "SECRET" not in (parent / "environ").read_text() and "llama" not in (parent / "maps").read_text()


@pytest.mark.parametrize(
    "code",
    [
        "import csv, datetime, decimal, hashlib, json, logging, random, statistics, time, uuid, zlib",
        "import numpy; assert numpy.linalg.inv(numpy.eye(3)).sum() == 3 > numpy.random.rand()",
        "open('a.txt', 'w').write('1'); os.makedirs('b/c'); os.rename('a.txt', 'b/a'); os.remove('b/a')",
        "import tempfile\nwith tempfile.TemporaryDirectory() as d: open(d + '/x', 'w').close()",
        "import sqlite3; sqlite3.connect('a.db').execute('create table t (x)')",
        "from concurrent.futures import ThreadPoolExecutor as T; assert sum(T(4).map(abs, [-1, 2])) == 3",
        "import shutil; os.mkdir('d'); open('d/a', 'w').write('1'); shutil.copy('d/a', 'b')\n"
        "shutil.copy2('b', 'd/c'); shutil.copytree('d', 'e'); assert open('e/c').read() == '1'",
        "import shutil; os.makedirs('d/e'); shutil.unpack_archive(shutil.make_archive('a', 'tar', 'd'), 'f')",
        "open('a', 'w').write('123'); os.truncate('a', 1); assert open('a').read() == '1'",
        "import shelve\nwith shelve.open('s') as shelf: shelf['a'] = 1",
        "import zoneinfo; zoneinfo.ZoneInfo('Asia/Tokyo')",
        "import getpass, platform; assert getpass.getuser() and platform.platform()",
        "try: exit(3)\nexcept SystemExit as stop: assert stop.code == 3",
        "import asyncio; assert asyncio.run(asyncio.sleep(0.01, 3)) == 3",
        "import collections, dataclasses, enum\n@dataclasses.dataclass\nclass A: x: int\n"
        "enum.Enum('E', 'a'), collections.namedtuple('P', 'x')",
    ],
)
def test_ordinary_code_runs(code):
    assert confined(code, timeout=60).findings == []


def test_the_standard_librarys_tables_are_those_of_plain_python():
    code = "import mimetypes as m, zoneinfo as z\nfound = m.guess_type('a.odt'), len(z.available_timezones())"
    plain = subprocess.check_output([sys.executable, "-c", f"{code}\nprint(found)"], text=True)
    assert hive.check(code, tests=f"assert found == {plain}", timeout=60).status == "pass"


def test_the_file_mode_that_the_code_asks_for_is_never_set():
    code = "open('a', 'w'); os.chmod('a', 0); assert os.stat('a').st_mode & 0o600 == 0o600"
    assert confined(code).findings == []
    assert "FileNotFoundError" in said(confined("os.chmod('a', 0)"))


def test_a_worker_holds_no_descriptor_but_its_own(fresh):
    code = "import os\nheld = [n for n in range(1024) if os.path.exists(n)]"
    reports = hive.check_many([code] * 24, tests="assert held == [0, 1, 2, 3, 4]", workers=8)
    assert {report.status for report in reports} == {"pass"}


def test_nothing_carries_over_and_scratch_folders_are_removed(fresh):
    code = (
        "import math; assert not hasattr(math, 'x') and not os.listdir() and 'x' not in os.listdir('.')\n"
        "math.x = 1; open('x', 'w').close(); os.makedirs('a/' * 50)"
    )
    assert {confined(code).status for _ in range(10)} == {"pass"}
    folder = Path(pool.pool()._folder)
    # Unlike `glob`, `walk` allows a folder to vanish under it.
    until(lambda: not any(dirs + files for top, dirs, files in os.walk(folder) if top != str(folder)))
    assert "PermissionError" in said(confined("os.listdir('..')"))
    pool.close_all()
    assert not folder.exists()


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("while True: pass", "did not finish"),
        ("import time; time.sleep(600)", "did not finish"),
        ("while True: print('x' * 1000)", "did not finish"),
        ("import signal; signal.signal(signal.SIGALRM, signal.SIG_IGN)\nwhile True: pass", "did not finish"),
        ("import signal; os.kill(os.getpid(), signal.SIGSTOP)", "did not finish"),
    ],
)
def test_the_wall_clock_ends_what_would_go_on(code, ending):
    assert ending in said(confined(code, timeout=0.2))
    with pytest.raises(subprocess.TimeoutExpired):
        unconfined(f"import sys; sys.stdout = open(os.devnull, 'w')\n{code}", seconds=0.5)


@pytest.mark.parametrize(
    ("code", "excess"),
    [
        ("for n in range(1500): open(str(n), 'w').close()", "files"),
        ("for n in range(10): open(str(n), 'w').truncate(10 << 20)", "MiB"),
        ("import threading\nfor _ in range(80): threading.Timer(1, int).start()", "threads"),
    ],
)
def test_what_no_rlimit_bounds_is_watched(code, excess, tmp_path):
    assert excess in said(confined(f"{code}\nimport time; time.sleep(20)", timeout=30))
    assert unconfined(f"os.chdir({str(tmp_path)!r})\n{code}") == 0


def test_a_killed_parent_takes_its_workers_and_is_replaced(fresh):
    assert confined("").status == "pass"
    parent, folder = pool.pool().parent, Path(pool.pool()._folder)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(confined, "open('began', 'w'); import time; time.sleep(1)")
        until(lambda: list(folder.glob("*/began")))
        workers = children(parent.pid)
        parent.kill()
        assert running.result().status == "pass"
    until(lambda: not any(map(alive, workers)))
    assert workers and pool.pool().parent is not parent and not folder.exists()


def test_killed_spare_workers_are_not_blamed_on_the_code(fresh):
    assert {report.status for report in hive.check_many(["x = 1"] * 40, tests="assert x", workers=8)} == {
        "pass"
    }
    for worker in children(pool.pool().parent.pid):
        with suppress(ProcessLookupError):  # a spent worker may be reaped meanwhile
            os.kill(worker, signal.SIGKILL)
    assert confined("").status == "pass"


def test_a_parent_that_cannot_add_a_worker_is_not_blamed_on_the_code(python):
    host = python(
        "import hive, resource\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\n"
        "reports = hive.check_many(['import time; time.sleep(0.5)'] * 40, tests='assert 1', workers=40)\n"
        "print(*{report.status for report in reports} - {'pass'})"
    )
    assert host.communicate()[0] == "error\n"


def test_a_cleaner_that_removes_the_scratch_folders_is_not_blamed_on_the_code(fresh):
    confined("")
    until(lambda: len(children(pool.pool().parent.pid)) == 2 + pool.SPARE)  # one is taken ahead
    shutil.rmtree(pool.pool()._folder, ignore_errors=True)
    assert {confined("open('x', 'w')").status for _ in range(5)} == {"pass"}


def test_a_crash_is_named_where_the_host_ignores_its_children(python):
    host = python(
        "import hive, signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
        "print(hive.check('import os; os.abort()', tests='assert 1').findings[0].message)"
    )
    assert "crashed" in host.communicate()[0]


def test_a_killed_host_leaves_nothing(python, tmp_path):
    host = python(
        "import os, sys, hive; os.environ['TMPDIR'] = sys.argv[1]\n"
        "hive.check('open(\"began\", \"w\")\\nwhile True: pass', tests='assert 1', timeout=600)",
        tmp_path,
    )
    until(lambda: list(tmp_path.glob("*/*/began")))
    [parent] = children(host.pid)
    family = [parent, *children(parent)]
    host.kill()
    until(lambda: not any(map(alive, family)))
    assert len(family) > 1 and not list(tmp_path.iterdir())


def test_threads_and_forks_each_get_their_own_verdicts(python):
    host = python(
        "import hive, multiprocessing\n"
        "def grade(n): return hive.check(f'x = {n}', tests='assert x % 2').status == 'pass'\n"
        "grade(0)\n"
        "with multiprocessing.get_context('fork').Pool(3) as forks: print(sum(forks.map(grade, range(30))))\n"
        "reports = hive.check_many([f'x = {n}' for n in range(100)], tests='assert x < 0', workers=8)\n"
        "print(all(r.findings[0].message.endswith(f'got {n}') for n, r in enumerate(reports)))"
    )
    assert host.communicate() == ("15\nTrue\n", "")


def test_many_checks_leak_no_process_or_descriptor(fresh):
    def census():
        parent = pool.pool().parent.pid
        return len(children(parent)), *(len(list(Path(f"/proc/{p}/fd").iterdir())) for p in ("self", parent))

    confined("")
    until(lambda: census()[0] == 2 + pool.SPARE)  # one is taken ahead
    before = census()
    for code in ["", "1 / 0", "os._exit(0)", "os.abort()"] * 25:
        confined(code)
    until(lambda: all(now <= then + 1 for now, then in zip(census(), before, strict=True)))


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests have just run as an ordinary user")
def test_it_works_as_an_ordinary_user(python):
    # It keeps only the right to read, since root's Python may be in root's home.
    setpriv = shutil.which("setpriv") or pytest.skip("setpriv is not installed")
    rights = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    with tempfile.NamedTemporaryFile() as file:
        os.chown(file.name, NOBODY, NOBODY)
        attempts = [f"assert os.getuid() == {NOBODY}; open('x', 'w')", f"open({file.name!r})", "os.fork()"]
        script = (
            f"import hive; open({file.name!r}, 'w')\n"
            f"print(*(hive.check('import os; ' + a, tests='assert 1').status for a in {attempts!r}))"
        )
        user = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *rights]
        ran = subprocess.run([setpriv, *user, sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("pass fail fail\n", "")


# Makes the kernel answer one system call with ENOSYS, in this process and all that it starts.
WITHOUT = """
import ctypes, struct, sys, hive
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50000 + 38), (6, 0, 0, 0x7FFF0000)]
table = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(table)), 0, 0) == 0
"""
REFUSED = """
try:
    hive.check(f"open({sys.argv[2]!r}, 'w')", tests="assert True")
except hive.HiveError as error:
    print(error)
"""
WAY_OUT = """
import os, re
try:
    hive.check("x = 1", tests="assert x")
except hive.HiveError as error:
    os.environ.update([re.search(r"set (\\w+)=(\\w+)", str(error)).groups()])
print(*(hive.check(f"x = {n}", tests="assert x").status for n in (1, 0)))
"""


@pytest.mark.parametrize(
    ("call", "name"), [(444, "landlock_create_ruleset"), (446, "landlock_restrict_self")]
)
def test_where_confinement_cannot_be_had_nothing_runs(call, name, python, tmp_path):
    out, _ = python(WITHOUT + REFUSED, call, tmp_path / "ran").communicate()
    assert f"cannot be had ({name}: Function not implemented)" in out and not (tmp_path / "ran").exists()


def test_without_landlock_the_way_out_that_the_error_names_works(python):
    assert python(WITHOUT + WAY_OUT, 444).communicate() == ("pass fail\n", "")


def test_it_works_without_close_range(python):
    check = "print(hive.check('x = 1', tests='assert x').status)"
    assert python(WITHOUT + check, 436).communicate() == ("pass\n", "")


@pytest.mark.parametrize(
    ("target", "value", "reason"),
    [("sys.executable", "/no/python", "No such file"), ("hive.sandbox.pool.LAUNCH", "1 / 0", "ZeroDivision")],
)
def test_a_sandbox_that_cannot_start_is_an_error_and_no_repair_is_tried(
    target, value, reason, ask, monkeypatch, fresh
):
    monkeypatch.setattr(target, value)
    result, tier = ask(["x = 1"], tests="assert x")
    assert (result.verdict, len(tier.requests)) == ("error", 1) and reason in result.error
