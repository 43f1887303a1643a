#!/usr/bin/env bash
# Times the driver's calls in replays of generated traces, and writes the log that `simulate calibrate` takes.
# It needs simulate and simulate-live on PATH, and an NVIDIA card of 80 GB to itself for about a minute.
#
#   calibrate.sh calls.csv.gz
set -euo pipefail
out=$1 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

trace() { simulate gen "churn:kernel_every=0,$2" --out "$work/$1.parquet" >/dev/null; }
trace small seed=101,live=200,events=6000,min_size=1KiB,max_size=256MiB
trace medium seed=102,live=60,events=2000,min_size=64KiB,max_size=2GiB
trace large seed=103,live=4,events=60,min_size=512MiB,max_size=8GiB

policies=()
for spec in torch torch:expandable_segments:True torch:max_split_size_mb:64 tlsf buddy stitch tlsf:defrag=compact; do
  policies+=(--policy "$spec")
done
# Replays are not repeated back to back, so that a slow spell of the machine does not bend the curves.
for round in 1 2 3; do
  simulate-live replay "$work"/{small,medium,large}.parquet "${policies[@]}" --capacity 1.25x --keep-going --calls "$work/$round.csv" >&2
done
awk -F, -v OFS=, 'NR == 1 || /,cuMem[A-Z]/ { print $1, $2, $5, $6, $8 }' "$work"/[123].csv | gzip -9 >"$out"
