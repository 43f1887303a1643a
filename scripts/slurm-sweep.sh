#!/usr/bin/env bash
# Submits a scenario to Slurm as a job array, and a merge that waits for the array.
set -euo pipefail

usage="usage: $0 SCENARIO.toml DIR SHARDS [sbatch options] [-- options of simulate run]
DIR and the traces must lie on a file system that all nodes share.
SIMULATE names the program, if it is not the simulate on PATH."

# The jobs are this script again, which spares the arguments a second round of quoting.
case ${1-} in
--shard-of)
	# Paths mean what they did where they were typed, whatever --chdir says. Absolute ones need no such folder.
	cd "$3" || true
	export GOMAXPROCS=${GOMAXPROCS:-$SLURM_CPUS_ON_NODE}
	exec "${@:4}" --shard "$SLURM_ARRAY_TASK_ID/$2"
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
[[ $dir == /* ]] || dir=$PWD/$dir
[[ $simulate == /* ]] || simulate=$PWD/$simulate

# The user's options come after our defaults, and so override them.
array=(--parsable --job-name=allocsim --array="0-$((shards - 1))")
merge=(--job-name=allocsim-merge)
quiet=false
while [[ $# -gt 0 && $1 != -- ]]; do
	case $1 in
	-a | --array) array+=("$1" "${2?$1 needs a value}") && shift ;;
	-a* | --array=*) array+=("$1") ;;
	-W | --wait) merge+=("$1") ;;
	-Q | --qui*) merge+=("$1") quiet=true ;; # It would hide the array's id.
	-[HOQWsv][[:alpha:]]*) set -- "$1" "${1:0:2}" "-${1:2}" "${@:2}" ;; # -QW is -Q -W.
	*) array+=("$1") merge+=("$1") ;;
	esac
	shift
done

job=$(sbatch "${array[@]}" "$0" --shard-of "$shards" "$PWD" "$simulate" run "$scenario" --out "$dir" "${@:2}")
job=${job%%;*}
[[ $job ]] || { echo "sbatch gave no job id, so no merge was submitted" >&2 && exit 1; }
$quiet || echo "Submitted job array $job"
# Not afterok: after a failed task the merge still runs, and names the shards to submit again.
sbatch "${merge[@]}" --dependency="afterany:$job" "$0" --exec "$simulate" merge "$dir"
