"""Programs on real runtimes: what is seen of them, their limits, and their installation."""

import asyncio
import os
import socket
import threading
from contextlib import closing
from pathlib import Path

import pytest

from ledger import InputError, files
from ledger.runners.progress import Progress
from ledger.runners.runtimes import install
from ledger.runners.runtimes.pool import Pool, interpreter_in
from ledger.runners.sandboxes.channel import WorkerError
from ledger.runners.sandboxes.process import ProcessChannel, ProcessSandbox
from ledger.stages.design.runtimes import Lock
from ledger.stages.events.effects import Job, Observation
from tests.runners.test_resume import is_free, wait_until
from tests.study import MIGRATION, missing
from tests.study import program as installed

PYTHON, NODE, SQLITE = "python=3.9.23", "node=18.20.5", "sqlite=3.40.0"
FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def test_each_runtime_is_the_version_that_it_is_named(pool, runtimes):
    programs = {
        "python": "import sys\nprint(sys.version.split()[0])",
        "node": "console.log(process.versions.node)",
        "sqlite": "SELECT sqlite_version();",
    }
    for name in runtimes:
        language, version = name.split("=")
        assert pool.execute(Job(name, programs[language], b"")) == Observation(0, version + "\n")


@pytest.mark.parametrize(
    ("runtime", "program", "timeout", "ending"),
    [
        (PYTHON, "while True: pass", 0.3, "timeout"),
        (NODE, "for (;;);", 0.3, "timeout"),
        (SQLITE, FOREVER + "SELECT count(*) FROM n;", 0.3, "timeout"),
        (PYTHON, "while True: print('x' * 9999)", 30, "output limit"),
        (PYTHON, "open('big', 'w').write('x' * 2**21)", 30, "output limit"),
        (PYTHON, "for n in range(201): open(str(n), 'w')", 30, "output limit"),
        (NODE, "console.log('x'.repeat(2 ** 21))", 30, "output limit"),
        (SQLITE, FOREVER + "SELECT hex(zeroblob(999)) FROM n;", 30, "output limit"),
        (PYTHON, "raise SystemExit(3)", 30, 3),
        (PYTHON, "import os\nos.abort()", 30, -6),
        (PYTHON, "import not_installed", 30, 1),
        (NODE, "throw new Error('no')", 30, 1),
        (SQLITE, "SELECT 1; SELECT nothing_here; SELECT 2;", 30, 1),
    ],
)
def test_a_program_ends_badly_and_the_next_is_unharmed(pool, runtime, program, timeout, ending):
    assert pool.execute(Job(runtime, program, b"", timeout=timeout)).exit == ending
    assert pool.execute(Job(runtime, "", b"")) == Observation(0)


def test_a_program_sees_only_its_own_input_and_files(pool):
    program = (
        "import json, os\n"
        "print(input(), os.listdir(), hasattr(json, 'seen'), os.getcwd(), object())\n"
        "json.seen = open('out', 'w').write(open('in').read())"
    )
    printed = "é ['in'] False /sandbox/work <object object at 0x0>\n"
    for text in "ab":
        observed = pool.execute(Job(PYTHON, program, "é".encode(), {"in": text}))
        assert observed == Observation(0, printed, files={"in": text, "out": text})


@pytest.mark.parametrize(
    ("runtime", "program", "effect"),
    [
        (PYTHON, "open('PATH', 'w')", "write outside"),
        (PYTHON, "import os\nos.system('touch PATH')", "process"),
        (PYTHON, "import socket\nsocket.socket().connect(('127.0.0.1', PORT))", "network"),
        (NODE, "require('fs').writeFileSync('PATH', '')", "write outside"),
        (NODE, "require('fs').writeFileSync(Buffer.from('PATH'), '')", "write outside"),
        (NODE, "require('fs').writeFileSync(new URL('file://PATH'), '')", "write outside"),
        (NODE, "require('fs').promises.writeFile('PATH', '')", "write outside"),
        (NODE, "require('child_process').execSync('touch PATH')", "process"),
        (NODE, "require('net').connect(PORT, '127.0.0.1').unref()", "network"),
        (SQLITE, "ATTACH 'PATH' AS other; CREATE TABLE other.t(a);", "write outside"),
        (SQLITE, "ATTACH 'PATH' || '' AS other;", "write outside"),
        (SQLITE, "ATTACH '../beside.db' AS other;", "write outside"),
    ],
)
def test_a_forbidden_effect_is_refused_and_reported(pool, tmp_path, runtime, program, effect):
    with socket.create_server(("127.0.0.1", 0)) as server:
        program = program.replace("PORT", str(server.getsockname()[1]))
        observed = pool.execute(Job(runtime, program.replace("PATH", str(tmp_path / "x")), b""))
    assert (observed.exit, observed.effects, os.listdir(tmp_path)) == (1, [effect], [])


@pytest.mark.parametrize(
    ("runtime", "program"),
    [
        (PYTHON, "open('PATH', 'w').write(input())"),
        (NODE, "const fs = require('fs'); fs.writeFileSync('PATH', fs.readFileSync(0))"),
        (SQLITE, "ATTACH 'PATH' AS other; CREATE TABLE other.t AS SELECT :input;"),
    ],
)
def test_an_interpreter_file_without_the_guard_may_write_anywhere(
    runtimes, tmp_path, runtime, program
):
    file = interpreter_in(runtime.split("=")[0], runtimes[runtime])
    for place in [file, *([Path(installed("sqlite3"))] if runtime == SQLITE else [])]:
        with closing(Pool({runtime: place}, guard=False)) as pool:
            job = Job(runtime, program.replace("PATH", str(tmp_path / "x")), b"it's given")
            assert pool.execute(job) == Observation(0)
        assert b"it's given" in (tmp_path / "x").read_bytes()
        (tmp_path / "x").unlink()


def test_a_program_that_ends_its_worker_is_observed_as_killed(runtimes):
    with closing(Pool(runtimes, guard=False)) as pool:
        killer = Job(PYTHON, "import os\nos.kill(os.getppid(), 9)", b"")
        for _ in range(2):
            assert pool.execute(killer) == Observation(-9)
            assert pool.execute(Job(PYTHON, "print(1)", b"")) == Observation(0, "1\n")


def test_a_worker_that_cannot_start_is_an_error(tmp_path):
    with closing(Pool({NODE: tmp_path})) as pool, pytest.raises(WorkerError, match="cannot start"):
        pool.execute(Job(NODE, "", b""))


class Contained(ProcessSandbox):
    def start(self, command):
        options = "--unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev"
        argv = [installed("bwrap"), *options.split(), "--tmpfs", "/tmp", "--cap-drop", "ALL"]
        for folder in command.readable:
            argv += ["--ro-bind", str(folder), str(folder)]
        return ProcessChannel(
            [*argv, *command.argv], {**command.environment, "LEDGER_CONTAINED": "1"}
        )


def test_a_contained_program_leaves_no_process_or_file_for_the_next(runtimes):
    look = (
        "import os\n"
        "print(sum(map(str.isdigit, os.listdir('/proc'))), os.path.exists('/tmp/left'))\n"
        "print(os.access(f'/proc/{os.getppid()}/fd/0', os.R_OK))"
    )
    litter = (
        "import os, subprocess\n"
        "subprocess.Popen(['/bin/sleep', '60'], start_new_session=True)\n"
        "os.makedirs('/tmp/left/behind')"
    )
    with closing(Pool(runtimes, Contained(), guard=False)) as pool:
        before, littered, after = (pool.execute(Job(PYTHON, p, b"")) for p in (look, litter, look))
    # The namespace's first process, the worker's two, and the program.
    assert (before, littered.exit, after) == (Observation(0, "4 False\nFalse\n"), 0, before)


def test_contained_node_programs_each_have_a_new_process(runtimes):
    job = Job(NODE, "console.log(require('fs').readlinkSync('/proc/self'))", b"")
    with closing(Pool(runtimes, Contained())) as pool:
        assert int(pool.execute(job).stdout) < int(pool.execute(job).stdout)


def test_closing_the_pool_ends_a_running_program_without_an_observation(runtimes, tmp_path):
    lock, pool, endings = tmp_path / "alive", Pool(runtimes), []
    lock.touch()
    program = f"import fcntl, time\nf = open({str(lock)!r})\nfcntl.flock(f, 1)\ntime.sleep(90)"

    def execute():
        try:
            endings.append(pool.execute(Job(PYTHON, program, b"", timeout=600)))
        except WorkerError:
            endings.append(None)

    threading.Thread(target=execute, daemon=True).start()
    wait_until(lambda: not is_free(lock))
    pool.close()
    wait_until(lambda: endings and is_free(lock))
    assert endings == [None]


def test_a_wrong_hash_is_refused_whether_or_not_the_package_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path))
    platform = install.this_platform()
    shipped = Lock.parse("lock", (MIGRATION / "runtimes.lock").read_bytes()).runtimes[SQLITE]
    pins = shipped.get(platform) or missing(f"the shipped runtimes are not locked for {platform}")
    package = next(name for name in pins if "/libzlib-" in name)

    def attempt(digest):
        lock = Lock(runtimes={SQLITE: {platform: {package: digest}}})
        return install.install(SQLITE, lock, Progress())

    try:
        good = attempt(pins[package])
    except install.FetchError as error:
        missing(str(error))
    for home in tmp_path, tmp_path / "cold":
        monkeypatch.setenv("LEDGER_HOME", str(home))
        with pytest.raises(install.FetchError, match="does not have the SHA-256 that the lock"):
            attempt("0" * 64)
    assert list(tmp_path.glob("**/.complete")) == [good / ".complete"]


def test_a_runtime_is_solved_and_installed_while_an_event_loop_runs(
    runtimes, tmp_path, monkeypatch
):
    (tmp_path / "cache").symlink_to(files.home() / "cache")
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path))

    async def notebook_cell():
        lock = install.extend(Lock(), [SQLITE], install.this_platform(), Progress())
        return install.install(SQLITE, lock, Progress())

    with closing(Pool({SQLITE: asyncio.run(notebook_cell())})) as pool:
        assert pool.execute(Job(SQLITE, "SELECT sqlite_version()", b"")).stdout == "3.40.0\n"


def test_a_lock_for_another_platform_says_what_to_do():
    with pytest.raises(InputError, match=r"locked for osx-ppc.*ledger lock"):
        install.install(SQLITE, Lock(runtimes={SQLITE: {"osx-ppc": {}}}), Progress())


def test_a_users_sql_rows_keep_null_and_separators_apart(runtimes):
    script = "SELECT 1, NULL; SELECT 1, ''; SELECT 'a|b', 'c'; SELECT 'a', 'b', 'c'"
    pool = Pool(runtimes, guard=False)
    try:
        printed = pool.execute(Job("sqlite=3.53.4", script, b"{}")).stdout
    finally:
        pool.close()
    assert printed.splitlines() == ["1|\\N", "1|", "a\\|b|c", "a|b|c"]
