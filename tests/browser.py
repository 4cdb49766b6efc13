"""The pages in real headless Chromium. Needs `rooftrace` and `chromium` on PATH, and Playwright."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

SAMPLE = ["testdata/sample.json.gz", "--device", "testdata/sample-cpu.toml"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens what a command writes, and afterwards checks that it logged and fetched nothing."""
    page, complaints = browser.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda sent: sent.url.startswith(("data:", "blob:")) or complaints.append(sent.url))

    def run(*words, name="report.html"):
        subprocess.run(["rooftrace", *words, "-o", tmp_path], check=True, capture_output=True)
        page.goto((tmp_path / name).as_uri())
        complaints.remove(page.url)
        return page

    yield run
    assert complaints == []


def visible_rows(page):
    return page.locator("#operators tbody:visible")


def test_sorting_by_keyboard(visit):
    page = visit("report", *SAMPLE)
    heading = page.locator("#operators th", has_text="calls")
    column = heading.evaluate("heading => heading.cellIndex") + 1
    heading.locator("button").focus()
    for descending in (True, False):
        page.keyboard.press("Enter")
        calls = [int(text) for text in page.locator(f"#operators td:nth-child({column})").all_text_contents()]
        assert calls == sorted(calls, reverse=descending) and len(set(calls)) > 1


def test_searching_and_toggling_a_family(visit):
    page = visit("report", *SAMPLE)
    page.get_by_role("searchbox").fill("CAUSAL")
    expect(visible_rows(page)).to_have_count(2)
    page.locator("#roofline .key[data-family=attention] circle").first.click()
    expect(visible_rows(page)).to_have_count(0)
    expect(page.locator("#roofline .mark[data-family=attention]:visible")).to_have_count(0)


def test_a_mark_shows_its_rates_and_finds_its_row(visit):
    page = visit("report", *SAMPLE)
    mark = page.locator("#roofline .mark[data-family=attention]").last
    mark.hover()
    expect(page.locator("#tip")).to_contain_text("fp32[4,4,256,64]")
    expect(page.locator("#tip")).to_contain_text("TFLOP/s")
    mark.click()
    expect(page.locator("tbody.found dl")).to_contain_text("2·B·Hq·pairs")
    expect(page.locator("tbody.found")).to_be_in_viewport()


def test_the_module_tree_opens(visit):
    page = visit("report", *SAMPLE)
    norms = page.locator("#modules tbody:visible", has_text="RMSNorm")
    expect(norms).to_have_count(0)
    page.locator("#modules").get_by_role("button", name="Block_0").click()
    expect(norms).to_have_count(2)


def test_charts_bring_their_font_and_can_be_saved(visit):
    page = visit("report", *SAMPLE)
    statuses = page.evaluate("document.fonts.ready.then(fonts => [...fonts].map(font => font.status))")
    assert "loaded" in statuses and "error" not in statuses
    for kind, magic in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        with page.expect_download() as saved:
            page.locator("#roofline").get_by_role("button", name=f"Save {kind}").click()
        assert saved.value.path().read_bytes().startswith(magic)


def test_dark_mode_reaches_the_charts_but_not_the_printer(visit):
    page = visit("report", "testdata/oracle/gloo-4-ranks")
    ground = page.locator("#communication rect").first
    page.emulate_media(color_scheme="dark")
    expect(ground).to_have_css("fill", "rgb(20, 24, 31)")
    page.emulate_media(media="print")
    expect(ground).to_have_css("fill", "rgb(255, 255, 255)")


def test_a_trace_without_shapes_says_what_to_do(visit):
    expect(visit("report", "testdata/oracle/bert_no_shapes.json.gz").locator("#trust")).to_contain_text("record_shapes")


def test_the_archive_index_filters(visit):
    page = visit("batch", "testdata/oracle/gloo-4-ranks", name="index.html")
    page.get_by_role("searchbox").fill("rank-2")
    expect(page.locator("#traces tbody:visible")).to_have_count(1)
