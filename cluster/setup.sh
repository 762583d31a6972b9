#!/usr/bin/env bash
# Installs this project on a node, at the pinned versions, into ~/mce-env. Arguments are further
# packages. The launcher files run it. It needs Python 3.11 or later; set PYTHON if python3 is older.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
# Debian and Ubuntu ship venv apart from Python. A new cloud machine may still be updating itself.
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
  echo "$python cannot make a virtual environment, so python3-venv is installed with sudo."
  sudo apt-get -o DPkg::Lock::Timeout=600 update
  sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv
fi

# Hosts may share a home folder. They take turns, and none installs again what another is running.
mkdir -p ~/mce-env
exec 9> ~/mce-env/.setup-lock  # .lock is the one that uv takes
flock 9
wanted=$(
  echo "$@"
  find pyproject.toml constraints.txt mce -type f ! -name '*.pyc' -exec sha256sum {} + | sort
)
if [[ $wanted != "$(cat ~/mce-env/.installed 2>/dev/null)" ]]; then
  rm -rf ~/mce-env/.installed build/lib  # setuptools would reuse the last build's files
  # Always with CUDA: a host without a GPU may share this folder with those that have one.
  TORCH_INDEX='' UV_NO_CACHE=1 bash cluster/install.sh ~/mce-env --reinstall-package mce . "$@"
  echo "$wanted" > ~/mce-env/.installed
fi

# Without the second, torch compiles some GPU kernels as it runs, and fails if there is no compiler.
for line in 'export PATH="$HOME/mce-env/bin:$PATH"' 'export TORCH_DISABLE_NATIVE_JIT=1'; do
  grep -qxF "$line" ~/.bashrc 2>/dev/null || printf '\n%s\n' "$line" >> ~/.bashrc
done
