"""Drive XLA's BFC allocator through JAX and note PJRT's memory statistics.

usage: TF_CPP_MIN_LOG_LEVEL=0 TF_CPP_VMODULE=bfc_allocator=1 record_jax.py churn|train SEED OUT_PREFIX 2>OUT_PREFIX.log
Writes OUT_PREFIX.xplane.pb (the profile, with every allocation and free) and OUT_PREFIX.json (what the run
really did). The log holds the regions' addresses. churn also writes OUT_PREFIX.steps.csv: every operation,
its address and the statistics after it.
"""

import argparse
import csv
import json
import math
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np
import optax

LARGEST_BUFFER = 2**28
WIDTH, VOCABULARY = 768, 32000


class Parameters(TypedDict):
    embed: jax.Array
    layers: list[dict[str, jax.Array]]


def delete_and_wait(array: jax.Array, device: jax.Device) -> None:
    """Delete an array and wait for the runtime, which may release its buffer a moment later."""
    before = device.memory_stats()["bytes_in_use"]
    array.delete()
    for _ in range(1000):
        if device.memory_stats()["bytes_in_use"] < before:
            return
        time.sleep(0.0005)


def churn(device: jax.Device, steps_path: Path) -> object:
    """Allocate and free buffers of log-uniform sizes, and return those that are still live."""
    fields = sorted(device.memory_stats())
    host = np.zeros(LARGEST_BUFFER, np.uint8)
    live: list[tuple[int, jax.Array]] = []
    with steps_path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["op", "id", "size", "address", *fields])
        for step in range(2500):
            if live and random.random() < len(live) / 160:
                name, array = live.pop(random.randrange(len(live)))
                row = ["free", name, array.size, array.unsafe_buffer_pointer()]
                delete_and_wait(array, device)
            else:
                size = int(math.exp(random.uniform(0, math.log(LARGEST_BUFFER))))
                array = jax.device_put(host[:size]).block_until_ready()
                live.append((step, array))
                row = ["alloc", step, size, array.unsafe_buffer_pointer()]
            stats = device.memory_stats()
            rows.writerow(row + [stats.get(field) for field in fields])
    return live


def weight(*shape: int) -> jax.Array:
    return jnp.asarray(np.random.default_rng(0).normal(0, 0.02, shape), jnp.float32)


def loss(parameters: Parameters, tokens: jax.Array) -> jax.Array:
    hidden = parameters["embed"][tokens]
    for layer in parameters["layers"]:
        query, key, value = jnp.split(hidden @ layer["qkv"], 3, -1)
        hidden = hidden + jax.nn.softmax(query @ key.mT / 28) @ value
        hidden = hidden + jax.nn.gelu(hidden @ layer["up"]) @ layer["down"]
    return optax.softmax_cross_entropy_with_integer_labels(hidden @ parameters["embed"].T, tokens).mean()


def train() -> object:
    """Train a small transformer on batches of varying length, and return its state."""
    parameters = Parameters(
        embed=weight(VOCABULARY, WIDTH),
        layers=[
            {"qkv": weight(WIDTH, 3 * WIDTH), "up": weight(WIDTH, 4 * WIDTH), "down": weight(4 * WIDTH, WIDTH)}
            for _ in range(4)
        ],
    )
    adam = optax.adamw(1e-4)
    state, gradient = adam.init(parameters), jax.jit(jax.grad(loss))
    for _ in range(12):
        tokens = jnp.asarray(np.random.default_rng(0).integers(0, VOCABULARY, (8, random.choice([256, 640, 1024]))))
        updates, state = adam.update(gradient(parameters, tokens), state, parameters)
        parameters = jax.block_until_ready(optax.apply_updates(parameters, updates))
    return parameters, state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["churn", "train"])
    parser.add_argument("seed", type=int)
    parser.add_argument("out", help="prefix of the files to write")
    args = parser.parse_args()
    random.seed(args.seed)
    device = jax.devices()[0]

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    options.enable_hlo_proto = False
    oom = None
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            # What is kept stays allocated, so the final statistics are those at the profile's end.
            try:
                _kept = churn(device, Path(f"{args.out}.steps.csv")) if args.workload == "churn" else train()
            except jax.errors.JaxRuntimeError as error:
                _kept, oom = error, str(error)
            time.sleep(0.5)  # for frees that the runtime has put off
        shutil.move(next(Path(folder).rglob("*.xplane.pb")), f"{args.out}.xplane.pb")

    outcome = {
        "workload": args.workload,
        "jax": jax.__version__,
        "device": device.device_kind,
        "ended_in_oom": oom,
        "env": {name: value for name, value in os.environ.items() if name.startswith("XLA_")},
        "memory_stats": device.memory_stats(),
    }
    Path(f"{args.out}.json").write_text(json.dumps(outcome, indent=1))
    sys.stderr.flush()
    os._exit(0)  # an orderly exit would add the release of every buffer to the log


if __name__ == "__main__":
    main()
