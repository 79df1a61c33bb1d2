#!/usr/bin/env bash
# Runs what `make sanitize` has built: "address" (with undefined behaviour and leaks), "hosts" (the
# same inside Python, LiteRT and ONNX Runtime) or "thread".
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

# Python is not built with the sanitizers, and frees little at its exit.
sanitized_pytest() {
  ASAN_OPTIONS=detect_leaks=0:handle_abort=1:$1 LAMINA_CORPUS='' \
    LD_PRELOAD=$(clang-19 -print-file-name="libclang_rt.asan-$(uname -m).so") \
    .venv/bin/pytest --quiet -p no:faulthandler -o pythonpath="build/asan/python ." "${@:2}"
}

test_hosts() {
  # A report must not go to the standard error, which these tests capture.
  local reports
  reports=$(mktemp -d)
  sanitized_pytest "log_path=$reports/report" \
    tests/python/tflite/test_{delegate*,tflite_bad_files,tflite_compressed,tflite_signatures}.py \
    tests/python/onnx/test_{provider*,onnx_compressed,onnx_files,onnx_free_shapes,onnx_generation}.py \
    tests/python/api/test_weight_cache.py || { find "$reports" -type f -exec cat {} + && exit 1; }
  rmdir "$reports"
  # The hosts crash on many of these by themselves, and naming the functions would take seconds each.
  sanitized_pytest symbolize=0:max_allocation_size_mb=256 -rP tests/python/*/*_damage_check.py
}

case "${1:-}" in
  address)
    # A test would repeat the real models, which go through the command below.
    LAMINA_CORPUS='' ctest --test-dir build/asan --parallel "$(nproc)" --output-on-failure
    conform CpuRef --cases-per-type 3
    conform SimNpu --cases-per-type 3 --plugin build/asan/lib/liblamina_npu.so
    sets=$(instruction_sets)
    seed=1
    # Every sixteenth case is a large one.
    for set in $sets; do
      conform CpuAcc --cases-per-type 16 --seed $((++seed)) --option "CpuAcc.InstructionSet=$set"
    done
    if [ -n "${LAMINA_CORPUS:-}" ]; then run_real_models; fi
    ;;
  hosts) test_hosts ;;
  thread)
    ctest --test-dir build/tsan --output-on-failure \
      --tests-regex '^(core|hosts|runtime|sdk|nnapi_threads)_test$'
    ;;
  *)
    echo "usage: $0 address|hosts|thread" >&2
    exit 2
    ;;
esac
