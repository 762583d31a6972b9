#!/usr/bin/env bash
# Installs this project on a node, at the pinned versions, into ~/mce-env.
# The launcher files run it. It needs Python 3.11 or 3.12; set PYTHON if python3 is neither.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' || {
  echo "mce needs Python 3.11 or 3.12, and $python is $("$python" -V). Set PYTHON." >&2
  exit 1
}
# Debian and Ubuntu ship venv apart from Python.
"$python" -c 'import ensurepip' 2>/dev/null ||
  { sudo apt-get update && sudo apt-get install -y python3-venv; }
"$python" -m venv ~/mce-env
~/mce-env/bin/pip install -c "$project/constraints.txt" "$project" "$@"
line='export PATH="$HOME/mce-env/bin:$PATH"'
grep -qxF "$line" ~/.bashrc 2>/dev/null || echo "$line" >> ~/.bashrc
