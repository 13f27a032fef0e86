#!/usr/bin/env bash
# Submits one run over COUNT tasks, or a sweep shared among an array of COUNT independent workers.
#
#   launch/slurm.sh [--dry-run] tasks|workers COUNT FLAGS...
#   SBATCH_PARTITION=gpu SBATCH_GRES=gpu:1 launch/slurm.sh workers 6 --config=depth_sweep
#
# PYTHON (python) can be set, and sbatch reads its SBATCH_* variables. Give each task one GPU.
# A preempted job is requeued and resumes; after a time limit, submit it again.
set -euo pipefail

run=()
[[ ${1-} == --dry-run ]] && run=(printf '%q ') && shift
[[ "${1-} ${2-}" =~ ^(tasks|workers)\ [1-9][0-9]*$ ]] || { sed -n '2,8s/^# \{0,1\}//p' "$0" >&2; exit 2; }

if [[ $1 == tasks ]]; then
  layout=(--ntasks="$2") sharing=--distributed
else
  layout=(--ntasks=1 --array="1-$2") sharing=--config.worker=True
fi
shift 2

# SIGTERM two minutes before the time limit lets the run save. Preemption signals the script too,
# which must outlive that and keep it from srun, as srun would kill the tasks at once.
script=$(printf '#!/usr/bin/env bash\ntrap : TERM\nsrun' && printf ' %q' "${PYTHON:-python}" -m mcm.main "$@" "$sharing")
if ((${#run[@]})); then
  echo "$script"
fi
${run[@]+"${run[@]}"} sbatch --job-name=mcm --requeue --open-mode=append --signal=TERM@120 \
  "${layout[@]}" <<<"$script"
