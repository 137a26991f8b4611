"""The reading page's browser tests again, in the Firefox on the PATH. Run them with `make check-firefox`.

Playwright drives an ordinary Firefox through WebDriver BiDi, in a fresh profile.
"""

import os
from shutil import which

import pytest
from playwright.sync_api import sync_playwright

from tests.reading.test_page import *  # noqa: F403
from tests.reading.test_slide_page import *  # noqa: F403
from tests.reading.test_volume_page import *  # noqa: F403

# Nothing but the page may use the network. Playwright's profile already has updates and safe browsing off.
OFFLINE = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.topsites.contile.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.server": "",
    "toolkit.telemetry.unified": False,
}


@pytest.fixture(scope="module")
def browser():
    if not (path := which("firefox-esr") or which("firefox")):
        pytest.fail("Neither firefox-esr nor firefox is on the PATH. Install one, as with `apt install firefox-esr`.")
    # Firefox takes the dummy address of its remote settings only with this variable.
    environment = {**os.environ, "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with sync_playwright() as playwright:
        firefox = playwright.firefox.launch(
            channel="moz-firefox", executable_path=path, firefox_user_prefs=OFFLINE, env=environment
        )
        yield firefox
        firefox.close()
