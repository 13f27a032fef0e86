#!/usr/bin/env bash
# Runs one command on every host of a TPU pod. Each needs mcm, the data, and one shared --workdir.
#
#   launch/tpu_pod.sh [--dry-run] NAME ZONE FLAGS...
#   launch/tpu_pod.sh my-pod us-central2-b --config=alg1 --workdir=/mnt/shared/run
#
# PYTHON (python3) is the interpreter on the hosts.
set -euo pipefail

run=()
[[ ${1-} == --dry-run ]] && run=(printf '%q ') && shift
(($# > 2)) || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
name=$1 zone=$2
shift 2

remote=$(printf '%q ' "${PYTHON:-python3}" -m mcm.main "$@" --distributed)
${run[@]+"${run[@]}"} gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$remote"
