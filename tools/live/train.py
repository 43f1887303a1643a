"""Run a workload of tools/record under a policy, or under PyTorch's own allocator, and print one line of JSON.

usage: PYTHONPATH=tools/record:cmd/liballocsim train.py MODULE:WORKLOAD SPEC|native [WARM_RUNS]
Many may be started at once: they import side by side, and then take turns on the GPU.
"""

import fcntl
import gc
import importlib
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import allocsim_torch
import torch


def run(workload: Callable[[], object]) -> float:
    """Run as record_torch.py does with its default seed, and return the seconds."""
    random.seed(1)
    torch.manual_seed(1)
    gc.collect()
    began = time.perf_counter()
    workload()
    torch.cuda.synchronize()
    seconds = time.perf_counter() - began
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    return seconds


def run_for_losses(workload: Callable[[], object]) -> list[float]:
    """Copy each loss to the host without a wait, which would change when deferred frees complete."""
    losses, backward = [], torch.Tensor.backward

    def keep(loss: torch.Tensor) -> None:
        losses.append(loss.detach().to("cpu", non_blocking=True))
        backward(loss)

    torch.Tensor.backward = keep
    run(workload)
    torch.Tensor.backward = backward
    return [loss.item() for loss in losses]


def reduce_scatter(output: torch.Tensor, input: torch.Tensor, **_options: object) -> None:
    """The fake process group may leave its output unwritten, and losses would then follow stale memory."""
    output.copy_(input[: output.numel()])


def main() -> None:
    module, name = sys.argv[1].split(":")
    spec, warm_runs = sys.argv[2], int(sys.argv[3]) if len(sys.argv) > 3 else 0
    lock = os.open(Path(tempfile.gettempdir(), "train.lock"), os.O_CREAT | os.O_RDWR, 0o644)
    fcntl.flock(lock, fcntl.LOCK_SH)
    if spec != "native":
        allocsim_torch.install(spec)
    workload = getattr(importlib.import_module(module), name)
    fcntl.flock(lock, fcntl.LOCK_EX)
    torch.distributed.reduce_scatter_tensor = reduce_scatter
    torch.backends.cuda.enable_cudnn_sdp(False)
    losses = run_for_losses(workload)
    peak, warm_seconds = torch.cuda.max_memory_reserved(), []
    gc.collect()
    gc.freeze()  # Later collections need not visit the imported modules.
    for _ in range(warm_runs):
        # The machine's speed drifts, so the processes that are compared alternate.
        fcntl.flock(lock, fcntl.LOCK_UN)
        time.sleep(0.05)
        fcntl.flock(lock, fcntl.LOCK_EX)
        warm_seconds.append(round(run(workload), 5))
    result = {
        "card": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "workload": name,
        "spec": spec,
        "peak_pool_bytes": peak,
        "losses": losses,
        "warm_seconds": warm_seconds,
    }
    print(json.dumps(result), flush=True)
    os._exit(0)  # The next run need not wait for PyTorch to shut down.


if __name__ == "__main__":
    main()
