#!/bin/sh
# Installs what the tests need and pip cannot supply. Where that fails, those tests skip (in CI they fail).
set -u

from_apt() {
    command -v apt-get >/dev/null || return 1
    if [ "$(id -u)" = 0 ]; then as_root=env; else as_root="sudo -n env"; fi
    $as_root apt-get update -qq && $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

if ! command -v chromium >/dev/null && ! command -v google-chrome >/dev/null; then
    from_apt chromium || .venv/bin/playwright install chromium || echo "No browser could be installed." >&2
fi

command -v bwrap >/dev/null || from_apt bubblewrap || echo "Bubblewrap could not be installed." >&2
if ! command -v apptainer >/dev/null && [ ! -x .venv/apptainer/bin/apptainer ]; then
    command -v micromamba >/dev/null &&
        micromamba create --yes --quiet --prefix "$PWD/.venv/apptainer" --channel conda-forge apptainer >/dev/null ||
        echo "Apptainer could not be installed: that needs micromamba." >&2
fi
command -v java >/dev/null || from_apt default-jre-headless || echo "Java, for METEOR, could not be installed." >&2
