#!/usr/bin/env bash
# Checks `simulate scale` on a real GPU. Records the workloads of scaled.py at small sizes, asks for
# the largest size that fits, then runs that size and one 10% larger. Writes DIR/largest.csv.
# usage: largest.sh DIR HARDWARE     `simulate` must be on the PATH, and the GPU otherwise idle.
set -uo pipefail
out=$(realpath "$1") hardware=$2
cd "$(dirname "$0")" || exit

declare -A small=([vit]="8 16" [bert]="2 4" [densenet]="8 16" [attention]="256 512 768")
declare -A confs=([torch]="" [torch:expandable_segments:True]="expandable_segments:True")

record() { # WORKLOAD SIZE NAME [FLAG]
  SCALE=$2 timeout 240 python3 record_torch.py "scaled:$1" "$out/$3" "${@:4}"
}

field() { # FILE EXPRESSION, where the file's JSON is j
  python3 -c "import json, sys; j = json.load(open(sys.argv[1])); print($2)" "$1"
}

for workload in "${!small[@]}"; do
  for size in ${small[$workload]}; do record "$workload" "$size" "$workload.$size" & done
done
for size in 2048 4096; do record attention $size attention.$size & done # to check predictions against
wait

checks=()
for workload in "${!small[@]}"; do
  recordings=()
  for size in ${small[$workload]}; do recordings+=("$size=$out/$workload.$size.pickle"); done
  for policy in "${!confs[@]}"; do
    answer=$out/$workload.$policy.answer.json
    simulate scale "${recordings[@]}" --hw "$hardware" --policy "$policy" --json >"$answer" || continue
    named=$(field "$answer" 'j[0]["largest_scale"]')
    for size in "$named" $(((named * 11 + 9) / 10)); do
      PYTORCH_CUDA_ALLOC_CONF=${confs[$policy]} record "$workload" "$size" "$workload.$policy.$size" --alone &
      checks+=("$workload $policy $named $size")
    done
  done
done
wait

echo workload,policy,named_size,size,completed,peak_requested_bytes,peak_reserved_bytes,retries,free_at_start_bytes >"$out/largest.csv"
for check in "${checks[@]}"; do
  read -r workload policy named size <<<"$check"
  echo "$workload,$policy,$named,$size,$(field "$out/$workload.$policy.$size.json" 'str(not j["ended_in_oom"]).lower(),
    *(j["memory_stats"][k] for k in ("requested_bytes.all.peak", "reserved_bytes.all.peak", "num_alloc_retries")),
    j["device_free_bytes_at_start"], sep=","')"
done | sort | tee -a "$out/largest.csv"
