#!/usr/bin/env bash
# Installs mcm into a clean environment outside the checkout, and runs the main job from there.
#
#   scripts/check_install.sh wheel|git [FLAGS...]
#
# FLAGS go to mcm.main; with none, the whole default job runs. "git" installs the last commit.
set -euo pipefail

[[ ${1-} == wheel || ${1-} == git ]] || { sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2; }
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export MCM_CACHE_DIR=$scratch/cache
"${PYTHON:-python3}" -m venv venv

if [[ $1 == wheel ]]; then
  # From a copy, as setuptools would pack whatever an earlier build left behind.
  mkdir source
  cp -R "$checkout"/{pyproject.toml,README.md,mcm,configs} source
  venv/bin/pip wheel --quiet --no-deps --wheel-dir=dist ./source
  rm -r source
  venv/bin/pip install --quiet --no-compile dist/*.whl
else
  venv/bin/pip install --quiet --no-compile "git+file://$checkout"
fi
shift

venv/bin/python -m mcm.main --config=configs/alg1.py --workdir=run --allow_rejected "$@"
venv/bin/python -c 'import mcm, numpy; print(mcm.load("run", allow_rejected=True)(numpy.zeros((1, 32, 32))).shape)'
