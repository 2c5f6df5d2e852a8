import subprocess
import sys

import pytest

from motion_models.file import MotionFile
from twin.errors import InputError
from twin.registration.latency_log import read_latency_log


@pytest.fixture
def log(tmp_path):
    def save(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return tmp_path / "log.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "275.5\n1280\n262.25",
        "\ufeff275.5\r\n\r\n1280\r\n262.25\r\n",
        "Latencies, day 2\n275,5\n1280\n262,25\n",
        "275,5\n1280,0\n262,25\n",
        "275.5,\n1280,\n262.25,\n,\n",
        "Latency (ms)\n275,5\n1280\n262,25\n",
        "latency_ms,\n275.5,\n1280,\n262.25,\n",
        "Scanner 3\n\nshot; LATENCY_MS ;\n1;275,5;\n;;\n2;1280;\n3;262,25;\n",
        'note,latency_ms\nreference,\n"a, b",275.5\n,1280\nc,262.25\n',
        "n,Latency (s)\n1,0.2755\n2,1.28\n3,0.26225\n",
        "LatencyUs\n275500\n1280000\n262250\n",
        "n,latency_ms\n1,275.5\nn,latency_ms\n1,1280\n2,262.25\n",
        "275.5 ms\n1280ms\n262.25 ms\n",
    ],
)
def test_a_log_as_people_save_it_gives_its_latencies(log, text):
    assert read_latency_log(log(text)).entries_ms == pytest.approx([275.5, 1280, 262.25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("275\n\n-3\n", "line 3: column 1 is negative"),
        ("latency_ms\n275\n1e9\n", "line 3: .* the limit"),
        ("latency_ms\n275\nnan\n", "line 3: .* has no value"),
        ("275\ntimeout\n", "line 2: column 1 holds 'timeout'"),
        ("275\n1,280\n", "line 2: .* decimals or thousands"),
        ("1,275\n2,80\n3,290\n", "decimals or a second column"),
        ("shot,ms\n9,275\n2,80\n", "decimals or a second column"),
        ("1 275\n2 280\n", "none is named latency_ms"),
        ("time_us\n27500\n", "another unit"),
        ("shot,latency_ms\n1,275\n2,280\nMean,277.5\n", "line 4: this row sums up"),
        ("0.275\n0.28\n", "look like seconds"),
        ("shot,latency_ms\n1,\n", "no value in"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_refused_by_name(log, text, message):
    with pytest.raises(InputError, match=rf"log\.csv.*{message}"):
        read_latency_log(log(text))


def test_the_output_of_register_is_both_a_trace_and_a_log(log):
    path = log(
        "time_s,x_mm,y_mm,z_mm,rx_deg,ry_deg,rz_deg,latency_ms\n"
        "0,0,0,0,0,0,0,\n5,1,0,0,0,0,0,0.9\n10,,,,,,,7\n15,2,0,0,0,0,0,0.8\n"
    )
    assert read_latency_log(path).entries_ms.tolist() == [0.9, 7, 0.8]
    assert MotionFile(path=path).read().trace.poses[:, 0, 3].tolist() == [0, 1, 2]


def test_a_log_is_parsed_again_only_when_it_changes(log):
    path = log("275\n")
    assert read_latency_log(path) is read_latency_log(path)
    assert read_latency_log(log("275\n280\n")).entries_ms.tolist() == [275, 280]


def test_reading_needs_no_pandas(log):
    code = (
        "import sys, pathlib; from twin.registration.latency_log import read_latency_log; "
        "read_latency_log(pathlib.Path(sys.argv[1])); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, log("275\n")], check=False).returncode == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("reg_time_us", 275e3),
        ("Reg [s]", 0.275),
        ("durationSec", 0.275),
        ("regUs", 275e3),
        ("time-s", 0.275),
        ("t", 275),
    ],
)
def test_a_named_column_has_the_unit_that_it_ends_with(log, name, value):
    path = log(f"stamp_ms,{name}\n5,{value}\n")
    assert read_latency_log(path, name).entries_ms == pytest.approx([275])


def test_rows_with_no_time_are_counted_but_for_the_references(log):
    found = read_latency_log(log("n,latency_ms\n0,\n1,275\n2,\n3,0\n4,280\n"))
    assert (found.entries_ms.tolist(), found.unanswered) == ([275, 280], 2)
    assert read_latency_log(log("1\n0\n2\n1\n")).entries_ms.tolist() == [1, 0, 2, 1]
    assert read_latency_log(log("7.5\n0\n8.1\n")).unanswered == 1


def test_in_one_column_a_quoted_cell_has_no_time_and_a_blank_line_is_doubtful(log):
    found = read_latency_log(log('latency_ms\n275\n""\n280\n\n290\n300\n""\n\n'))
    assert (len(found.entries_ms), found.unanswered, found.blank_lines) == (4, 2, 1)
