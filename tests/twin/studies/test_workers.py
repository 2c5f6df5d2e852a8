"""Real worker processes, and a real Dask scheduler on the loopback interface."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from threadpoolctl import threadpool_limits

import twin
from twin.studies.execution import backlog, executors
from twin.studies.execution.executors import Processes

# One kind for every section. The policy prints, starts a child, and dies or hangs when told to.
PLUGIN = """
import os, subprocess, sys, time
from pathlib import Path
from motion_models.synthetic.presets import Child
from policies.threshold import ImocoSettings
from sequences.kinds import KINDS as SEQUENCES
from twin.tracking.navigator.settings import NavigatorSettings
from twin.anatomy.settings import Colin27Settings
from twin.registration.latency import LoggedLatency
from twin.registration.surrogates import StatisticalSettings

class Sequence(SEQUENCES["custom"]):
    kind: str = "mine"
class Navigator(NavigatorSettings):
    kind: str = "mine"
class Head(Colin27Settings):
    kind: str = "mine"
class Motion(Child):
    kind: str = "mine"
class Registration(StatisticalSettings):
    kind: str = "mine"
class Latency(LoggedLatency):
    kind: str = "mine"

class Policy(ImocoSettings):
    kind: str = "mine"
    fatal: bool = False
    orders: str = ""

    def build(self, plan):
        print("a line that is no answer")
        orders = Path(self.orders)
        if self.fatal:
            os._exit(1)
        if (orders / "die").exists():
            (orders / "die").unlink(missing_ok=True)
            os._exit(1)
        if (orders / "hang").exists():
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
            (orders / f"hanging-{os.getpid()}-{child.pid}").touch()
            while (orders / "hang").exists():
                time.sleep(0.02)
        return super().build(plan)
"""

# No guard around it: workers must not run it again.
SCRIPT = """
import json, pathlib, twin
hang = lambda done, total: pathlib.Path("hang").touch()
twin.compare(json.load(open("keys.json")), plugins=["mine.py"], out="out", jobs=2, progress=hang)
"""


@pytest.fixture
def keys(tmp_path, monkeypatch, traces, no_report):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PLUGIN)
    Path("log.txt").write_text("100\n200\n400\n")
    timing = {"tr_ms": 3000, "echoes": 16, "echo_spacing_ms": 5, "view_order": "linear"}
    return {
        "sequence": {"kind": "mine", "readout": "tse", "shots": 8, **timing},
        "navigator": "mine",
        "head": "mine",
        "motion": traces(8),
        "registration": {"kind": "mine", "latency": {"kind": "mine", "path": "log.txt"}},
        "policy": {"kind": "mine", "orders": str(tmp_path)},
        "arms": {"a": None, "b": {"motion": "mine"}},
    }


def table(keys, out, **options):
    with threadpool_limits(2):  # As in a user's process, while a worker starts with one.
        twin.compare(keys, plugins=["mine.py"], out=out, **options)
    return Path(out, "scans.csv").read_bytes()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def hanging():
    return [int(pid) for path in Path().glob("hanging-*") for pid in path.name.split("-")[1:]]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_end_with_a_killed_parent_and_the_study_goes_on_to_the_same_bytes(keys, workers):
    expected = table(keys, "here", jobs=0)
    Path("keys.json").write_text(json.dumps(keys))
    Path("script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"]) as parent:
        try:
            wait_for(hanging)
            family = [child.pid for child in psutil.Process(parent.pid).children(recursive=True)]
        finally:
            parent.kill()
    assert len(family) >= 5  # Two trackers, two workers, and a child of one.
    wait_for(lambda: all(map(is_gone, family)))
    assert not Path("out/scans.csv").exists()

    Path("hang").unlink()
    Path("die").touch()
    notices = []
    assert table(keys, "out", jobs=1, notice=notices.append) == expected
    assert "Going on from" in notices[0]
    assert not Path("die").exists()
    assert not workers()


def test_a_scan_that_keeps_killing_workers_fails_alone(keys, monkeypatch):
    monkeypatch.setattr(backlog, "DEATHS_THAT_FAIL", 2)
    keys |= {"subjects": 1, "arms": {"fatal": {"policy.fatal": True}, "sound": None}}
    scans = twin.compare(keys, plugins=["mine.py"], jobs=1).scans
    assert list(scans["status"]) == ["failed", "ok"]
    assert scans["error"][0] == "the scan killed its worker 2 times"


FORK_AND_DIE = """
import os, time
if not (child := os.fork()):
    time.sleep(100)
note.write_text(str(child))
os._exit(1)
"""


def test_a_death_is_seen_though_a_fork_lives_on_and_that_fork_is_ended(tmp_path):
    with executors.Processes(1, tmp_path / "copies") as processes:
        with pytest.raises(executors.WorkerDied):
            processes.call(exec, FORK_AND_DIE, {"note": tmp_path / "pid"})
        wait_for(lambda: is_gone(int((tmp_path / "pid").read_text())))
        with pytest.raises(executors.WorkerDied):
            processes.call(sys.exit)
        assert processes.call(pow, 2, 5) == 32


def test_a_daemon_such_as_dasks_worker_can_have_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with executors.Processes(1, tmp_path / "copies") as processes:
        assert processes.submit(os.getppid).result() == os.getpid()


def test_workers_that_cannot_start_blame_no_scan(quick, monkeypatch, workers):
    monkeypatch.setattr(executors.worker, "start", os._exit)  # It fails on its arguments.
    with pytest.raises(twin.RunError, match="workers do not start; jobs=0 scans without them"):
        twin.compare(quick, jobs=1)
    assert not workers()


def test_a_measured_latency_gets_one_worker(workers):
    counts = []
    keys = {"registration": {"latency": "measured"}, "sequence": {"kind": "flair-7t", "shots": 2}}
    ideal = {"registration": {"kind": "ideal", "latency": None}}
    keys |= {"subjects": 3, "arms": {"ideal": ideal, "timed": None}}
    twin.compare(keys, jobs=4, progress=lambda *_: counts.append(len(workers())))
    assert set(counts) == {1}


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(keys, tmp_path, workers):
    pytest.importorskip("distributed")
    expected = table(keys, "here", jobs=0)
    file, local = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]

    def dask(*words):
        command = [sys.executable, "-m", "dask", *words, *local, "--scheduler-file", file]
        return subprocess.Popen(command, cwd=tmp_path / "traces", stderr=subprocess.DEVNULL)

    processes = [dask("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")]
    processes += [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]

    def kill_one(done, total):
        if all(process.poll() is None for process in processes):
            # Whichever has begun to scan goes first in the list of workers, and is killed.
            processes[1:] = sorted(processes[1:], key=lambda p: not workers(p.pid))
            os.kill(processes[1].pid, signal.SIGKILL)
            processes[1].wait()

    try:
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        assert table(keys, "dask", scheduler=address, progress=kill_one) == expected
        assert processes[1].returncode == -signal.SIGKILL
        assert not workers(processes[2].pid)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_tls_scheduler_with_no_certificate_is_refused_before_any_connection(quick):
    pytest.importorskip("distributed")
    with pytest.raises(twin.InputError, match="needs a certificate"):
        twin.compare(quick, scheduler="tls://127.0.0.1:1")


def test_a_call_that_raises_leaves_its_process_for_the_next(tmp_path):
    with Processes(1, tmp_path) as processes:
        first = processes.call(os.getpid)
        with pytest.raises(ValueError, match="invalid literal"):
            processes.call(int, "x")
        assert processes.call(os.getpid) == first
