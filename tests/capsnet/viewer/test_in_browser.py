"""Both pages in Chromium."""

import re
import shutil
import threading
from contextlib import contextmanager
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from playwright.sync_api import expect, sync_playwright

from viewer_support import MARKUP, viewing

CHROMIUM = shutil.which("chromium")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
MIDDLE = 580, 350
"""Of the 3D view."""
OPENS = """address => new Promise(answer => {
    const socket = new WebSocket(address.replace("http", "ws"));
    socket.onopen = () => answer(true);
    socket.onerror = () => answer(false);
})"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


@pytest.fixture(autouse=True)
def no_other_browser(monkeypatch):
    monkeypatch.setenv("BROWSER", "true")


@contextmanager
def opened(browser, path):
    """The page, which must have no error, ask for nothing but itself, and keep names as text."""
    page = browser.new_page(viewport={"width": 1000, "height": 700}, device_scale_factor=0.5)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    with page, viewing(path) as (_, address):
        page.goto(address)
        expect(page.locator(".pictures h1")).to_have_text(MARKUP)
        yield page
        assert page.evaluate("window.injected") is None
        assert page.locator("img[src=x], strong").count() == 0
    assert errors == []
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [address]


def control(page, label):
    return page.get_by_text(label, exact=True).locator("xpath=ancestor::div[.//input][1]").locator("input:visible")


def choose(page, label, option):
    control(page, label).click()
    page.get_by_role("option", name=option).click()


def picture(page, name):
    return page.locator(f'.pictures img[alt="{name}"]')


@contextmanager
def changing(*pictures):
    before = [each.get_attribute("src") for each in pictures]
    yield
    for each, source in zip(pictures, before, strict=True):
        expect(each).not_to_have_attribute("src", source)


def test_a_data_set_can_be_browsed_but_not_by_another_site(browser, two_models):
    with opened(browser, two_models.folder) as page:
        panel = page.locator(".pictures")
        expect(panel).to_contain_text(re.compile("Row 0 of train.*Label 0: box", re.DOTALL))
        with changing(*(picture(page, name) for name in ("image", "depth", "mask"))):
            choose(page, "Model", f"1: {MARKUP}")
        expect(panel).to_contain_text(f"Label 1: {MARKUP}")
        page.get_by_role("button", name="Next").first.click()
        expect(panel).to_contain_text("Row 3 of train")

        with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as site, browser.new_page() as other:
            threading.Thread(target=site.serve_forever, daemon=True).start()
            other.goto(f"http://127.0.0.1:{site.server_port}/")
            site.shutdown()
            assert not other.evaluate(OPENS, page.url)


def test_a_run_follows_the_pose_and_the_capsule_sliders(browser, two_model_run):
    with opened(browser, two_model_run) as page:
        panel = page.locator(".pictures")
        expect(panel).to_contain_text("box at yaw 30°, pitch 15°, roll 0°")
        with changing(picture(page, "Decoded")):
            control(page, "Dimension 15").fill("0.6")
        control(page, "Scale").fill("0")
        control(page, "Roll (°)").fill("90")
        expect(panel).to_contain_text("roll 90°")
        choose(page, "Model", f"1: {MARKUP}")
        expect(panel).to_contain_text(f"{MARKUP} at yaw 30°")

        with changing(*(picture(page, name) for name in ("Render", "Reconstruction", "Pass 3"))):
            page.mouse.move(*MIDDLE)
            page.mouse.down()
            page.mouse.move(MIDDLE[0] + 60, MIDDLE[1], steps=2)
            page.mouse.up()
        expect(panel).not_to_contain_text("at yaw 30°")
