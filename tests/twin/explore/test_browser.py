"""A designer's work in a real browser. Every wait is for a condition."""

import json
import os
import re
import shutil
import zipfile

import pytest
from playwright.sync_api import expect, sync_playwright

from twin.metrics.table import metric_of

PATIENCE_MS = 180_000
"""A first run compiles the kernels, perhaps on a busy machine."""


@pytest.fixture
def tabs(address):
    """Opens tabs, which must neither fail nor ask any other address for anything."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not program and os.environ.get("TWIN_TEST_BROWSER") != "required":
        pytest.skip("there is no chromium on PATH")
    assert program, "TWIN_TEST_BROWSER asks for chromium on PATH"
    asked, errors = [], []
    expect.set_options(timeout=PATIENCE_MS)
    # Playwright holds this thread's event loop, so it cannot outlast the test.
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as browser,
    ):
        context = browser.new_context(viewport={"width": 1366, "height": 660})
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", lambda request: asked.append(request.url))

        def new_tab():
            tab = context.new_page()
            tab.on("pageerror", lambda error: errors.append(error))
            tab.on("websocket", lambda opened: asked.append(opened.url.replace("ws", "http", 1)))
            tab.goto(address)
            return tab

        yield new_tab
    assert not errors
    assert f"{address}websocket/" in asked
    assert not [url for url in asked if not url.startswith((address, "blob:", "data:"))]


def settled(tab):
    tab.wait_for_selector("#page:not([aria-busy=true]) > :not([data-state=scanning])")


def field(tab, label):
    return tab.get_by_role("textbox", name=label, exact=True)


def enter(tab, label, text):
    tab.get_by_label(label, exact=True).last.fill(text)
    tab.keyboard.press("Enter")


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def start(tab, name):
    tab.locator("#start").select_option(name)
    expect(tab.locator("#notice")).to_contain_text(f"Started from {name}")
    button(tab, "Close").click()


def open_file(tab, role, name, text):
    content = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    tab.locator(f"#file-{role}").set_input_files(content)


def drag_files(tab, role, files):
    """Drag files from the desktop onto one of the zones that then appear."""
    transfer = tab.evaluate_handle(
        """files => {
            const transfer = new DataTransfer();
            for (const name in files) transfer.items.add(new File([files[name]], name));
            return transfer;
        }""",
        files,
    )
    tab.dispatch_event("#main", "dragover", {"dataTransfer": transfer})
    expect(zone := tab.locator(f"#drop-zones [data-role={role}]")).to_be_visible()
    zone.dispatch_event("drop", {"dataTransfer": transfer})


def download(tab, name, folder):
    with tab.expect_download() as started:
        button(tab, name).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def means(tab, metric):
    """Today's mean and the proposal's, as they are shown."""
    settled(tab)
    return tab.locator(f"tr[data-metric={metric}] td b").all_inner_texts()[:2]


def assert_gives_the_pages_numbers(tab, scenario, cli):
    arms = json.loads(cli("compare", scenario, "--json", "--jobs", 0).stdout)["arms"]
    for metric in ("residual_weighted_mm", "overhead_percent", "late_percent"):
        figures = (arm["figures"].get(metric) for arm in arms)
        assert means(tab, metric) == [
            metric_of(metric).form(found["mean"]) for found in figures if found
        ]


def test_a_designer_shortens_the_lead_time_by_keyboard_and_saves_the_design(tabs, tmp_path, cli):
    start(tab := tabs(), "flair-7t")
    expect(field(tab, "People")).to_have_value("40")
    enter(tab, "People", "16")
    settled(tab)
    expect(tab.locator("#outcomes")).to_contain_text("16 simulated subjects")
    expect(tab.locator("#outcomes")).to_contain_text("a surrogate and no image")
    navigator = tab.locator("#close-up .navigator")
    before = float(navigator.get_attribute("x"))

    # From the top bar's last button, the next stop is the lead time's slider.
    button(tab, "Download the one page").focus()
    tab.keyboard.press("Tab")
    expect(slider := tab.get_by_role("slider", name="Lead time")).to_be_focused()
    expect(tab.get_by_text("the time that the registration is given")).to_be_visible()
    for _ in range(10):
        tab.keyboard.press("ArrowLeft")
    expect(field(tab, "Lead time")).to_have_value("200")
    expect(tab.locator("#shot-notes")).to_contain_text("Most results will be late")
    assert float(navigator.get_attribute("x")) > before
    assert means(tab, "late_percent")[1] == "100.0"
    expect(tab.locator("#headlines")).to_contain_text("more motion")
    expect(slider).to_be_focused()

    tab.keyboard.press("End")
    expect(tab.locator("#problem")).to_contain_text("the largest lead time that fits is 1125 ms")
    expect(tab.locator("#status")).to_have_text("old")
    assert means(tab, "late_percent")[1] == "100.0"
    expect(button(tab, "Download the scenario")).to_be_disabled()
    button(tab, "Use a lead time of 1125 ms").press("Enter")
    expect(field(tab, "Lead time")).to_have_value("1125")

    tab.get_by_label("Latency", exact=True).select_option("fixed")
    enter(tab, "Time", "50")
    enter(tab, "Lead time", "50")
    assert means(tab, "late_percent")[1] == "0.0"
    expect(tab.locator("#headlines")).to_contain_text("less motion")
    expect(tab.locator("#least")).to_contain_text("The lowest point is at 50 ms")
    for part in ("#shot", "#means", "#curve", "#pins", "#top"):
        expect(tab.locator(part)).to_be_in_viewport(ratio=1)

    assert_gives_the_pages_numbers(tab, download(tab, "Download the scenario", tmp_path), cli)
    page = download(tab, "Download the one page", tmp_path).read_text(encoding="utf-8")
    assert tab.locator("#headlines b").first.inner_text() in page
    button(tab, "Pin this design").click()
    expect(tab.locator("#headlines")).to_contain_text("The proposal is the pinned design")


def test_a_site_brings_its_header_traces_and_log(tabs, tmp_path, cli, sidecar, trace):
    start(tab := tabs(), "flair-7t")
    open_file(tab, "start", "t1.json", sidecar)
    answers = {"echo_spacing_ms": "7", "matrix": "[48, 48, 32]", "fov_mm": "[256, 256, 192]"}
    for key, text in (answers | {"acceleration": "1", "calibration_lines": "0"}).items():
        tab.locator(f"#draft-{key}").fill(text)
    button(tab, "Use it").click()
    expect(tab.locator("#facts")).to_contain_text("48 shots of 2300 ms")

    drag_files(tab, "traces", {f"patient-{n}.csv": trace(n / 20) for n in range(1, 6)})
    expect(field(tab, "People")).to_have_value("5")
    open_file(tab, "latency", "log.csv", "latency_ms\n" + "30\n" * 9 + "900\n")
    expect(tab.get_by_label("Latency", exact=True)).to_have_value("log")
    button(tab, "Pin no correction").click()
    enter(tab, "Other key", "navigator.recon_ms=15")
    expect(field(tab, "navigator.recon_ms")).to_have_value("15")
    button(tab, "Make the image pair").click()
    expect(image := tab.get_by_role("img", name="One person's image")).to_be_visible()
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    expect(tab.locator(".images")).to_be_in_viewport()

    page = download(tab, "Download the one page", tmp_path).read_text(encoding="utf-8")
    assert "One patient" in page
    zipfile.ZipFile(download(tab, "Download the scenario", tmp_path)).extractall(tmp_path)
    assert_gives_the_pages_numbers(tab, "design.yaml", cli)
    enter(tab, "Threshold", "2")
    expect(tab.locator(".images .badge")).to_have_text("old")


def test_mistakes_a_second_tab_and_a_reload_lose_nothing(tabs, tmp_path):
    start(tab := tabs(), "t1-flair")
    notice = tab.locator("#notice")
    enter(tab, "People", "5")
    enter(tab, "Threshold", "0.7")
    enter(tab, "Threshold", "much")
    expect(notice).to_contain_text("policy.threshold_mm: must be a valid number")
    expect(field(tab, "Threshold")).to_have_value("0.7")
    enter(tab, "Other key", f"motion={{kind: file, path: {tmp_path}/a.csv}}")
    expect(notice).to_contain_text("the page takes no path")
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(201_000_000)
    tab.locator("#file-traces").set_input_files(tmp_path / "large.csv")
    expect(notice).to_contain_text("up to 2000 files and 200 MB")

    markup = "<img src=x onerror=document.title=1>"
    open_file(tab, "latency", "log.csv", f"latency_ms\n30\n{markup}\n")
    expect(tab.locator("#draft .problem")).to_contain_text(re.compile("log.csv.*<img src=x"))
    button(tab, "Discard it").click()
    expect(tab.locator("#draft")).to_have_count(0)

    second = tabs()
    expect(field(second, "Threshold")).to_have_value("0.7")
    enter(second, "Cap", "9")
    expect(field(tab, "Cap")).to_have_value("9")
    second.close()
    tab.reload()
    expect(field(tab, "Cap")).to_have_value("9")

    scenario = (
        f"subjects: 2\ndescription: '{markup}'\narms: {{'{markup}': {{}}, b: {{late: drop}}}}"
    )
    open_file(tab, "start", "marked.yaml", scenario)
    expect(notice).to_contain_text(f"Today is its arm {markup}")
    enter(tab, "Other key", "description")
    expect(field(tab, "description")).to_have_value(markup)
    assert markup not in download(tab, "Download the one page", tmp_path).read_text("utf-8")
    assert (tab.locator("img[src=x]").count(), tab.title()) == (0, "twin explore")
    button(tab, "Undo").click()
    expect(field(tab, "Cap")).to_have_value("9")
    expect(field(tab, "Threshold")).to_have_value("0.7")
