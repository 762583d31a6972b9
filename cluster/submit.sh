#!/usr/bin/env bash
# `ray job submit`, with WANDB_API_KEY and any other WANDB_* variables of this shell passed to
# the job. They travel in a private temporary file, so they stay out of `ps` and shell history.
#
#   cluster/submit.sh --working-dir . -- python studies/sweep_w.py
set -euo pipefail
file=$(mktemp)
trap 'rm -f "$file"' EXIT
python3 - > "$file" <<'PYTHON'
import json, os
print(json.dumps({"env_vars": {k: v for k, v in os.environ.items() if k.startswith("WANDB_")}}))
PYTHON
ray job submit --runtime-env "$file" "$@"
