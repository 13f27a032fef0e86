#!/usr/bin/env bash
# Runs the notebooks' first cell among Colab's versions, and then a small job in the same process.
#
#   PYTHON=python3.13 scripts/check_colab.sh FREEZE
#
# FREEZE is pip-freeze.txt of the repository googlecolab/backend-info. Its os-info.txt names Python.
set -euo pipefail

[[ -f ${1-} ]] || { sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2; }
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
grep -E '^[[:alnum:]_.-]+==[0-9.]+$' "$1" >"$scratch/pins.txt"
cd "$scratch"
unset PYTHONPATH
export MCM_CACHE_DIR=$scratch/cache
"${PYTHON:-python3}" -m venv venv
venv/bin/pip install --quiet --no-compile --constraint=pins.txt chardet filelock flax fsspec \
  huggingface_hub jax matplotlib narwhals optax orbax-checkpoint pandas protobuf pyarrow \
  safetensors scipy tensorflow-datasets tifffile
mkdir source
cp -R "$checkout"/{pyproject.toml,README.md,mcm,configs} source

venv/bin/python - "$checkout/colabs/algorithm_1.ipynb" <<'PYTHON'
import json, sys

import google.protobuf.message, matplotlib.pyplot, numpy, pandas, PIL.Image  # as Colab's kernel may

cell = "".join(json.load(open(sys.argv[1]))["cells"][0]["source"])
exec(cell.replace('SOURCE = ""', 'SOURCE = "source"'))

import jax, mcm

mcm.run(mcm.load_config("alg1", k1=2, num_seeds=1, train={"steps": 3}), "run")
shape = mcm.load("run", allow_rejected=True)(numpy.zeros((1, 32, 32))).shape
print(f"Mapped {shape} with JAX {jax.__version__} and NumPy {numpy.__version__}")
PYTHON
