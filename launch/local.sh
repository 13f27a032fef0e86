#!/usr/bin/env bash
# Trains one run with several processes on this machine, as a rehearsal for several hosts.
#
#   launch/local.sh [--dry-run] COUNT FLAGS...
#   launch/local.sh 2 --config=alg1 --workdir=runs/two
#
# PYTHON (python) and PORT (29500) can be set. If one process fails, the others stop by themselves.
set -euo pipefail

dry_run=false
[[ ${1-} == --dry-run ]] && dry_run=true && shift
[[ ${1-} =~ ^[1-9][0-9]*$ ]] || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
count=$1
shift

processes=()
trap 'kill -TERM "${processes[@]}"; wait; exit 130' INT TERM
for ((index = 0; index < count; index++)); do
  # Each process takes one GPU, if there are any.
  line=(env JAX_LOCAL_DEVICE_IDS="$index" "${PYTHON:-python}" -m mcm.main "$@"
    --coordinator="127.0.0.1:${PORT:-29500}" --num_processes="$count" --process_id="$index")
  if $dry_run; then
    printf '%q ' "${line[@]}" && echo
  else
    "${line[@]}" &
    processes+=($!)
  fi
done

status=0
for process in ${processes[@]+"${processes[@]}"}; do
  wait "$process" || status=$?
done
exit "$status"
