#include "support/graphs.h"

#include "reference/reference_backend.h"

namespace lamina::test {
namespace {

std::unique_ptr<Workload> build(const MockBackend::Row& row, KernelContext& context) {
  if (row.on_build) row.on_build(context);
  static const KernelTable kReference = reference::kernels();
  std::unique_ptr<Workload> workload = kReference.find(context.operation())->make(context);
  if (!row.after_run) return workload;
  const size_t scratch_bytes = workload->scratch_bytes();
  return make_workload(
      [inner = std::move(workload), after = row.after_run](const RunContext& run) {
        inner->run(run);
        after(run);
      },
      scratch_bytes);
}

}  // namespace

Tensor floats(const Shape& shape, const std::vector<float>& values) {
  return Tensor::of<float>(shape, values);
}

Tensor random_floats(const Shape& shape, unsigned seed) {
  Tensor tensor({shape});
  for (float& value : tensor.values<float>()) {
    seed = (seed * 1664525U) + 1013904223U;
    value = (static_cast<float>(seed >> 8U) * 0x1p-23F) - 1;
  }
  return tensor;
}

Options on(std::vector<std::string> backends) { return {.backends = std::move(backends)}; }

std::vector<double> run(const Graph& graph, const std::vector<Tensor>& inputs,
                        const Options& options) {
  return Session(Model(graph, options)).run(inputs).at(0).to_reals();
}

std::vector<std::string> layer_types(const Report& report) {
  std::vector<std::string> types;
  for (const LayerReport& layer : report.layers) types.push_back(layer.type);
  return types;
}

MockBackend::MockBackend(std::string id, const std::vector<Row>& rows,
                         const StandardCapabilities& capabilities, const Costs& costs)
    : id_(std::move(id)) {
  KernelTable table;
  for (const Row& row : rows) {
    table.add({&row.layer, "mock", row.rules,
               [row](KernelContext& context) { return build(row, context); }});
  }
  struct Priced final : Backend {
    using Backend::Backend;
    Costs costs() const override { return figures; }
    Costs figures;
  };
  const auto backend = std::make_shared<Priced>(id_, capabilities.list(), std::move(table));
  backend->figures = costs;
  register_backend({id_, {{"Level", 1}}, [backend](std::span<const Setting>) { return backend; }});
}

MockBackend::~MockBackend() { unregister_backend(id_); }

}  // namespace lamina::test
