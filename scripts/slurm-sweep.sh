#!/usr/bin/env bash
# Submits a scenario to Slurm as a job array, and a merge that waits for the array.
set -euo pipefail

usage="usage: $0 SCENARIO.toml DIR SHARDS [sbatch options] [-- options of simulate run]
DIR and the traces must lie on a file system that all nodes share.
SIMULATE names the program, if it is not the simulate on PATH."

# The jobs are this script again, which spares the arguments a second round of quoting.
case ${1-} in
--shard-of)
	export GOMAXPROCS=${GOMAXPROCS:-$SLURM_CPUS_ON_NODE}
	exec "${@:3}" --shard "$SLURM_ARRAY_TASK_ID/$2"
	;;
--exec) exec "${@:2}" ;;
-h | --help) echo "$usage" && exit ;;
esac

if [[ $# -lt 3 || ! $3 =~ ^[1-9][0-9]*$ ]]; then
	echo "$usage" >&2
	exit 2
fi
scenario=$1 dir=$2 shards=$3
shift 3
[[ -f $scenario ]] || { echo "there is no file $scenario" >&2 && exit 1; }
simulate=$(command -v "${SIMULATE:-simulate}") || { echo "cannot find ${SIMULATE:-simulate}" >&2 && exit 1; }

# The user's options come after our defaults, and so override them.
array=(--parsable --job-name=allocsim --array="0-$((shards - 1))")
merge=(--job-name=allocsim-merge)
while [[ $# -gt 0 && $1 != -- ]]; do
	case $1 in
	-a | --array) array+=("$1" "${2?$1 needs a value}") && shift ;;
	-a* | --array=*) array+=("$1") ;;
	-W | --wait) merge+=("$1") ;;
	*) array+=("$1") merge+=("$1") ;;
	esac
	shift
done

job=$(sbatch "${array[@]}" "$0" --shard-of "$shards" "$simulate" run "$scenario" --out "$dir" "${@:2}")
job=${job%%;*}
echo "Submitted job array $job"
# Not afterok: after a failed task the merge still runs, and names the shards to submit again.
sbatch "${merge[@]}" --dependency="afterany:$job" "$0" --exec "$simulate" merge "$dir"
