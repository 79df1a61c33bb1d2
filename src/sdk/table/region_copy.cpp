#include "sdk/table/region_copy.h"

#include "core/budget.h"
#include "core/constant_keys.h"
#include "graph/editor.h"
#include "sdk/table/calls.h"
#include "sdk/table/values.h"

namespace lamina::table {
namespace {

std::shared_ptr<const Tensor> as_bytes(const lamina_table_held& held) {
  const TensorInfo info{{static_cast<int64_t>(held.bytes)}, DataType::UInt8};
  return std::make_shared<const Tensor>(Tensor::borrow(info, held.data, from_held(held)));
}

}  // namespace

RegionCopy::RegionCopy(const lamina_table_region& original) : original_(original) {
  const Allowance own_layers(Allowance::Kind::Layers, SIZE_MAX);  // The original's are counted.
  const lamina_table_graph& source = original.graph;
  std::vector<TensorId> copies(source.tensor_count, kAbsent);
  const auto note = [&](uint32_t position, TensorId copy) {
    copies[position] = copy;
    positions_.resize(graph_.tensor_count());
    positions_[index_of(copy)] = position;
    graph_.set_name(copy, from_text(source.tensors[position].name));
  };
  for (const lamina_table_layer& layer : std::span(source.layers, source.layer_count)) {
    std::vector<TensorId> inputs;
    for (const uint32_t input : items_of(layer.inputs)) {
      if (input != kNoTensor && copies[input] == kAbsent) note(input, add_source(input));
      inputs.push_back(input != kNoTensor ? copies[input] : kAbsent);
    }
    LayerOptions options{from_text(layer.name)};
    for (const TensorInfo& output : decode_outputs(layer, source))
      options.quantization.push_back(output.quantization);
    const std::vector<TensorId> outputs =
        graph_.add_multi(decode(layer, source), std::move(inputs), std::move(options));
    GraphEditor(graph_).added_nodes().back().was_float16 = layer.was_float16;
    for (size_t slot = 0; slot < outputs.size(); ++slot) {
      note(layer.outputs.items[slot], outputs[slot]);
      if (source.tensors[layer.outputs.items[slot]].is_read_outside)
        graph_.add_output(std::to_string(graph_.outputs().size()), outputs[slot]);
    }
  }
  readers_ = count_readers(graph_);
}

TensorId RegionCopy::add_source(uint32_t position) {
  const lamina_table_tensor& tensor = original_.graph.tensors[position];
  const TensorInfo info = decode(tensor);
  if (!info.constant) return graph_.add_input("", info);
  const auto constant = from_held(call(original_.constant, &original_, position));
  const auto produce = [constant, info, values = original_.values] {
    const lamina_table_held held = call(values, constant.get());
    return Tensor::borrow(info, held.data, from_held(held));
  };
  const auto identify = [constant, fingerprint = original_.fingerprint] {
    return from_text(call(fingerprint, constant.get()));
  };
  return graph_.add_constant(ConstantData(
      info, {ConstantData::Origin::Kind::InMemory, produce, identify, from_text(tensor.key)}));
}

Region RegionCopy::region() {
  return {graph_, graph_.nodes(), readers_, original_.threads, *this, original_.was_one_step};
}

std::vector<uint32_t> RegionCopy::positions(std::span<const TensorId> tensors) const {
  std::vector<uint32_t> found;
  for (const TensorId tensor : tensors)
    found.push_back(tensor != kAbsent ? positions_.at(index_of(tensor)) : kNoTensor);
  return found;
}

std::vector<uint32_t> RegionCopy::positions(std::span<const Node* const> layers) const {
  std::vector<uint32_t> found;
  for (const Node* layer : layers) {
    const auto index = static_cast<size_t>(layer - graph_.nodes().data());
    if (index >= graph_.nodes().size()) throw BackendError("it names a layer of another graph");
    found.push_back(static_cast<uint32_t>(index));
  }
  return found;
}

lamina_table_held RegionCopy::cached(
    lamina_table_cache cache, const std::string& key, size_t bytes,
    const std::function<lamina_table_held(std::byte*)>& make) const {
  const auto call_maker = [](lamina_table_call* caller, const void* maker, void* to) {
    return answer(caller, [&] {
      return (*static_cast<std::remove_reference_t<decltype(make)>*>(maker))(
          static_cast<std::byte*>(to));
    });
  };
  return call(original_.cached, &original_, cache, to_text(key), bytes, &make, +call_maker);
}

std::shared_ptr<const void> RegionCopy::get_erased(const std::string& key, const Make& make) {
  return from_held(
      cached(LAMINA_TABLE_OBJECT, key, 0, [&](std::byte*) { return to_held(make()); }));
}

std::shared_ptr<const Tensor> RegionCopy::get_bytes(std::string_view format,
                                                    std::span<const ConstantData> sources,
                                                    size_t bytes, const Fill& fill) {
  std::string key;
  append_key(key, format);
  for (const ConstantData& source : sources)
    append_key(key, source ? source.fingerprint() : std::string_view());
  return as_bytes(cached(LAMINA_TABLE_BYTES, key, bytes, [&](std::byte* to) {
    fill(to);
    return lamina_table_held{};
  }));
}

std::shared_ptr<const Tensor> RegionCopy::get_program(const std::string& key,
                                                      const Compile& compile) {
  return as_bytes(cached(LAMINA_TABLE_PROGRAM, key, 0, [&](std::byte*) {
    const auto bytes = std::make_shared<const std::vector<std::byte>>(compile());
    return to_held({bytes, bytes->data()}, bytes->size());
  }));
}

}  // namespace lamina::table
