#!/usr/bin/env bash
# Installs mcm with no extras outside the checkout, runs the default job there, and applies it.
#
#   scripts/check_install.sh wheel|git [FLAGS...]
#
# FLAGS go to mcm.main. With none, the whole job runs and must not be rejected. "git" installs the
# last commit.
set -euo pipefail

[[ ${1-} == wheel || ${1-} == git ]] || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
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
  commit=$(git -C "$checkout" rev-parse HEAD)
  venv/bin/pip install --quiet --no-compile "git+file://$checkout@$commit"
fi
shift
venv/bin/pip check
packages=$(venv/bin/pip freeze | wc -l)
echo "Installed $packages packages, in $(du -sm venv | cut -f 1) MiB with pip."

# A shortened job may well be rejected.
shortened=${1+--allow_rejected}
venv/bin/python -m mcm.main --config=configs/alg1.py --workdir=run ${shortened:+"$shortened"} "$@"
test -s run/report.html
venv/bin/python -c 'from PIL import Image; Image.new("L", (32, 32), 255).save("blank.png")'
venv/bin/python -m mcm.apply --mapping=run --input=blank.png --output=mapped.png --allow_rejected
test -s mapped.png
