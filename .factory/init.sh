#!/bin/sh
# Builds .venv with the project and its development tools, at the pinned versions. Safe to run again.
set -eu
cd "$(dirname "$0")/.."

if ! .venv/bin/python -m pip --version > /dev/null 2>&1; then
  for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 ""; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null && break
  done
  if [ -z "$python" ]; then
    echo "fleet-rlm needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python" >&2
    exit 2
  fi
  if ! "$python" -m venv .venv; then
    echo "Could not make .venv. On Debian and Ubuntu: sudo apt-get install python3-venv" >&2
    exit 2
  fi
fi
echo "Installing fleet-rlm into .venv ..." >&2
# With several indexes pip may warn once for each package, so what it says is shown only if it fails.
if ! said=$(.venv/bin/python -m pip install --quiet --no-input --disable-pip-version-check \
  --constraint constraints.txt --editable '.[dev]' 2>&1); then
  printf '%s\n' "$said" >&2
  exit 1
fi
