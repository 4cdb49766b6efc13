"""What the timeline says of a block and of a gap. All traces are synthetic."""

import pytest
from playwright.sync_api import expect
from samples import Events, by_touch, in_firefox_too

MATRICES = [[1000, 1000], [1000, 1000]]
LANE_HEIGHT = 30


@pytest.fixture
def pause_in_step_3(tmp_path):
    """Five steps wait 500 µs for `prepare`, and then run a matmul of 500 µs. Step 3 also collects garbage."""
    trace = Events()
    now = 1000
    for step in range(5):
        start = now
        if step == 3:
            trace.add("python_function", "<built-in function collect>", now, 20_000)
            trace.add("gc", "Python GC", now, 20_000)
            trace.add("user_annotation", "Python GC", now, 20_000)
            now += 20_000
        trace.add("python_function", "train.py(9): prepare", now, 490)
        trace.add("python_function", "nn.Module: Head_0", now + 491, 8)
        trace.add("python_function", "train.py(20): forward", now + 492, 6)
        trace.run("aten::mm", MATRICES, now + 493, now + 500, 500, kernel="my_gemm")
        trace.add("cuda_runtime", "cudaDeviceSynchronize", now + 500, 500)
        now += 1000
        trace.add("user_annotation", f"ProfilerStep#{step}", start, now - start)
    return trace.save(tmp_path / "t.json")


def lane_names(page):
    return page.evaluate("pageTimeline.lanes.map(lane => lane.name)")


def point_in(page, lane, share):
    width = page.locator("canvas").bounding_box()["width"]
    return {"x": width * share, "y": LANE_HEIGHT * (lane_names(page).index(lane) + 0.4)}


@in_firefox_too
def test_a_block_and_a_gap_say_what_they_are(visit, pause_in_step_3):
    page = visit("report", pause_in_step_3)
    page.locator("canvas").hover(position=point_in(page, "stream 7", 0.8))
    for text in ("matmul 1000×1000×1000", "kernel my_gemm", "in Head_0", "aten::mm in forward (train.py:20)"):
        expect(page.locator("#tip")).to_contain_text(text)
    page.locator("canvas").hover(position=point_in(page, "idle", 0.3))
    for text in ("500 µs", "Python", "prepare (train.py:9)", "until my_gemm"):
        expect(page.locator("#tip")).to_contain_text(text)


@in_firefox_too
def test_the_keyboard_picks_a_block_and_opens_its_row(visit, pause_in_step_3):
    page = visit("report", pause_in_step_3)
    for _ in range(lane_names(page).index("stream 7") + 1):
        page.locator("canvas").press("ArrowDown")
    expect(page.locator("#tip")).to_contain_text("kernel my_gemm")
    page.keyboard.press("Enter")
    expect(page.locator("tbody.found")).to_contain_text("matmul 1000×1000×1000")


@by_touch
def test_a_first_tap_describes_and_a_second_opens_the_row(visit, pause_in_step_3):
    page = visit("report", pause_in_step_3)
    page.locator("canvas").tap(position=point_in(page, "stream 7", 0.7))
    expect(page.locator("#tip")).to_contain_text("kernel my_gemm")
    expect(page.locator("tbody.found")).to_have_count(0)
    page.locator("canvas").tap(position=point_in(page, "stream 7", 0.9))
    expect(page.locator("tbody.found")).to_have_count(1)


def test_a_fix_leads_to_its_step_and_save_keeps_the_view(visit, pause_in_step_3):
    page = visit("report", pause_in_step_3)
    headline = page.locator("#timeline .controls span").first
    expect(headline).to_contain_text("typical")
    page.locator("#fixes li", has_text="garbage").locator("h3 a").click()
    expect(headline).to_contain_text("Step 3")

    page.get_by_role("button", name="Zoom in").click()
    with page.expect_download() as saved:
        page.locator("#timeline").get_by_role("button", name="Save SVG").click()
    svg = saved.value.path().read_text()
    # The step runs from 3 to 24 ms, so half of it around its middle runs from 8.25 to 18.75 ms.
    assert "counted by fix" in svg and ">10 ms<" in svg and ">20 ms<" not in svg


@pytest.mark.parametrize(("steps_ahead", "host_lane"), [(0.9, "host"), (3, "host, 5.88 ms earlier")])
def test_the_host_lane_has_the_steps_own_launches(visit, tmp_path, steps_ahead, host_lane):
    trace = Events()
    for step in range(8):
        launched = 1000 + 2000 * step
        trace.add("user_annotation", f"ProfilerStep#{step}", launched - 120, 2000)
        trace.run(
            "aten::mm", [[1000 + step, 1000], [1000, 1000]], launched - 1, launched + 2000 * steps_ahead - 120, 2000
        )
    page = visit("report", trace.save(tmp_path / "t.json"))
    assert host_lane in lane_names(page)
    own_blocks = "pageTimeline.lanes[0].blocks.filter(block => block.kind.name !== 'another step').length"
    assert page.evaluate(own_blocks) == 1


def test_collectives_that_overlap_get_a_lane_each(visit, tmp_path):
    trace = Events()
    trace.add("user_annotation", "ProfilerStep#1", 1000, 2000)
    for thread, start in ((2, 1100), (3, 1300)):
        sizes = {"Input Dims": [[250_000]], "Input type": ["float"]}
        trace.add("user_annotation", "gloo:all_reduce", start, 1700, tid=thread, **sizes)
    page = visit("report", trace.save(tmp_path / "t.json"))
    for lane in ("collectives", "collectives (2)"):
        page.locator("canvas").hover(position=point_in(page, lane, 0.6))
        expect(page.locator("#tip")).to_contain_text("all_reduce 1.00 MB")
    # Together they run from 1100 to 3000 µs.
    expect(page.locator("#communication")).to_contain_text("1.90 ms in them")
