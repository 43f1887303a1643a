#!/usr/bin/env bash
# Replays two recordings under eleven policies, five times over, and prints a line of JSON for each replay.
# A last round runs with --check. It needs simulate-live on PATH, and takes about two minutes.
set -euo pipefail
cd "$(dirname "$0")/../../scenarios/traces"

replay() {
  simulate-live replay "$@" --json | python3 -c '
import json, sys
keys = "measured_on trace spec capacity_bytes limit_bytes status peak_pool_bytes bytes_moved measured_stall_ns measured_policy_p50_ns"
for row in json.load(sys.stdin):
    print(json.dumps({key: row[key] for key in keys.split()} | {"checked": "--check" in sys.argv}))' "$@"
}

# round TRACE TIGHT LOOSE: the sizes are about 1.1 and 1.2 times the trace's lower bound.
round() {
  replay "$1" --policy={buddy,blockpool,tlsf,stitch,torch,torch:expandable_segments:True}
  replay "$1" --policy=tlsf:defrag={compact,window,incremental} --capacity "$2"
  replay "$1" --policy=torch:max_split_size_mb:128 --limit "$2"
  replay "$1" --policy=torch:garbage_collection_threshold:0.6 --limit "$3"
}

for _ in 1 2 3 4 5; do
  round churn.default.pickle.zst 18.5GiB 20GiB
  round gpt2_train.default.pickle.zst 13.5GiB 14.5GiB
done
replay churn.default.pickle.zst --policy={tlsf:defrag={compact,window,incremental},stitch} --capacity 18.5GiB --check
