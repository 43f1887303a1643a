"""Record one PyTorch workload's allocator history and final statistics on a GPU.

usage: PYTORCH_CUDA_ALLOC_CONF=... record_torch.py MODULE:WORKLOAD OUT_PREFIX [--limit BYTES]
Writes OUT_PREFIX.pickle (the snapshot) and OUT_PREFIX.json (what the run really did).
"""

import argparse
import contextlib
import fcntl
import gc
import importlib
import inspect
import json
import os
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="MODULE:FUNCTION")
    parser.add_argument("out", help="prefix of the files to write")
    parser.add_argument("--limit", type=int, default=0, help="cap on reserved bytes")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--stacks", choices=["python", "all"])
    parser.add_argument("--context", choices=["alloc", "all"], default="alloc", help="entries that get a stack")
    parser.add_argument("--max-entries", type=int, default=5_000_000)
    parser.add_argument("--profile", action="store_true", help="also write a Chrome trace")
    parser.add_argument("--alone", action="store_true", help="wait until no other recording runs")
    return parser.parse_args()


def record(args: argparse.Namespace, workload: Callable[..., object]) -> dict[str, object]:
    """Run the workload, write its snapshot, and return what the run did."""
    conf = os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
    has_history = "cudaMallocAsync" not in conf
    random.seed(args.seed)
    torch.manual_seed(args.seed)
    torch.backends.cuda.enable_cudnn_sdp(False)
    free, total = torch.cuda.mem_get_info()
    if args.limit:
        torch.cuda.set_per_process_memory_fraction(args.limit / total)

    def start_recording() -> None:
        if has_history:
            torch.cuda.memory._record_memory_history(
                "all",
                context=args.context if args.stacks else None,
                stacks=args.stacks or "python",
                max_entries=args.max_entries,
            )

    starts_late = "start_recording" in inspect.signature(workload).parameters
    if not starts_late:
        start_recording()
    profiler = torch.profiler.profile(profile_memory=True, record_shapes=True, with_flops=True) if args.profile else None
    oom = None
    alive: list[object] = []  # The snapshot should show what the workload ends with.
    began = time.perf_counter()
    with profiler or contextlib.nullcontext():
        try:
            alive.append(workload(start_recording) if starts_late else workload())
        except torch.OutOfMemoryError as error:
            alive.append(error)  # Its traceback holds the tensors.
            oom = str(error)
        torch.cuda.synchronize()
    seconds = time.perf_counter() - began
    stats = torch.cuda.memory_stats()
    if has_history:
        torch.cuda.memory._dump_snapshot(args.out + ".pickle")
    if profiler:
        profiler.export_chrome_trace(args.out + ".trace.json")
    return {
        "workload": workload.__name__,
        "alloc_conf": conf,
        "limit_bytes": args.limit or None,
        "ended_in_oom": oom,
        "seconds": round(seconds, 4),
        "had_gpu_alone": args.alone,
        "device": torch.cuda.get_device_name(),
        "device_total_bytes": total,
        "device_free_bytes_at_start": free,
        "torch": torch.__version__,
        "memory_stats": stats,
    }


def main() -> None:
    args = parse_arguments()
    module, name = args.workload.split(":")
    workload = getattr(importlib.import_module(module), name)
    with Path(tempfile.gettempdir(), "record.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if args.alone else fcntl.LOCK_SH)
        if args.alone:
            time.sleep(1.5)  # The last process drops its lock before the driver drops its context.
        Path(args.out + ".json").write_text(json.dumps(record(args, workload)))
        gc.collect()
        torch.cuda.empty_cache()  # At exit, the memory would come back too late for the next recording.
        os._exit(0)  # The next recording need not wait for PyTorch to shut down.


if __name__ == "__main__":
    main()
