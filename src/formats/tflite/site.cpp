#include "tflite/site.h"

#include <algorithm>
#include <cstring>

#include "core/checked.h"
#include "core/strings.h"

namespace lamina::tflite {
namespace {

/// Options that only repeat what the tensors say, or pick among ways to the same result.
constexpr std::string_view kRedundantOptions[] = {"asymmetric_quantize_inputs",
                                                  "depth_multiplier",
                                                  "idx_out_type",
                                                  "in_data_type",
                                                  "out_data_type",
                                                  "out_type",
                                                  "output_type",
                                                  "pot_scale_int16",
                                                  "quantized_bias_type",
                                                  "retired_0",
                                                  "retired_1",
                                                  "validate_indices",
                                                  "values_count"};

}  // namespace

Value Site::in(size_t slot) {
  const Value input = optional(slot);
  if (!input.is_present()) invalid("input {} is missing", slot);
  return input;
}

Value Site::optional(size_t slot) {
  if (slot >= inputs_.size()) return {};
  input_is_read_[slot] = true;
  return {graph_, inputs_[slot]};
}

Values Site::inputs() {
  input_is_read_.assign(inputs_.size(), true);
  return values_of(graph_, inputs_);
}

Shape Site::shape(size_t slot, size_t least, size_t most) {
  const Shape found = shape(slot);
  if (found.rank() < least || found.rank() > most) {
    invalid("input {} has shape {}; a rank of at {} {} is expected", slot, to_string(found),
            found.rank() < least ? "least" : "most", found.rank() < least ? least : most);
  }
  return found;
}

const TensorInfo& Site::output(size_t slot) const {
  if (slot >= op_.outputs.size()) invalid("output {} is missing", slot);
  return op_.outputs[slot];
}

Tensor Site::single_value(size_t slot) {
  if (shape(slot).elements() != 1) {
    invalid("input {} is {}; one element is expected", slot, to_string(info(slot)));
  }
  return in(slot).tensor();
}

int64_t Site::integer(size_t slot) { return single_value(slot).to_integers()[0]; }

double Site::real(size_t slot) { return single_value(slot).to_reals()[0]; }

int32_t Site::axis(size_t slot) { return checked_cast<int32_t>(integer(slot), "the axis"); }

const Option* Site::find_option(std::string_view name) {
  const auto found = std::ranges::find(options_, name, &Option::name);
  if (found == options_.end()) return nullptr;
  option_is_read_[found - options_.begin()] = true;
  return &*found;
}

int32_t Site::option(std::string_view name, int32_t fallback) {
  const Option* found = find_option(name);
  if (found == nullptr) return fallback;
  if (found->number >= INT32_MIN && found->number <= INT32_MAX) {
    return static_cast<int32_t>(found->number);
  }
  invalid("option {} is {}, which is out of range", name, found->number);
}

bool Site::flag(std::string_view name, bool fallback) {
  return option(name, fallback ? 1 : 0) != 0;
}

float Site::real_option(std::string_view name) {
  const Option* found = find_option(name);
  return found != nullptr ? static_cast<float>(found->number) : 0;
}

std::vector<double> Site::list_option(std::string_view name) {
  const Option* found = find_option(name);
  return found != nullptr ? found->list : std::vector<double>();
}

Integers Site::integer_list_option(std::string_view name) {
  Integers list;
  for (const double entry : list_option(name)) {
    if (entry < INT32_MIN || entry > INT32_MAX)
      invalid("option {} holds {}, which is out of range", name, entry);
    list.push_back(static_cast<int64_t>(entry));
  }
  return list;
}

int64_t Site::wide_option(std::string_view name) {
  const Option* found = find_option(name);
  return found != nullptr ? found->bits : 0;
}

void Site::use_custom_options() {
  custom_options_ = read_option_map(op_.custom_options);
  options_ = custom_options_;
  option_is_read_.assign(options_.size(), false);
}

std::vector<int32_t> Site::custom_fields(size_t required, size_t count) const {
  const std::string& bytes = op_.custom_options;
  if (bytes.size() < required * sizeof(int32_t)) {
    invalid("its options take only {} bytes", bytes.size());
  }
  std::vector<int32_t> fields(count);
  std::memcpy(fields.data(), bytes.data(), std::min(bytes.size(), count * sizeof(int32_t)));
  return fields;
}

Value Site::compute(Layer layer, const Values& inputs) const {
  return add_layer(std::move(layer), inputs, output().quantization);
}

void Site::require_all_read() const {
  for (size_t slot = 0; slot < inputs_.size(); ++slot) {
    if (!input_is_read_[slot] && inputs_[slot] != kAbsent) refuse("input {} is given", slot);
  }
  for (size_t i = 0; i < options_.size(); ++i) {
    const Option& option = options_[i];
    if (!option_is_read_[i] && !option.is_zero() &&
        std::ranges::count(kRedundantOptions, option.name) == 0) {
      refuse("option {} is set", quote(option.name));
    }
  }
}

}  // namespace lamina::tflite
