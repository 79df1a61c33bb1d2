#include "sdk/table/lamina_side.h"

#include <fmt/core.h>

#include <unordered_map>

#include "core/constant_keys.h"
#include "sdk/table/calls.h"
#include "sdk/table/proxies.h"
#include "sdk/table/values.h"

namespace lamina::table {
namespace {

lamina_table_held held_bytes(const std::shared_ptr<const Tensor>& tensor) {
  return to_held({tensor, tensor->data()}, tensor->bytes().size());
}

/// A region as a plug-in sees it.
class LentRegion : public lamina_table_region {
 public:
  LentRegion(const Region& region, const std::string& backend)
      : lamina_table_region{{},          region.threads,   region.was_one_step, hold_constant,
                            read_values, read_fingerprint, find_or_make,        note_hand_back},
        region_(region),
        backend_(backend) {
    for (const Node& node : region.nodes) {
      const lamina_table_indices inputs = add_tensors(node.inputs);
      layers_.push_back(encoder_.layer(node.layer, inputs, add_tensors(node.outputs)));
      layers_.back().name = to_text(node.name);
      layers_.back().was_float16 = node.was_float16;
    }
    for (const TensorId output : region.outputs())
      tensors_[positions_.at(output)].is_read_outside = true;
    graph = {tensors_.data(), tensors_.size(), layers_.data(), layers_.size()};
  }

  std::vector<TensorId> tensors_at(lamina_table_indices positions) const {
    std::vector<TensorId> found;
    for (const uint32_t position : items_of(positions))
      found.push_back(position != kNoTensor ? ids_.at(position) : kAbsent);
    return found;
  }

  std::vector<const Node*> layers_at(lamina_table_indices positions) const {
    std::vector<const Node*> found;
    for (const uint32_t position : items_of(positions)) {
      if (position >= region_.nodes.size()) throw BackendError("it names a layer of another graph");
      found.push_back(&region_.nodes[position]);
    }
    return found;
  }

  const std::vector<const Node*>& handed_back() const { return handed_back_; }

 private:
  using Call = lamina_table_call;
  using Base = const lamina_table_region*;

  static const LentRegion& self(Base base) { return *static_cast<const LentRegion*>(base); }

  static lamina_table_held hold_constant(Call* caller, Base base, uint32_t tensor) {
    return answer(caller, [&] {
      const ConstantData& data = self(base).region_.graph.constant(self(base).ids_.at(tensor));
      return to_held(std::make_shared<const ConstantData>(data));
    });
  }

  static lamina_table_held read_values(Call* caller, const void* data) {
    return answer(caller, [&] {
      return held_bytes(
          std::make_shared<const Tensor>(static_cast<const ConstantData*>(data)->value()));
    });
  }

  static lamina_table_text read_fingerprint(Call* caller, const void* data) {
    return answer(caller,
                  [&] { return to_text(static_cast<const ConstantData*>(data)->fingerprint()); });
  }

  static lamina_table_held find_or_make(Call* caller, Base base, int32_t cache,
                                        lamina_table_text key, size_t bytes, const void* maker,
                                        lamina_table_held (*make)(Call*, const void*, void*)) {
    return answer(caller, [&] {
      WeightCache& weights = self(base).region_.weights;
      std::string own_key;
      append_key(own_key, self(base).backend_);
      own_key += from_text(key);
      if (cache == LAMINA_TABLE_OBJECT) {
        return to_held(
            weights.get_erased(own_key, [&] { return from_held(call(make, maker, nullptr)); }));
      }
      if (cache == LAMINA_TABLE_BYTES) {
        return held_bytes(
            weights.get_bytes(own_key, {}, bytes, [&](std::byte* to) { call(make, maker, to); }));
      }
      return held_bytes(weights.get_program(own_key, [&] {
        const lamina_table_held made = call(make, maker, nullptr);
        const auto first = std::static_pointer_cast<const std::byte>(from_held(made));
        return std::vector(first.get(), first.get() + made.bytes);
      }));
    });
  }

  static void note_hand_back(Call* caller, Base base, lamina_table_indices positions) {
    answer(caller, [&] { self(base).handed_back_ = self(base).layers_at(positions); });
  }

  lamina_table_indices add_tensors(std::span<const TensorId> tensors) {
    std::vector<uint32_t> found;
    for (const TensorId tensor : tensors) {
      const auto [entry, is_new] = positions_.try_emplace(tensor, ids_.size());
      found.push_back(entry->second);
      if (!is_new) continue;
      ids_.push_back(tensor);
      lamina_table_tensor& added =
          tensors_.emplace_back(Encoder::tensor(region_.graph.info(tensor)));
      added.name = to_text(region_.graph.name(tensor));
      if (added.is_constant) added.key = to_text(region_.graph.constant(tensor).key());
    }
    return encoder_.indices(std::move(found));
  }

  const Region& region_;
  const std::string& backend_;
  Encoder encoder_;
  std::unordered_map<TensorId, uint32_t> positions_{{kAbsent, kNoTensor}};
  std::vector<TensorId> ids_;
  std::vector<lamina_table_tensor> tensors_;
  std::vector<lamina_table_layer> layers_;
  mutable std::vector<const Node*> handed_back_;
};

class BackendProxy final : public Backend {
 public:
  BackendProxy(std::string id, const lamina_table& functions, std::shared_ptr<void> backend,
               const lamina_table_backend& facts)
      : Backend(std::move(id), decode(facts.capabilities), {}),
        functions_(functions),
        backend_(std::move(backend)),
        facts_(facts) {}

  int cache_files() const override { return facts_.cache_files; }
  int preferred_threads() const override { return facts_.preferred_threads; }
  Costs costs() const override {
    return {facts_.seconds_per_operation, facts_.seconds_per_region,
            facts_.seconds_per_copied_byte};
  }

  std::unique_ptr<DeviceContext> open() const override {
    return adopt_device(functions_, call(functions_.open, backend_.get()));
  }

  StandIn::Inference inference_for(std::string_view custom_operator) const override {
    if (!call(functions_.has_inference, backend_.get(), to_text(custom_operator))) return {};
    return [infer = functions_.infer, backend = backend_](const StandIn& custom,
                                                          const InputInfos& inputs) {
      const Layer layer = custom;
      Encoder encoder;
      const lamina_table_graph graph = encoder.lone_layer(layer, inputs, custom.outputs);
      std::vector<TensorInfo> outputs;
      const auto take = [&](const lamina_table_tensor& output) {
        outputs.push_back(decode(output));
      };
      collect<lamina_table_tensor>(take, infer, backend.get(), &graph);
      return outputs;
    };
  }

  std::vector<Step> compile(const Region& region) const override {
    const LentRegion lent(region, id());
    std::vector<Step> steps;
    const auto take = [&](const lamina_table_step& step) {
      auto workload =
          adopt_workload(functions_, step.workload, step.inputs.count + step.outputs.count);
      steps.push_back({std::move(workload), lent.tensors_at(step.inputs),
                       lent.tensors_at(step.outputs), lent.layers_at(step.layers),
                       from_text(step.kernel), step.precompiled});
    };
    try {
      collect<lamina_table_step>(take, functions_.compile, backend_.get(), &lent);
    } catch (const BackendError& error) {
      if (lent.handed_back().empty()) throw;
      throw HandBack(lent.handed_back(), error.what());
    }
    return steps;
  }

 private:
  std::vector<Refusal> refusals(const Operation& operation) const override {
    if (const auto* debug = operation.layer().get_if<Debug>(); debug != nullptr && debug->callback)
      return {
          {"field", "callback", "set", {}, "a callback cannot be passed to the plug-in " + id()}};
    Encoder encoder;
    const lamina_table_graph graph =
        encoder.lone_layer(operation.layer(), operation.inputs(), operation.outputs());
    std::vector<Refusal> found;
    const auto take = [&](const lamina_table_refusal& refusal) {
      found.push_back(decode(refusal));
    };
    collect<lamina_table_refusal>(take, functions_.check, backend_.get(), &graph);
    return found;
  }

  const lamina_table& functions_;
  std::shared_ptr<void> backend_;
  /// Its capabilities are gone.
  lamina_table_backend facts_;
};

}  // namespace

BackendFactory factory_behind(const lamina_table& functions) {
  BackendFactory factory;
  const auto take_description = [&](lamina_table_values values) {
    factory.options = decode(values);
  };
  collect<lamina_table_values>(take_description, functions.describe, &functions);
  if (factory.options.empty()) throw InvalidArgument("it gives no id");
  factory.id = to_string(factory.options[0].value);
  factory.options.erase(factory.options.begin());
  factory.create = [&functions, id = factory.id](std::span<const Setting> options) {
    std::shared_ptr<const Backend> made;
    const auto take = [&](const lamina_table_backend& facts) {
      made = std::make_shared<BackendProxy>(
          id, functions, std::shared_ptr<void>(facts.handle, functions.destroy), facts);
    };
    collect<lamina_table_backend>(take, functions.create, &functions, Encoder().settings(options));
    return made;
  };
  return factory;
}

}  // namespace lamina::table
