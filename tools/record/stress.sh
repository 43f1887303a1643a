#!/usr/bin/env bash
# Records every workload of stress.py under several settings, limits and history lengths.
# usage: stress.sh DIR [SEED]     Then: go run ./tools/fidelity -check DIR
set -euo pipefail
out=$(realpath "$1") seed=${2:-1}
cd "$(dirname "$0")"

declare -A confs=(
  [default]=""
  [expandable]="expandable_segments:True"
  [split]="max_split_size_mb:40,max_non_split_rounding_mb:30,roundup_power2_divisions:[8:2,64:8,>:4]"
  [gc]="garbage_collection_threshold:0.7,large_segment_size_mb:32"
)
declare -A modes=(
  [free]=""
  [loose]="--limit 2500000000"
  [capped]="--limit 2000000000"
  [tight]="--limit 1400000000 --stacks python --context all"
  [wrapped]="--limit 1700000000 --max-entries 2000"
)
for workload in plain emptying streams graphs graphs_destroyed mem_pools late; do
  for conf in "${!confs[@]}"; do
    for mode in "${!modes[@]}"; do
      echo "PYTORCH_CUDA_ALLOC_CONF=${confs[$conf]} python3 record_torch.py stress:$workload" \
        "$out/$workload.$conf.$mode ${modes[$mode]} --seed $((seed++))"
    done
  done
done | xargs -L 1 -P "$(nproc)" env || echo "some runs failed, as PyTorch does when it frees memory during a capture" >&2
for conf in "${!confs[@]}"; do
  PYTORCH_CUDA_ALLOC_CONF=${confs[$conf]} python3 record_torch.py stress:full_card "$out/full_card.$conf.free" --alone --seed $((++seed))
done
