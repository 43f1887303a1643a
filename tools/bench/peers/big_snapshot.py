"""Write a PyTorch snapshot of about a given size, by repeating a real one's history.

usage: big_snapshot.py IN.pickle OUT.pickle BYTES
"""

import os
import pickle
import sys
from typing import Any

Entry = dict[str, Any]


def teardown(snapshot: dict[str, Any], last: Entry) -> list[Entry]:
    """The entries that free every live block and segment, so that the history can start again."""
    frees: list[Entry] = []
    releases: list[Entry] = []
    for segment in snapshot["segments"]:
        for block in segment["blocks"]:
            if block["state"] != "inactive":
                for action in ("free_requested", "free_completed"):
                    frees.append(last | {"action": action, "addr": block["address"], "size": block["requested_size"]})
        releases.append(last | {"action": "segment_free", "addr": segment["address"], "size": segment["total_size"]})
    return frees + releases


def main() -> None:
    source, target, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
    with open(source, "rb") as file:
        snapshot = pickle.load(file)
    history = snapshot["device_traces"][0]
    span = history[-1]["time_us"] - history[0]["time_us"] + 1
    whole_round = history + teardown(snapshot, history[-1])
    rounds = size * len(history) // (os.path.getsize(source) * len(whole_round)) + 2
    entries = [
        entry | {"time_us": entry["time_us"] + number * span}
        for number in range(rounds)
        for entry in (whole_round if number < rounds - 1 else history)
    ]
    snapshot["device_traces"] = [entries]
    with open(target, "wb") as file:
        pickle.dump(snapshot, file)


if __name__ == "__main__":
    main()
