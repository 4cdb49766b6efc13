"""The report, the page of a comparison and the index of an archive."""

import re
import shutil

import pypdfium2
import pytest
from playwright.sync_api import expect
from samples import JOB, PAGES, PAIR, SAMPLE, SERVING, Events, in_firefox_too, product, synthetic


def printed(page):
    return [sheet.get_textpage().get_text_range() for sheet in pypdfium2.PdfDocument(page.pdf(format="A4"))]


def visible_rows(page):
    return page.locator("#operators tbody:visible")


@in_firefox_too
def test_sorting_by_keyboard(visit):
    page = visit("report", *SAMPLE)
    heading = page.locator("#operators th", has_text="calls")
    column = heading.evaluate("heading => heading.cellIndex") + 1
    heading.locator("button").focus()
    for descending in (True, False):
        page.keyboard.press("Enter")
        calls = [int(text) for text in page.locator(f"#operators td:nth-child({column})").all_text_contents()]
        assert calls == sorted(calls, reverse=descending) and len(set(calls)) > 1


@in_firefox_too
def test_searching_and_toggling_a_family(visit):
    page = visit("report", *SAMPLE)
    page.locator("#operators").get_by_role("searchbox").fill("CAUSAL")
    expect(visible_rows(page)).to_have_count(2)
    page.locator("#roofline .wide .key[data-family=attention] circle").first.click()
    expect(visible_rows(page)).to_have_count(0)
    expect(page.locator("#roofline .mark[data-family=attention]:visible")).to_have_count(0)


@in_firefox_too
def test_a_mark_shows_its_rates_and_finds_its_row(visit):
    page = visit("report", *SAMPLE)
    mark = page.locator("#roofline .wide .mark[data-family=attention]").last
    mark.hover()
    expect(page.locator("#tip")).to_contain_text("fp32[4,4,256,64]")
    expect(page.locator("#tip")).to_contain_text("TFLOP/s")
    mark.click()
    expect(page.locator("tbody.found dl")).to_contain_text("2·B·Hq·pairs")
    expect(page.locator("tbody.found")).to_be_in_viewport()


@in_firefox_too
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


@in_firefox_too
def test_the_archive_index_filters(visit):
    page = visit("batch", "testdata/oracle/gloo-4-ranks", name="index.html")
    page.locator("#traces").get_by_role("searchbox").fill("rank-2")
    expect(page.locator("#traces tbody:visible")).to_have_count(1)


@pytest.fixture
def norm_between_products(tmp_path):
    norm = [(["Norm_0"], name, [[16, 559, 1024]], 100) for name in ("aten::pow", "aten::rsqrt", "aten::neg")]
    return synthetic(tmp_path / "norm.json", [product(1000), *norm, product(2000)])


@in_firefox_too
def test_a_fix_selects_its_rows_points_and_stretches(visit, norm_between_products):
    page = visit("report", norm_between_products)
    page.locator("#fixes h3 a").first.click()
    expect(visible_rows(page)).to_have_count(3)
    expect(page.locator("#operators")).to_be_in_viewport()
    expect(page.locator("#roofline .wide .mark.faint")).to_have_count(2)
    expect(page.locator(".zoomable")).to_have_attribute("data-selected", "3")
    page.get_by_role("button", name="Clear").click()
    expect(visible_rows(page)).to_have_count(5)


@pytest.mark.parametrize(
    ("query", "rows"), [("mul", 2), ("16x559", 3), ("Norm", 3), ("formula", 0), ("ATEN::*mm", 2), ("*orm_0", 3)]
)
def test_search_finds_what_a_row_is_known_by(visit, norm_between_products, query, rows):
    page = visit("report", norm_between_products)
    page.locator("#operators").get_by_role("searchbox").fill(query)
    expect(visible_rows(page)).to_have_count(rows)


@in_firefox_too
def test_the_timeline_zooms_and_moves(visit, norm_between_products):
    page = visit("report", norm_between_products)
    timeline = page.locator(".zoomable")
    whole = int(timeline.get_attribute("data-span"))
    assert whole == 320_000
    page.get_by_role("button", name="Zoom in").click()
    expect(timeline).to_have_attribute("data-span", str(whole // 2))
    timeline.locator("canvas").press("ArrowRight")
    expect(timeline).to_have_attribute("data-from", str(whole // 4 + whole // 8))
    timeline.locator("canvas").hover(position={"x": 600, "y": 45})
    expect(page.locator("#tip")).to_contain_text("100 µs")


def test_a_module_keeps_its_marks_and_its_own_time(visit, tmp_path):
    calls = [(["Outer_0"], "mine::unknown", [[8]], 95), product(1000, 5, ["Outer_0", "Inner_0"])]
    page = visit("report", synthetic(tmp_path / "t.json", calls))
    rows = page.locator("#modules tbody:visible")
    expect(rows.first).to_contain_text("95% unmodeled")
    expect(rows.filter(has_text="its own operators")).to_contain_text("95 µs")
    page.locator("#modules th", has_text="name").get_by_role("button").click()
    page.locator("#modules th", has_text="name").get_by_role("button").click()
    expect(rows.locator("td:first-child")).to_have_text(["Outer_0", "Inner_0", "(its own operators)"])
    page.locator("#modules").get_by_role("searchbox").fill("inner")
    expect(rows.locator("td:first-child")).to_have_text(["Outer_0", "Inner_0"])


def test_the_index_keeps_marks_and_compares_like_with_like(visit, tmp_path):
    synthetic(tmp_path / "in/partly.json", [product(1000, 5), (None, "mine::unknown", [[8]], 94)])
    synthetic(tmp_path / "in/roofless.json", [product(1000)], device={"id": 0, "name": "Mine"})
    page = visit("batch", tmp_path / "in", "testdata/jobs/ddp-host", name="index.html")
    # 2 GFLOP in 100 µs, against 989.4 TFLOP/s.
    expect(page.locator("#traces tbody", has_text="partly")).to_contain_text("≥2.0%")
    expect(page.locator("#jobs tbody")).to_have_count(3)
    titles = page.locator("#jobs th").all_text_contents()
    job = page.locator("#jobs tbody", has_text="ddp-host").locator("td")
    expect(job.nth(titles.index("straggler"))).not_to_be_empty()
    roofless = page.locator("#jobs tbody", has_text="roofless").locator("td")
    expect(roofless.nth(titles.index("plan saves"))).to_have_text("-")


def test_the_index_links_its_reports_and_tells_devices_apart(visit, tmp_path):
    cards = ["A30", "A10G", "L4", "L40S", "A10", "A40", "L40", "L20", "A2", "H100 80GB HBM3"]
    for day, card in enumerate(cards):
        base = (1_750_000_000 + day * 86_400) * 10**9
        device = {"id": 0, "name": f"NVIDIA {card}"}
        synthetic(tmp_path / f"in/{day}.json", [product(1000, 500 + day)], device, baseTimeNanoseconds=base)
    page = visit("batch", tmp_path / "in", "--report", name="index.html")
    marks = page.locator("[data-name=step-time] .wide .mark")
    looks = marks.evaluate_all("all => all.map(({firstElementChild: it}) => it.tagName + it.getAttribute('fill'))")
    assert len(set(looks)) == len(cards)
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator("#jobs a").first).to_be_in_viewport(ratio=1)
    page.set_viewport_size({"width": 1280, "height": 800})
    marks.first.hover()
    expect(page.locator("#tip")).to_contain_text("500 µs")
    marks.first.click()
    expect(page.locator("h1")).to_have_text("0")


def test_the_warning_link_counts_every_warning(visit, tmp_path):
    shutil.copytree(JOB, tmp_path / "job")
    sorted((tmp_path / "job").glob("*.gz"))[-1].write_bytes(b"\x1f\x8b not gzip")
    page = visit("report", tmp_path / "job")
    count = page.locator("#trust td:first-child").all_text_contents().count("warning")
    expect(page.locator("#trust")).to_contain_text("left out")
    assert count > 1
    expect(page.locator(".verdict a")).to_have_text(f"Read the {count} warnings first")


def test_an_assumption_is_named_at_the_top(visit):
    expect(visit("report", *SERVING).locator("header")).to_contain_text("rests on an assumption")


def test_print_repeats_headings_and_says_what_it_leaves_out(visit, tmp_path):
    page = visit("report", synthetic(tmp_path / "t.json", [product(1000 + rows, 200 - rows) for rows in range(100)]))
    page.add_style_tag(content="#operators td { height: 80px }")
    sheets = [text for text in printed(page) if re.search(r"^\d+ bf16 1 ", text, re.MULTILINE)]
    assert len(sheets) > 1 and all("dtype calls time" in text for text in sheets)
    assert "The first 40 of 100 rows" in "".join(printed(page))
    page.locator("#operators").get_by_role("searchbox").fill("109")
    text = "".join(printed(page))
    # Where a row's name comes in a PDF's text depends on where the sheets break.
    assert "10 of 100 rows are selected" in text and len(re.findall(r" bf16 1 \d+ µs", text)) == 10


def test_a_printed_leaf_lines_up_with_its_siblings(visit):
    page = visit("report", *SAMPLE)
    page.emulate_media(media="print")
    left = """cell => {
        const range = document.createRange();
        range.selectNodeContents(cell.querySelector("button") ?? cell);
        return range.getBoundingClientRect().left;
    }"""
    leaf, parent = (
        page.locator("#modules td", has_text=name).first.evaluate(left) for name in ("Embedding_0", "Block_0")
    )
    assert leaf == pytest.approx(parent, abs=0.5)


def test_a_saved_chart_is_what_the_page_shows(visit):
    page = visit("report", *SAMPLE)
    page.emulate_media(color_scheme="dark")
    page.locator("#roofline .wide .key[data-family=attention] circle").first.click()
    with page.expect_download() as saved:
        page.locator("#roofline").get_by_role("button", name="Save SVG").click()
    svg = saved.value.path().read_text()
    assert re.search(r'<rect [^>]*fill="([^"]*)"', svg)[1] == "rgb(20, 24, 31)"
    assert 'data-family="matmul"' in svg and 'data-family="attention"' not in svg


@in_firefox_too
@pytest.mark.parametrize("words", PAGES, ids=lambda words: " ".join(words[:2]))
def test_every_page_fits_a_phone_and_has_nothing_empty(visit, words):
    page = visit(*words, name="index.html" if words[0] == "batch" else "report.html")
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    if words[0] == "report":
        page.locator("#row-0 button").click()
        box = page.locator("#row-0 dl").bounding_box()
        assert box["x"] + box["width"] <= 390
    # Firefox keeps some of the width for its scroll bar.
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    sizes = "all => all.map(text => text.getAttribute('font-size') * text.ownerSVGElement.getScreenCTM().a)"
    assert min(page.locator("svg text:visible").evaluate_all(sizes)) >= 10
    for section in page.locator("section").all():
        assert section.locator("table, svg, li").count() > 0
    assert not re.search("`|no timed work", page.locator("body").inner_text())


def test_many_rows_stay_low_and_every_point_leads_somewhere(visit, tmp_path):
    calls = [product(1000 + rows, 900 - rows) for rows in range(700)] + [(None, "mine::unknown", [[8]], 1000)]
    page = visit("report", synthetic(tmp_path / "t.json", calls))
    assert max(visible_rows(page).evaluate_all("all => all.map(row => row.offsetHeight)")) < 60
    rows = page.locator("#roofline .mark").evaluate_all("all => all.map(mark => Number(mark.dataset.row))")
    assert max(rows) == visible_rows(page).count() - 1 == 599


def test_the_keyboard_passes_charts_and_back_returns(visit):
    page = visit("report", *SAMPLE)
    assert page.locator("#roofline .wide [tabindex='0']").count() == 2
    page.locator("#roofline .wide .mark[tabindex='0']").focus()
    page.keyboard.press("Tab")
    expect(page.locator("#roofline").get_by_role("button", name="Save SVG")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#tip")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#tip")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.locator("tbody.found")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("tbody.found")).to_have_count(0)
    expect(page.locator("#roofline")).to_be_in_viewport()


def test_no_two_rows_read_alike(visit):
    names = visible_rows(visit("report", *SAMPLE)).locator("tr:first-child td:nth-child(2)").all_text_contents()
    assert len(set(names)) == len(names) > 20


def test_a_ranks_page_names_its_job(visit):
    page = visit("batch", JOB, "--report", name="index.html")
    page.locator("#jobs a").first.click()
    expect(page.locator("h1")).to_have_text("ddp-host")
    page.go_back()
    page.locator("#changes a").first.click()
    expect(page.locator("h1")).to_have_text("ddp-host")
    page.go_back()
    page.locator("#traces a").first.click()
    expect(page.locator("h1")).to_contain_text("ddp-host/rank")


@in_firefox_too
def test_a_diff_has_a_page(visit, tmp_path):
    base, new = (synthetic(tmp_path / f"{name}.json", [product(1000, time)]) for name, time in (("a", 100), ("b", 80)))
    page = visit("diff", base, new)
    expect(page.locator(".verdict")).to_contain_text("1.25× faster")
    expect(page.locator("[data-name=waterfall] .wide")).to_contain_text("-20 µs")
    expect(page.locator("[data-name=operators] .wide")).to_contain_text("80 µs, -20.0%")
    expect(page.locator("#overlay .wide .mark").last.locator("circle")).to_have_attribute("fill", "none")


@in_firefox_too
def test_arrow_keys_follow_a_sort(visit):
    page = visit("report", *SAMPLE)
    page.locator("#operators th", has_text="name").get_by_role("button").click()
    buttons = page.locator("#operators td button")
    buttons.first.focus()
    page.keyboard.press("ArrowDown")
    expect(buttons.nth(1)).to_be_focused()


@in_firefox_too
def test_a_module_opens_during_a_search(visit):
    page = visit("report", *SAMPLE)
    page.locator("#modules").get_by_role("searchbox").fill("Block_0")
    norms = page.locator("#modules tbody:visible", has_text="RMSNorm")
    expect(norms).to_have_count(0)
    page.locator("#modules").get_by_role("button", name="Block_0").click()
    expect(norms).to_have_count(2)


@in_firefox_too
def test_back_and_reload_keep_the_fix_and_the_focus(visit, norm_between_products):
    page = visit("report", norm_between_products)
    fix = page.locator("#fixes h3 a").first
    fix.press("Enter")
    page.get_by_role("link", name="on the timeline").click()
    page.reload()
    expect(visible_rows(page)).to_have_count(3)
    expect(page.locator("#selection")).to_be_visible()
    page.evaluate("history.go(-2)")
    expect(visible_rows(page)).to_have_count(5)
    expect(fix).to_be_focused()


@pytest.mark.parametrize("cold_start_us", [0, 100_000])
def test_a_page_keeps_to_figures_per_step(visit, tmp_path, cold_start_us):
    trace = Events()
    trace.add("cuda_driver", "cuModuleLoadData", 1001, cold_start_us)
    now = 1000
    for step in range(5):
        start = now
        now += cold_start_us if step == 0 else 0
        for _ in range(4):
            trace.run("aten::mm", [[1000, 1001], [1001, 1000]], now + 2, now + 5, 620)
            now += 625
        trace.add("user_annotation", f"ProfilerStep#{step}", start, now - start)
    page = visit("report", trace.save(tmp_path / "t.json"))
    expect(page.locator("#fixes li").first).to_contain_text("2.48 ms per step")
    cells = page.locator("#row-0 tr").first.locator("td").all_text_contents()
    assert "4" in cells and "2.48 ms" in cells
    expect(page.locator("#operators")).to_contain_text("Times and counts are per step.")
    assert "whole run" not in page.locator("body").inner_text()


@pytest.mark.parametrize("words", PAGES, ids=lambda words: " ".join(words[:2]))
def test_a_phone_shows_each_cell_and_subtitle_whole(visit, words):
    page = visit(*words, name="index.html" if words[0] == "batch" else "report.html")
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    too_wide = "all => all.filter(it => it.scrollWidth > it.clientWidth + 1).map(it => it.innerText)"
    assert page.locator(".scroll, td").evaluate_all(too_wide) == []
    if words[0] == "report":
        subtitle = " ".join(page.locator("[data-name=steps] .narrow text").all_text_contents())
        assert page.locator("[data-name=steps] .wide text").nth(1).text_content() in subtitle


def test_one_long_layer_keeps_the_page_small(visit, tmp_path):
    trace = Events()
    for number in range(32_000):
        now = 1000 + 10 * number
        layer, position = divmod(number, 16_000)
        if position == 0:
            trace.add("python_function", f"nn.Module: DecoderLayer_{layer}", now - 1, 160_000 - 1)
        trace.run("aten::mm", [[8 + position, 64], [64, 64]], now, now + 3, 9, kernel=f"gemm_{'x' * 80}_{position}")
    visit("report", trace.save(tmp_path / "t.json"))
    assert (tmp_path / "out/report.html").stat().st_size < 3_000_000


def test_the_markdown_opens_short_and_has_its_pictures(visit, tmp_path):
    visit("report", *SAMPLE)
    opening, details = (tmp_path / "out/report.md").read_text().split("## Details")
    assert len(opening.splitlines()) < 40 and "![" not in opening
    pictures = re.findall(r"\]\((\w+\.png)\)", details)
    assert len(pictures) > 3 and all((tmp_path / "out" / name).is_file() for name in pictures)


def test_a_comparison_of_jobs_is_titled_by_their_folders(visit):
    expect(visit("diff", JOB, JOB).locator("h1")).to_have_text("ddp-host → ddp-host")
    expect(visit("diff", *PAIR, "--name", "old", "--name", "new").locator("h1")).to_have_text("old → new")
