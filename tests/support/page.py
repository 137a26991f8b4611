"""Driving the reading page in a browser."""

from contextlib import contextmanager


@contextmanager
def tabs(browser, url, *, may_lose_server=False, **screen):
    """Gives a function that opens the link. A script error, a dialog or a request to another address fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 720}, **screen)
    problems, origin = [], url.split("?")[0]

    def logged(message):
        if message.type == "error" and not (may_lose_server and "Failed to load resource" in message.text):
            problems.append(message.text)

    def open_tab():
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", logged)
        page.on("request", lambda request: request.url.startswith((origin, "data:")) or problems.append(request.url))
        page.goto(url)
        return page

    try:
        yield open_tab
    finally:
        context.close()
    assert not problems, problems


def ready(page, text):
    page.locator("body[data-state=ready]", has_text=text).wait_for()


def control(page, name):
    return page.get_by_role("button", name=name, exact=True)


def pressed(page):
    return [node.get_attribute("aria-label") for node in page.locator("#panel [aria-pressed=true]").all()]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def drag(page, start, end, button="left"):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=2)
    page.mouse.up(button=button)


def submit_despite(page, warning):
    """See the page question an answer, and submit it anyway after the pause that guards against a double click."""
    assert warning in page.locator("#message").inner_text()
    page.wait_for_timeout(750)
    press(page, "Enter")
