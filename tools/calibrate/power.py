"""Measure a card's memory, rates and power, and print JSON for `simulate calibrate`.

It needs PyTorch, nvidia-ml-py and the GPU to itself: python3 power.py > power.json
"""

import json
import statistics
import time
from collections.abc import Callable

import pynvml
import torch

SECONDS = 4.0
SENSOR_SETTLES = 2.0  # the power sensor averages over about a second
STEPS_PER_READING = 20
MATRIX_SIDE = 8192


def measure(card: object, step: Callable[[], object], work: float) -> dict[str, float]:
    """Repeat a step that does so much work; return the power and the work per second."""
    step()
    torch.cuda.synchronize()
    watts: list[float] = []
    steps = 0
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS or not watts:
        for _ in range(STEPS_PER_READING):
            step()
        torch.cuda.synchronize()
        steps += STEPS_PER_READING
        if elapsed > SENSOR_SETTLES:
            watts.append(pynvml.nvmlDeviceGetPowerUsage(card) / 1000)
    return {"watts": statistics.median(watts), "per_second": steps * work / (time.perf_counter() - began)}


def cached_call_ns() -> float:
    """Return the time of an allocator call that the cache serves, with its Python binding."""
    pairs = 10_000
    allocate = torch._C._cuda_cudaCachingAllocator_raw_alloc
    free = torch._C._cuda_cudaCachingAllocator_raw_delete
    rounds: list[float] = []
    for _ in range(11):
        began = time.perf_counter_ns()
        for _ in range(pairs):
            free(allocate(4096, 0))
        rounds.append((time.perf_counter_ns() - began) / (2 * pairs))
    return statistics.median(rounds)


def main() -> None:
    free_bytes, total_bytes = torch.cuda.mem_get_info()  # before anything is allocated
    pynvml.nvmlInit()
    # NVML numbers cards in its own way, and ignores CUDA_VISIBLE_DEVICES.
    card = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(0).uuid}")
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE, device="cuda", dtype=torch.bfloat16)
    source = torch.randn(min(2**29, free_bytes // 16), device="cuda")
    target = torch.empty_like(source)
    result = {
        "device": torch.cuda.get_device_name(),
        "total_bytes": total_bytes,
        "free_bytes": free_bytes,
        "driver": pynvml.nvmlSystemGetDriverVersion(),
        "power_limit_watts": pynvml.nvmlDeviceGetEnforcedPowerLimit(card) / 1000,
        "cached_call_ns": cached_call_ns(),
        "idle_with_context": measure(card, lambda: time.sleep(0.002), 0),
        "copy_bytes_read_plus_written": measure(card, lambda: target.copy_(source), 2 * source.nbytes),
        "matmul_bf16_flops": measure(card, lambda: matrix @ matrix, 2 * MATRIX_SIDE**3),
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
