"""`report.html` in headless Chromium, with no network."""

import os
import shutil
from unittest import mock

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from gccg_ros.cli.report import Report
from ros_harness import loopback_only
from support import gccg, summary

HOSTILE = '<img src=x onerror="document.title=1"> & <script>document.title=2'


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium and chromium-driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--no-proxy-server",
    ):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with (
        mock.patch.dict(os.environ, no_proxy="localhost"),
        loopback_only(),
        webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver,
    ):
        yield driver


def position(browser):
    return browser.find_element("id", "position").text


def test_it_plays_offline_and_shows_names_as_text(browser, drive, tmp_path):
    own = shutil.copytree(drive, tmp_path / HOSTILE)
    (own / "image_02/data/0000000003.png").write_bytes(b"")
    gccg("run", own, "--map", own / "aerial.tif", "--out", tmp_path / "out")
    browser.get(shutil.copy(tmp_path / "out/report.html", tmp_path / "alone.html").as_uri())
    assert browser.find_element("tag name", "h1").text == HOSTILE and browser.title.startswith(
        HOSTILE
    )
    assert (
        f"{HOSTILE}/image_02/data/0000000003.png is corrupt"
        in browser.find_element("tag name", "body").text
    )
    widths = "return [...document.images].map((image) => image.naturalWidth)"
    WebDriverWait(browser, 30).until(lambda _: all(browser.execute_script(widths)))
    assert len(browser.execute_script(widths)) == 7

    first = browser.find_element("id", "overhead").get_attribute("src")
    browser.find_element("id", "slider").send_keys(Keys.END)
    assert (
        position(browser).startswith("Frame 7:")
        and browser.find_element("id", "overhead").get_attribute("src") != first
    )
    browser.find_element("id", "play").click()
    WebDriverWait(browser, 30, 0.03).until(lambda _: not position(browser).startswith("Frame 7:"))
    assert not browser.get_log("browser")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")


def test_a_page_of_5000_frames_is_no_larger_than_one_of_300(browser, drive_run, tmp_path):
    report, pictures = Report(5000), {"camera": np.zeros((8, 8, 3), np.uint8)}
    for number in range(0, 5000, report.stride):
        report.add(number, "</script>", pictures)
    skipped = [{"frame": n, "reason": f"/{HOSTILE}: {n}"} for n in range(5000)]
    report.write(tmp_path / "long.html", summary(drive_run) | {"frames": 5000, "skipped": skipped})
    browser.get((tmp_path / "long.html").as_uri())
    browser.find_element("id", "slider").send_keys(Keys.END)
    assert position(browser) == "Frame 4998: </script>"
    assert browser.execute_script("return document.querySelectorAll('*').length") < 1000
