#!/usr/bin/env bash
# Trains five workloads under four policies and PyTorch's own allocator, and prints a line of JSON for each run.
# It takes about five minutes on a card that nothing else uses. liballocsim.so must lie beside allocsim_torch.py.
cd "$(dirname "$0")" || exit
export PYTHONPATH=../record:../../cmd/liballocsim
for workload in workloads:{gpt2_train,llama_lora,resnet50_train,streams_prefetch} modern_workloads:fsdp_train; do
  for spec in buddy blockpool stitch; do python3 train.py "$workload" "$spec" & done
  for spec in native tlsf native tlsf; do python3 train.py "$workload" "$spec" 8 & done
  wait
done
