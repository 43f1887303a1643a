#!/usr/bin/env bash
# Trains five workloads under some allocators, side by side, and prints a line of JSON for each run.
# It needs an H200 that nothing else uses, and liballocsim.so beside allocsim_torch.py.
#
#   train.sh 0 buddy blockpool stitch     no warm runs
#   train.sh 12 native tlsf               twelve warm runs each
cd "$(dirname "$0")" || exit
export PYTHONPATH=../record:../../cmd/liballocsim
for workload in workloads:{gpt2_train,llama_lora,resnet50_train,streams_prefetch} modern_workloads:fsdp_train; do
  for spec in "${@:2}"; do python3 train.py "$workload" "$spec" "$1" & done
done
wait
