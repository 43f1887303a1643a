"""Workloads for record_torch.py that combine the allocator's features at random, and survive running out of memory.

They made the snapshots in tools/fidelity/testdata, each with the settings and limit in its JSON file.
"""

import contextlib
import math
import random

import torch

Tensors = list[torch.Tensor]


def step(live: Tensors, most_live: int = 120, largest: int = 2**28) -> None:
    """Free a random tensor, or allocate one of log-uniform size."""
    if live and random.random() < len(live) / most_live:
        live.pop(random.randrange(len(live)))
        return
    size = int(math.exp(random.uniform(math.log(64), math.log(largest))))
    with contextlib.suppress(torch.OutOfMemoryError):
        live.append(torch.empty(size, dtype=torch.uint8, device="cuda"))


def emptying() -> Tensors:
    """empty_cache at random moments."""
    live: Tensors = []
    for _ in range(3000):
        step(live)
        if random.random() < 0.004:
            torch.cuda.empty_cache()
    return live


def streams() -> Tensors:
    """Three streams that share tensors and are kept busy, so that frees are deferred."""
    live: Tensors = []
    choices = [torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
    for _ in range(3000):
        with torch.cuda.stream(random.choice(choices)):
            step(live)
            if random.random() < 0.02:
                torch.cuda._sleep(3_000_000)
        if live and random.random() < 0.4:
            random.choice(live).record_stream(random.choice(choices))
    return live


def capture(pool: tuple[int, int] | None) -> tuple[torch.cuda.CUDAGraph, Tensors]:
    graph = torch.cuda.CUDAGraph()
    outputs: Tensors = []
    with torch.cuda.graph(graph, pool=pool):
        for _ in range(120):
            step(outputs, most_live=20, largest=2**27)
        if outputs:
            outputs[0].zero_()
    return graph, outputs


def graphs(destroy: float = 0.0) -> object:
    """Graph captures, some into a shared pool, between eager work."""
    live: Tensors = []
    captured: list[tuple[torch.cuda.CUDAGraph, Tensors]] = []
    for _ in range(8):
        for _ in range(200):
            step(live, most_live=60)
        captured.append(capture(captured[-1][0].pool() if captured and random.random() < 0.4 else None))
        if random.random() < destroy:
            captured.pop(random.randrange(len(captured)))
    return live, captured


def graphs_destroyed() -> object:
    """The same, with most graphs destroyed before the snapshot."""
    return graphs(destroy=0.7)


def mem_pools() -> object:
    """MemPools on the default stream."""
    live: Tensors = []
    pools = [torch.cuda.MemPool(), torch.cuda.MemPool()]
    for _ in range(30):
        pool = random.choice([None, *pools])
        with torch.cuda.use_mem_pool(pool) if pool else contextlib.nullcontext():
            for _ in range(60):
                step(live)
    return live, pools
