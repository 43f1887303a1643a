"""Time the churn workload under PyTorch's own allocator and several settings, and print a line of JSON for each run.

usage: PYTHONPATH=tools/record churn.py
The settings take turns, since the machine's speed drifts by more than they differ.
"""

import json
import random
import time

import torch
from workloads import churn

GIB = 2**30
SETTINGS = [
    ("", 0),
    ("expandable_segments:True", 0),
    ("max_split_size_mb:128", 37 * GIB // 2),
    ("garbage_collection_threshold:0.6", 20 * GIB),
]


def main() -> None:
    total = torch.cuda.mem_get_info()[1]
    torch.empty(1, device="cuda")
    for _ in range(8):
        for conf, limit in SETTINGS:
            torch.cuda.empty_cache()
            torch._C._accelerator_setAllocatorSettings("expandable_segments:False")
            torch._C._accelerator_setAllocatorSettings(conf or "expandable_segments:False")
            torch.cuda.set_per_process_memory_fraction(limit / total if limit else 1.0)
            torch.cuda.reset_peak_memory_stats()
            time.sleep(0.3)  # The driver clears the memory that it got back.
            random.seed(1)
            began = time.perf_counter_ns()
            live = churn()
            elapsed = time.perf_counter_ns() - began
            del live
            row = {"measured_on": torch.cuda.get_device_name(), "spec": f"torch:{conf}".rstrip(":"), "limit_bytes": limit}
            print(json.dumps(row | {"peak_pool_bytes": torch.cuda.max_memory_reserved(), "elapsed_ns": elapsed}), flush=True)


if __name__ == "__main__":
    main()
