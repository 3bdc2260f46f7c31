"""Uses a report's page in Chromium, and prints what it has seen as JSON."""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

_WIDTH_OF_LOAD = """() => [...document.querySelectorAll("g.slice")]
    .find((each) => each.textContent === "load")
    .querySelector("path").getBoundingClientRect().width"""
_BACKGROUND = "() => document.querySelector('.chart .main-svg').style.background"


def use(page, path):
    seen = {"requests": [], "errors": [], "sorted": [], "backgrounds": {}}
    page.on("request", lambda request: seen["requests"].append(request.url.rpartition("/")[2]))
    page.on("pageerror", lambda error: seen["errors"].append(str(error)))
    page.on("console", lambda message: seen["errors"].append(message.text))
    page.goto(path.as_uri())
    page.wait_for_selector("[data-kind=memory] path.js-line")
    charts = page.locator(".chart:has(svg)").all()
    seen["charts"] = [each.get_attribute("data-kind") for each in charts]
    seen["foreign"] = page.locator("main :is(img, a, script)").count()
    seen["blocks"] = page.locator("g.slice").all_text_contents()

    width = page.evaluate(_WIDTH_OF_LOAD)
    page.locator("g.slice", has_text="load").click(force=True)
    page.wait_for_function(f"() => ({_WIDTH_OF_LOAD})() > {3 * width}")
    seen["width_of_load"] = [width, page.evaluate(_WIDTH_OF_LOAD)]

    ops = page.locator("h3:text-is('Ops') + div")
    for _ in range(2):
        ops.get_by_role("button", name="total").click()
        seen["sorted"].append(ops.locator("td:first-child").all_text_contents())

    light = seen["backgrounds"]["light"] = page.evaluate(_BACKGROUND)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"() => ({_BACKGROUND})() !== {json.dumps(light)}")
    seen["backgrounds"]["dark"] = page.evaluate(_BACKGROUND)
    return seen


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(color_scheme="light")
        page.set_default_timeout(120_000)
        print(json.dumps(use(page, Path(sys.argv[1]))))
