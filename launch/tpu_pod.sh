#!/usr/bin/env bash
# Runs one command on every host of a TPU pod. Each needs mcm, the data, and one shared --workdir.
#
#   launch/tpu_pod.sh [--dry-run] NAME ZONE FLAGS...
#   launch/tpu_pod.sh my-pod us-central2-b --config=alg1 --workdir=gs://my-bucket/run
#
# PYTHON (python3) is the interpreter on the hosts. Ctrl-C saves and stops the run.
# shellcheck disable=SC2016,SC2317,SC2329  # two functions are sent to the hosts as text
set -euo pipefail

run=()
[[ ${1-} == --dry-run ]] && run=(printf '%q ') && shift
(($# > 2)) || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
name=$1 zone=$2 job=mcm-$$-$RANDOM$RANDOM
shift 2

# gcloud repeats its command when a connection drops, so only the first call starts the run.
follow() {
  local folder=${TMPDIR:-/tmp}/$1
  shift
  if [[ ! -d $folder ]]; then
    mkdir -m 700 "$folder" && : >"$folder/log" || return
    nohup bash -c '"$@" & echo $! >"$0/pid"; wait $!; echo $? >"$0/status"' "$folder" "$@" \
      </dev/null >>"$folder/log" 2>&1 &
    echo $! >"$folder/watcher"
  fi
  tail --lines=+1 --follow --pid="$(<"$folder/watcher")" "$folder/log"
  return "$(<"$folder/status")"
}

stop() {
  local folder=${TMPDIR:-/tmp}/$1
  [[ -e $folder/status ]] || kill -TERM "$(<"$folder/pid")"
}

on_hosts() {
  ${run[@]+"${run[@]}"} gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all \
    --command="$(declare -f "$1" && printf '%q ' "$@")"
}

# SSH passes no signal on. In the background, gcloud ignores Ctrl-C and shows the run's last words.
trap 'on_hosts stop "$job"; wait; exit 130' INT TERM
on_hosts follow "$job" "${PYTHON:-python3}" -m mcm.main "$@" --distributed <&0 &
wait $!
