#!/usr/bin/env bash
# run.sh SECONDS FORMAT [FLAG...] runs one fuzzer. What it learns stays in build/fuzz/corpus.
set -euo pipefail
cd "$(dirname "$0")/../../build/fuzz"
seconds=$1 format=$2
shift 2

# The fuzzers' limits allow 32 MiB in all, so the thresholds here leave only real holes.
flags=(-max_total_time="$seconds" -timeout=30 -malloc_limit_mb=128 -rss_limit_mb=2048
  -max_len=163840 -artifact_prefix="findings/$format-" -print_final_stats=1 -print_funcs=0)
[ "$format" != npy ] || flags+=(-dict=../../tests/fuzz/npy.dict -max_len=1024)
[ "$format" != c ] || flags+=(-max_len=256 -len_control=0)

# Favour quick inputs; keep the list of rare edges short, or searching it takes half the time; and
# stack few mutations, since those after the first invalid one are wasted.
flags+=(-entropic_scale_per_exec_time=1 -entropic_feature_frequency_threshold=2 -mutate_depth=2)
mkdir -p "corpus/$format" "seeds/$format" findings
# Deep allocation stacks would take most of the time, and a finding can be run again to see them.
export ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=64 UBSAN_OPTIONS=print_stacktrace=1
if "../asan/bin/${format}_fuzzer" "${flags[@]}" "$@" "corpus/$format" "seeds/$format" 2>"$format.log"; then
  echo "$format: nothing found; $(grep -E '^Done' "$format.log")"
else
  tail -n 60 "$format.log"
  exit 1
fi
