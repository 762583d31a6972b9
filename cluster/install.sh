#!/usr/bin/env bash
# Makes a virtual environment, and installs into it with uv at the pinned versions.
#   bash cluster/install.sh FOLDER ARGUMENTS_OF_UV_PIP_INSTALL...
# PYTHON names the interpreter. With TORCH_INDEX, torch comes from there if that can be reached.
set -euo pipefail
venv=$1
shift
python=${PYTHON:-python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
  echo "mce needs Python 3.11 or later, and $python is $("$python" -V). Set PYTHON." >&2
  exit 1
}
"$python" -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check -c constraints.txt uv
install=("$venv/bin/uv" pip install --quiet --python "$venv/bin/python" -c constraints.txt)

# uv does not read pip's settings, and a site's mirror is in those.
indexes=()
while IFS='=' read -r key value; do
  value=${value//\'/}
  case ${key##*.} in
    index-url) export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$value} ;;
    no-index) [[ $value =~ ^(0|[Ff]alse|no|off)$ ]] || indexes+=(--no-index) ;;
    extra-index-url | find-links)
      for place in ${value//\\n/ }; do
        [[ $place != file:* || -e ${place#file://} ]] && indexes+=("--${key##*.}=$place")
      done ;;
  esac
done < <("$venv/bin/pip" config list)

if [[ -n ${TORCH_INDEX:-} && -z ${UV_DEFAULT_INDEX:-} && ${#indexes[@]} == 0 ]]; then
  "${install[@]}" --no-deps --default-index "$TORCH_INDEX" torch torchvision 2> /dev/null ||
    echo "$TORCH_INDEX cannot be reached, so torch comes with CUDA, which is a few GB more."
fi
"${install[@]}" --index-strategy unsafe-best-match ${indexes[@]+"${indexes[@]}"} "$@"

# uv compiles nothing, and with this variable every process would compile torch anew.
if [[ -n ${PYTHONDONTWRITEBYTECODE:-} ]]; then
  PYTHONDONTWRITEBYTECODE='' "$venv/bin/python" -c 'import mce.api.runner, torch._dynamo, ray.tune'
fi
