#!/bin/sh
# Installs the last commit as a new user would, from a wheel and from a git URL, outside the checkout.
# Takes minutes and needs the package index, so `make test` leaves it out. Set UV to uv's path to install faster.
set -eu

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"${PYTHON:-python3}" -m venv venv
python=$scratch/venv/bin/python

install() {
    if [ -n "${UV:-}" ]; then
        "$UV" pip install --quiet --python "$python" "$@"
    else
        "$python" -m pip install --quiet "$@"
    fi
}

check() {
    "$python" "$checkout/scripts/check_installed.py" "$scratch/clone" "$1"
    venv/bin/overread demo --out "$2" > "$2.log"
    test -s "$2/report.html"
    echo "$2: passed"
}

git clone --quiet "$checkout" clone
"$python" -m pip wheel --quiet --no-deps --wheel-dir dist ./clone
wheel=$(echo "$scratch"/dist/overread-*.whl)

# No constraints: a user gets the newest releases that pyproject.toml allows.
install "$wheel"
check "file://$wheel" wheel

install --no-deps --force-reinstall "git+file://$scratch/clone"
check "git+file://localhost$scratch/clone" git
