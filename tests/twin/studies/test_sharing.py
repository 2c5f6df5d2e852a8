"""What the designs of a study share is done once, and changes no metric."""

import pytest

import twin
from motion_models import trace_file
from motion_models.caches import kept
from motion_models.synthetic.sums import FromParts
from twin.scan.build import build
from twin.scan.pipeline import measure
from twin.scenario.model import for_subject
from twin.scenario.source import source_of
from twin.studies import pipeline
from twin.studies.cells import cell_of
from twin.studies.execution import batch
from twin.studies.execution.backlog import Backlog
from twin.tracking.camera.optical import CameraSettings

CAMERA = {"kind": "marker-camera", "dropouts_per_min": 5}
DESIGNS = [
    {},
    {"policy.threshold_mm": 0.2},
    {"lead_time_ms": 100},
    {"lead_time_ms": 100, "late": "wait"},
    {"navigator.duration_ms": 250, "lead_time_ms": 400},
    {"navigator.placement": "both", "policy": "adaptive"},
    {"seed": 2},
    {"sampling": "random"},
    {"sequence.shots": 12},
    {"tracker": "none"},
    {"tracker": CAMERA, "policy": "update"},
    {"tracker": CAMERA, "policy.threshold_mm": 0.1},
    {"tracker": CAMERA, "policy.threshold_mm": 0.1, "seed": 2},
    {"tracker": CAMERA | {"latency_ms": 200}, "policy": "adaptive"},
    {"tracker": CAMERA | {"smoothing_frames": 3}, "policy": "adaptive"},
]


@pytest.mark.parametrize("motion", ["child", "nodding", {"kind": "sampled", "of": "child"}])
def test_a_scan_gives_the_same_bits_whatever_was_scanned_before_it(quick, motion):
    designs = [twin.load(quick | {"motion": motion}, keys) for keys in DESIGNS]
    alone = [measure(build(scenario)) for scenario in designs]
    for order in (slice(None), slice(None, None, -1)):
        with kept(megabytes=100).loans() as borrow:
            shared = [measure(build(scenario, borrow=borrow)) for scenario in designs[order]]
        assert shared == alone[order]


def test_a_navigator_log_is_shared_only_among_scans_that_hold_it_alike(quick, tmp_path):
    rows = [f"{5 * n},{n % 3},0,0,0,0,0" for n in range(20)]
    path = tmp_path / "log.csv"
    path.write_text("\n".join(["time_s,x_mm,y_mm,z_mm,rx_deg,ry_deg,rz_deg", *rows]))
    keys = quick | {"motion": {"kind": "file", "path": path, "at_navigators": True}}
    designs = [for_subject(twin.load(keys, {"lead_time_ms": ms}), 0) for ms in (100, 700)]
    with kept(megabytes=100).loans() as borrow:
        for scenario in designs:
            assert measure(build(scenario, borrow=borrow)) == measure(build(scenario))


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


def scan(keys, points, subjects):
    with pipeline.Study(pipeline.Options(jobs=0)) as study:
        cells = [cell_of("", source_of(keys), point) for point in points]
        study.begin(cells[:1], subjects)
        backlog = Backlog(study.tasks(cells, subjects), study.journal)
        backlog._seconds = dict.fromkeys(backlog._left, 0.3)
        list(backlog.run(backlog.rest(1), pipeline.InProcess(), print))
        assert len(study.journal) == len(points) * len(subjects)


@pytest.mark.parametrize(("scan_s", "sizes"), [(1 / 64, [10] * 4), (1 / 4, [2] * 20)])
def test_a_short_study_is_shared_evenly_among_its_workers(quick, scan_s, sizes):
    with pipeline.Study(pipeline.Options(jobs=0)) as study:
        study.begin(cells := [cell_of("", source_of(quick))], range(40))
        backlog = Backlog(study.tasks(cells, range(40)), study.journal)
        backlog._seconds = dict.fromkeys(backlog._left, scan_s)
        assert [len(work) for work in backlog.rest(2)] == sizes


THRESHOLDS = [{"policy.threshold_mm": mm} for mm in (0.5, 1, 2)]


def test_a_subject_is_drawn_once_though_the_cache_holds_only_one(quick, monkeypatch):
    monkeypatch.setattr(batch, "_SUBJECTS", kept(megabytes=0.001))
    draws = counted(monkeypatch, FromParts, "build")
    scan(quick, THRESHOLDS, [0])
    checks = len(draws) - 1
    scan(quick, THRESHOLDS, range(5))
    assert len(draws) == 2 * checks + 1 + 5


def test_a_camera_films_a_subject_once(quick, monkeypatch):
    cameras = counted(monkeypatch, CameraSettings, "build")
    scan(quick | {"tracker": CAMERA}, [*THRESHOLDS, {"tracker.latency_ms": 50}], range(3))
    assert len(cameras) == 3


def test_a_trace_is_parsed_no_more_often_for_more_designs(quick, traces, monkeypatch):
    keys = quick | {"motion": traces(4), "subjects": 4}
    reads = counted(monkeypatch, trace_file, "read_as")
    scan(keys, THRESHOLDS, range(4))
    assert len(reads) <= 2 * 4  # The original is checked, and its copy is played.


@pytest.mark.parametrize(
    "wanted", [(), ("missed_shots",), ("budget_mm.in_train", "tracking_error_p95_mm")]
)
def test_the_metrics_that_are_wanted_are_those_of_the_whole_set(quick, wanted):
    scan = build(twin.load(quick))
    whole, some = batch.flat(measure(scan)), batch.flat(measure(scan, wanted))
    assert {"overhead_percent", "tracking_lost", *wanted} <= some.keys()
    assert "residual_weighted_mm" not in some
    assert some.items() <= whole.items()
