"""The report and the one page, as a browser shows and prints them."""

import html
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import twin
from twin.report.document import Headline, Section, Table
from twin.report.page import one_page_html
from twin.report.study import one_page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAME = '<img src=x onerror="alert(1)"><b>$\\frac{$'

# The report forbids scripts, so a page around it does the looking.
PROBE = """<iframe src="out/report.html" width="1100" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, images = [...page.images];
  const long = [...page.querySelectorAll(".long:has(table)")].at(-1);
  const shown = () => [...long.querySelectorAll("tbody tr")].filter(row => row.offsetHeight).length;
  document.querySelector("pre").textContent = [
    images.length, images.filter(image => image.naturalWidth > 0).length,
    page.documentElement.scrollWidth <= 1100, page.querySelector(".subtitle").textContent,
    shown(), (long.querySelector("summary").click(), shown()),
  ].join("|");
};
</script>"""
OVERFLOW = """<iframe src="one-page.html" width="1100" height="800"></iframe><pre></pre><script>
onload = () => {
  const boxes = [...frames[0].document.querySelectorAll("body, section")];
  const over = box => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight + 1;
  document.querySelector("pre").textContent = boxes.filter(over).length;
};
</script>"""


pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


def chromium(page, *options):
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
        f"--user-data-dir={page.parent / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [CHROMIUM, *flags, *options, page.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def test_the_report_stands_alone_folds_long_tables_and_keeps_names_as_text(tmp_path):
    keys = {"description": NAME, "sequence": {"kind": "flair-7t", "shots": 6}}
    run = twin.run(keys, out=tmp_path / "out")
    for plot in (tmp_path / "out").glob("*.svg"):
        plot.unlink()
    (tmp_path / "probe.html").write_text(PROBE)
    dom = chromium(tmp_path / "probe.html", "--dump-dom")
    rows = len(run.summary["sequence_values"])
    assert html.unescape(re.search("<pre>(.*)</pre>", dom)[1]) == f"7|7|true|{NAME}|5|{rows}"


@pytest.fixture(scope="module")
def crowded():
    """A real sheet of many long names, in which every text and every table then runs over."""
    arms = {f"{NAME} {'W' * 200} {n}": {"lead_time_ms": 300 + n} for n in range(12)}
    keys = {"sequence": {"kind": "flair-7t", "shots": 4}, "registration": "ideal", "arms": arms}
    sheet = twin.compare(keys | {"subjects": 2}, jobs=0).document().sheet
    long = "W" * 60 + " WWW" * 400

    def filled(section, rows, *numbers):
        header = section.table.header
        row = [long] * (len(header) - len(numbers)) + list(numbers)
        return replace(section, text=long, table=Table([row] * rows, header))

    return replace(
        sheet,
        **dict.fromkeys(("title", "advice", "answer"), long),
        headlines=[Headline(long, long)] * 4,
        outcomes=filled(sheet.outcomes, 6, "0.9999", "0.9999", "+0.0001 (-0.0001 to +0.0002)"),
        settings=filled(sheet.settings, one_page.MOST_SETTINGS),
        picture=replace(sheet.picture, text=long),
        assumptions=[Section(long, long)] * 3,
        warnings=[long] * one_page.MOST_WARNINGS,
        small_print=[long],
    )


def test_nothing_runs_over_the_one_pages_edges(crowded, tmp_path):
    """A browser would shrink such a page, and still print one sheet."""
    (tmp_path / "one-page.html").write_text(one_page_html(crowded), encoding="utf-8")
    (tmp_path / "probe.html").write_text(OVERFLOW)
    assert "<pre>0</pre>" in chromium(tmp_path / "probe.html", "--dump-dom")


@pytest.mark.parametrize(("paper", "points"), [("A4", [595, 842]), ("letter", [612, 792])])
def test_the_one_page_prints_on_one_sheet_whatever_it_holds(crowded, paper, points, tmp_path):
    page, pdf = tmp_path / "one-page.html", tmp_path / "page.pdf"
    text = one_page_html(crowded)
    assert NAME not in text
    page.write_text(text.replace("@page {", f"@page {{ size: {paper};"), encoding="utf-8")
    chromium(page, f"--print-to-pdf={pdf}", "--no-pdf-header-footer")
    [size] = re.findall(rb"/MediaBox \[0 0 (\S+) (\S+)\]", pdf.read_bytes())
    assert list(map(float, size)) == pytest.approx(points, abs=1)
