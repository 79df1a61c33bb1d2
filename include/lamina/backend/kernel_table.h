#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lamina/backend/region.h"
#include "lamina/backend/rules.h"
#include "lamina/export.h"
#include "lamina/layers/structural.h"

namespace lamina {

/// The row that answers a query is the row that builds the workload, so they cannot disagree.
struct Kernel {
  const LayerType* layer;
  std::string name;
  /// Put the rule that tells a layer's kernels apart, usually its type, first. When all of them
  /// refuse, the reasons come from those whose first rule holds.
  std::vector<Rule> rules;
  std::function<std::unique_ptr<Workload>(KernelContext&)> make;
};

class LAMINA_API KernelTable {
 public:
  void add(Kernel kernel);
  /// The first kernel that accepts a layer builds it.
  template <Descriptor T>
  void add(std::string name, std::vector<Rule> rules,
           std::function<std::unique_ptr<Workload>(KernelContext&)> make) {
    add({&T::layer_type(), std::move(name), std::move(rules), std::move(make)});
  }

  /// Says how the outputs of the custom operator `name` follow from its inputs. Without this, they
  /// are as the file declares them.
  void add_inference(std::string name, StandIn::Inference inference);

  bool empty() const { return kernels_.empty(); }
  /// Empty if there is none.
  StandIn::Inference inference_for(std::string_view name) const;
  /// Null if no kernel accepts the layer.
  const Kernel* find(const Operation& operation) const;
  /// Every rule that the nearest kernel fails; none if one accepts. `backend` goes into the text.
  std::vector<Refusal> refusals(const Operation& operation, std::string_view backend) const;

 private:
  std::span<const Kernel> kernels_for(const LayerType& layer) const;

  /// Sorted by layer; each layer's kernels are in the order in which they were added.
  std::vector<Kernel> kernels_;
  std::vector<std::pair<std::string, StandIn::Inference>> inferences_;
};

}  // namespace lamina
