"""The pages in real headless browsers. Needs `rooftrace`, `chromium` and `firefox-esr` on PATH, and Playwright."""

import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

# Playwright would emulate these, which an ordinary Firefox cannot do.
NO_EMULATION = {"color_scheme": "null", "reduced_motion": "null", "forced_colors": "null", "contrast": "null"}


@pytest.fixture(scope="session")
def browsers():
    with sync_playwright() as playwright:
        yield {
            "chromium": playwright.chromium.launch(executable_path=shutil.which("chromium")),
            "firefox": playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which("firefox-esr")),
        }


def is_followed(request):
    return request.is_navigation_request() and request.url.startswith("file:")


@pytest.fixture
def visit(browsers, tmp_path, request):
    """Opens what a command writes, and afterwards checks that it logged and fetched nothing."""
    kind = getattr(request, "param", "chromium")
    if kind == "firefox":
        page = browsers["firefox"].new_page(**NO_EMULATION)
    else:
        page = browsers["chromium"].new_page(has_touch=kind == "touch")
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on(
        "request",
        lambda sent: sent.url.startswith(("data:", "blob:")) or is_followed(sent) or complaints.append(sent.url),
    )

    def run(*words, name="report.html"):
        output = tmp_path / "out.html" if words[0] == "diff" else tmp_path / "out"
        subprocess.run(["rooftrace", *words, "-o", output], check=True, capture_output=True)
        page.goto((output if words[0] == "diff" else output / name).as_uri())
        return page

    yield run
    page.close()
    assert complaints == []
