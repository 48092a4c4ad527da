"""The dashboard in real Chromium."""

from contextlib import ExitStack, contextmanager

from playwright.sync_api import expect, sync_playwright

from edgeguard.dashboard.server import serving
from edgeguard.dashboard.settings import Credentials, Settings
from support.waiting import free_port, need

LOGIN = {"username": "operator", "password": "open sesame"}
expect.set_options(timeout=30_000)

_RECORD_TEXTS = """selector => {
    window.seen = new Set();
    const note = () => document.querySelectorAll(selector).forEach((each) => seen.add(each.textContent));
    new MutationObserver(note).observe(document.body, {subtree: true, childList: true, characterData: true});
    note();
}"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


class Dashboard(ExitStack):
    """It comes back at the same address and with the same history after `close` and `start`."""

    def __init__(self, broker, folder):
        super().__init__()
        login, listen = Credentials(*LOGIN.values()), f"127.0.0.1:{free_port()}"
        self._settings = Settings(broker.url, folder / "dashboard", listen=listen, login=login, buttons=True)
        self.start()

    def start(self):
        self.address = self.enter_context(serving(self._settings))


@contextmanager
def opened(browser, address, **options):
    """Fails its test on a script error, a dialog, a breach of the content policy or a request elsewhere."""
    problems, origin = [], address.partition("#")[0]
    with browser.new_context(http_credentials=LOGIN, timezone_id="Asia/Taipei", **options) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Failed to load" in line.text or problems.append(line.text))
        page.on("request", lambda ask: ask.url.startswith((origin, "data:")) or problems.append(ask.url))
        page.on("response", lambda answer: answer.status != 500 or problems.append(answer.url))
        page.goto(address)
        yield page
    assert problems == []


def record_texts(page, selector):
    """Gives a function that returns all that these elements have said since now, however briefly."""
    page.evaluate(_RECORD_TEXTS, selector)
    return lambda: "\n".join(page.evaluate("[...seen]"))


def press(page, label, **choices):
    page.get_by_role("button", name=label).click()
    for field, value in choices.items():
        page.locator(f"select[name={field.rstrip('_')}]").select_option(value)
    page.get_by_role("button", name="Confirm").click()


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 360
