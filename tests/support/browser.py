"""The pages' server in this process, and a person at a real browser."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from fleet_rlm.serving.host import Endpoint
from fleet_rlm.web.app import create_site
from fleet_rlm.web.cookie_auth import CookieAuth
from support.api import TOKEN, serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=\"document.title='ran'\">"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_WIDE, _NARROW = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


def site(root, token=TOKEN, *, given=False, **options):
    return serving(
        root,
        guard=lambda server: CookieAuth(create_site(server), Endpoint("", token, given, []), server.home),
        **options,
    )


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)


class Person:
    def __init__(self, browser, port):
        self.origin, self.faults = f"http://127.0.0.1:{port}", []
        self.page = page = browser.new_context(viewport=_WIDE, base_url=self.origin).new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", self.faults.append)
        page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        page.on("console", lambda message: "Content Security" in message.text and self.faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith((self.origin, "data:")) or self.faults.append(request.url)
        )

    def open(self, path="/"):
        self.page.goto(f"{path}{'&' if '?' in path else '?'}token={TOKEN}")

    def press(self, name, within="body"):
        """Press a button, once its form has stopped showing that it is busy."""
        button = self.page.locator(within).get_by_role("button", name=name, exact=True)
        button.and_(self.page.locator("button:not([aria-busy] *)")).click()

    def unfold(self, summary):
        self.page.locator("summary").get_by_text(summary, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name).first.click()

    def type(self, label, text, within="body"):
        self.page.locator(within).get_by_label(label).filter(visible=True).first.fill(text)

    def sees(self, text, within="main"):
        expect(self.page.locator(within).first).to_contain_text(text, use_inner_text=True)

    def does_not_see(self, text, within="main"):
        expect(self.page.locator(within).first).not_to_contain_text(text, use_inner_text=True)

    def upload_plan(self, features):
        """Go from the Workbench to the page of a plan with these features."""
        self.open()
        self.page.get_by_label("A plan file").check()
        file = {"name": "plan.json", "mimeType": "application/json", "buffer": json.dumps(features).encode()}
        self.page.get_by_label("A features.json").set_input_files(file)
        self.press("Read the plan")
        self.sees("Start the mission")

    def looks_over(self, name):
        """Scan accessibility in both themes and on a narrow screen. With SCREENSHOTS set, pictures go there."""
        page = self.page
        assert page.title() != "ran" and not page.locator("img[src=x]").count()
        views = [("light", _WIDE, []), ("dark", _NARROW, ["color-contrast", "scrollable-region-focusable"])]
        for scheme, size, rules in views:
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            page.set_viewport_size(size)
            if folder := os.environ.get("SCREENSHOTS"):
                page.evaluate("scrollTo(0, 0)")
                page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=True, caret="initial")
            options = {"resultTypes": ["violations"], **({"runOnly": rules} if rules else {})}
            found = Axe().run(page, options=options).response["violations"]
            assert [
                (violation["id"], node["html"], node["failureSummary"])
                for violation in found
                for node in violation["nodes"]
            ] == []
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} scrolls sideways"
        page.emulate_media(color_scheme="light")
        page.set_viewport_size(_WIDE)
