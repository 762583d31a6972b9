#!/usr/bin/env bash
# Builds what the rehearsals' hosts boot from, in the folder $1. Run it from a checkout, as root,
# in mount and PID namespaces of its own. A second run only brings the folder up to date.
#
#   usr, etc, var   layers over this machine's: Debian's packages, and the user "ada"
#   home            Debian's dotfiles, and the dependencies that cluster/setup.sh installed
#   wheels          what pip needs to build mce with no network
set -euo pipefail
image=$1
checkout=$(mktemp -d)
trap 'rm -rf "$checkout"' EXIT
cp -r cluster mce constraints.txt pyproject.toml README.md LICENSE "$checkout"

# The packages' files, users and services go into the layers, and never reach this machine.
mkdir -p "$image"/{home,wheels}
for folder in usr etc var; do
  rm -rf "${image:?}/$folder" "$image/work-$folder"
  mkdir "$image/$folder" "$image/work-$folder"
done
mount -t tmpfs run /home
mkdir /home/ada /home/wheels
mount --bind "$image/home" /home/ada
mount --bind "$image/wheels" /home/wheels
for folder in usr etc var; do
  mount -t overlay image "/$folder" \
    -o "lowerdir=/$folder,upperdir=$image/$folder,workdir=$image/work-$folder"
done
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends \
  openssh-server openssh-client rsync procps python3-venv munge slurmctld slurmd slurm-client
useradd --uid 4242 --no-create-home --shell /bin/bash --password '*' ada

# The install keeps root's settings, such as a mirror. Only the modules that a study imports are compiled.
export HOME=/home/ada XDG_CONFIG_HOME=~root/.config PYTHON=/usr/bin/python3
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
cd "$checkout"
bash cluster/setup.sh
~/mce-env/bin/pip download --quiet --no-cache-dir -c constraints.txt -d /home/wheels setuptools
~/mce-env/bin/python -c 'import matplotlib.pyplot, optuna, torch._dynamo, torchvision, wandb
import pip._internal.commands.install, ray.scripts.scripts, ray.train.torch, ray.tune, mce.cli'

# Each host installs mce, and changes its dotfiles, for itself.
~/mce-env/bin/pip uninstall --quiet --yes mce
rm ~/mce-env/.installed
find ~ -mindepth 1 -maxdepth 1 ! -name mce-env -exec rm -r {} +
cp -r /etc/skel/. ~
chown -R ada: ~
