#!/usr/bin/env bash
# Runs what `make sanitize` has built: "address" (with undefined behaviour and leaks) or "thread".
set -euo pipefail
cd "$(dirname "$0")/.."

export UBSAN_OPTIONS=print_stacktrace=1
# A test starts threads in the child of a fork.
export TSAN_OPTIONS=halt_on_error=1:die_after_fork=0
lamina=build/asan/bin/lamina

# The refusal of an unknown set lists those that the processor runs.
instruction_sets() {
  { $lamina conform CpuAcc --option CpuAcc.InstructionSet=none 2>&1 || true; } |
    sed -n 's/.*here it can be //p' | tr -d , | grep .
}

conform() {
  echo "lamina conform $*"
  $lamina conform "$@" --cases 0 --timeout 600
}

run_real_models() {
  for model in "$LAMINA_CORPUS"/models/*/model.*; do
    echo "lamina run $model"
    local inputs=()
    for file in "$(dirname "$model")"/input_*.npy; do inputs+=(-i "$file"); done
    $lamina run "$model" "${inputs[@]}" --threads 2 >/dev/null
  done
}

case "${1:-}" in
  address)
    # A test would repeat the real models, which go through the command below.
    LAMINA_CORPUS='' ctest --test-dir build/asan --parallel "$(nproc)" --output-on-failure
    conform CpuRef --cases-per-type 3
    sets=$(instruction_sets)
    seed=1
    # Every sixteenth case is a large one.
    for set in $sets; do
      conform CpuAcc --cases-per-type 16 --seed $((++seed)) --option "CpuAcc.InstructionSet=$set"
    done
    if [ -n "${LAMINA_CORPUS:-}" ]; then run_real_models; fi
    ;;
  thread)
    ctest --test-dir build/tsan --output-on-failure --tests-regex '^(core|runtime|nnapi_threads)_test$'
    ;;
  *)
    echo "usage: $0 address|thread" >&2
    exit 2
    ;;
esac
