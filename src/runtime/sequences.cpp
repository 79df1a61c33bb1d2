#include "runtime/sequences.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/checked.h"
#include "core/rounding.h"
#include "lamina/backend/checkpoint.h"
#include "layers/extents.h"
#include "layers/index_geometry.h"

namespace lamina {
namespace {

using SequenceKind = SequenceOperation::Kind;

int64_t position_in(Arguments arguments, size_t slot, int64_t fallback, int64_t length,
                    int64_t limit) {
  int64_t position = fallback;
  if (slot < arguments.size()) {
    const TensorInfo& info = *arguments[slot].info;
    if (!is_integer(info.type) || info.elements() != 1)
      invalid("its position is {}; one integer is expected", to_string(info));
    position = ElementReader(info, arguments[slot].data()).integer(0);
  }
  if (const auto found = sequence_position(position, length, limit)) return *found;
  throw RunError(fmt::format("position {} is out of range for {} items", position, length));
}

void copy_rows(const std::byte* from, size_t from_step, std::byte* to, size_t to_step, size_t rows,
               size_t bytes) {
  const auto copy = [&](auto count) {
    for (size_t row = 0; row < rows; ++row)
      std::memcpy(to + (row * to_step), from + (row * from_step), count);
  };
  // Along the last axis a row is often one element, which is not worth a call.
  if (bytes == sizeof(float)) {
    copy(std::integral_constant<size_t, sizeof(float)>());
  } else if (bytes > 0) {
    copy(bytes);
  }
  checkpoint(rows * bytes);
}

}  // namespace

void SequenceStore::clear() {
  lists_.clear();
  chunks_in_use_ = 0;
  spare_ = {};
}

void SequenceStore::run(const SequenceOperation& layer, Arguments arguments, OutputSink& sink,
                        const Limits& limits) {
  const auto give = [&](const TensorInfo& info, const void* data) {
    std::memcpy(sink.place(0, info, nullptr), data, info.bytes());
  };
  if (layer.kind == SequenceKind::Concat) {
    join(layer, items_of(handle_of(arguments[0])), sink, limits);
  } else if (layer.kind == SequenceKind::At) {
    const Handle from = handle_of(arguments[0]);
    const Item& item = *items_of(from)[position_in(arguments, 1, -1, from.length, from.length)];
    give({item.shape, item.type}, item.data);
  } else if (layer.kind == SequenceKind::Length) {
    const int64_t length = handle_of(arguments[0]).length;
    give({{}, DataType::Int64}, &length);
  } else {
    const Handle made = make(layer, arguments);
    give(sequence_handle_info(), &made);
  }
}

SequenceStore::Handle SequenceStore::make(const SequenceOperation& layer, Arguments arguments) {
  if (layer.kind == SequenceKind::Split) return split(layer, arguments);
  if (layer.kind == SequenceKind::Construct) {
    Handle made = new_list(std::ssize(arguments));
    for (const Argument& tensor : arguments) append(made, std::array{copy_of(tensor)});
    return made;
  }
  const Handle from = handle_of(arguments[0]);
  if (layer.kind == SequenceKind::Erase)
    return erase(from, position_in(arguments, 1, -1, from.length, from.length));
  const int64_t position = position_in(arguments, 2, from.length, from.length, from.length + 1);
  return insert(from, copy_of(arguments[1]), position);
}

SequenceStore::Handle SequenceStore::split(const SequenceOperation& layer, Arguments arguments) {
  const TensorInfo& whole = *arguments[0].info;
  const size_t axis = resolve_axis(layer.axis, whole.shape.rank());
  const Argument sizes = arguments.size() > 1 ? arguments[1] : Argument();
  const SequenceCuts cuts(whole.shape[axis], sizes.info, sizes.data());
  const auto rows = static_cast<size_t>(whole.shape.elements(0, axis));
  const size_t index_bytes =
      static_cast<size_t>(whole.shape.elements(axis + 1, whole.shape.rank())) * size_of(whole.type);
  const auto* from = static_cast<const std::byte*>(arguments[0].data());
  Handle made = new_list(cuts.count());
  for (int64_t piece = 0; piece < cuts.count(); ++piece) {
    Shape shape;
    for (size_t each = 0; each < whole.shape.rank(); ++each) {
      if (each != axis || !layer.items_lack_axis)
        shape.push_back(each == axis ? cuts.size(piece) : whole.shape[each]);
    }
    const Item* item = new_item(shape, whole.type);
    const size_t bytes = static_cast<size_t>(cuts.size(piece)) * index_bytes;
    copy_rows(from, static_cast<size_t>(whole.shape[axis]) * index_bytes, item->data, bytes, rows,
              bytes);
    if (rows > 0) from += bytes;
    append(made, std::array{item});
  }
  return made;
}

SequenceStore::Handle SequenceStore::insert(Handle from, const Item* item, int64_t position) {
  const List& list = lists_[static_cast<size_t>(from.list)];
  if (position == from.length && from.first + from.length == list.size &&
      list.size < list.capacity) {
    append(from, std::array{item});
    return from;
  }
  const Items items = items_of(from);
  Handle made = new_list((position == from.length ? 2 : 1) * (from.length + 1));
  append(made, items.first(static_cast<size_t>(position)));
  append(made, std::array{item});
  append(made, items.subspan(static_cast<size_t>(position)));
  return made;
}

SequenceStore::Handle SequenceStore::erase(Handle from, int64_t position) {
  if (position == 0 || position == from.length - 1)
    return {from.list, from.first + (position == 0 ? 1 : 0), from.length - 1};
  const Items items = items_of(from);
  Handle made = new_list(from.length);
  append(made, items.first(static_cast<size_t>(position)));
  append(made, items.subspan(static_cast<size_t>(position) + 1));
  return made;
}

void SequenceStore::join(const SequenceOperation& layer, Items items, OutputSink& sink,
                         const Limits& limits) {
  if (items.empty()) throw RunError("its sequence is empty");
  const bool stacks = layer.items_lack_axis;
  const auto shape_of = [&](const Item* item) {
    return stacks ? with_new_axis(item->shape, layer.axis, 1) : item->shape;
  };
  // As in a concatenation of tensors, one without elements may have any shape.
  const auto counts = [&](const Item* item) { return stacks || item->shape.elements() > 0; };
  const auto filled = std::ranges::find_if(items, counts);
  const Item* const model = filled != items.end() ? *filled : items[0];
  TensorInfo output{shape_of(model), model->type};
  const size_t axis = resolve_axis(layer.axis, output.shape.rank());
  int64_t extent = 0;
  for (const Item* item : items) {
    if (filled != items.end() && !counts(item)) continue;
    Shape shape = shape_of(item);
    extent = checked_add(extent, shape[axis]);
    shape[axis] = output.shape[axis];
    if (shape != output.shape || item->type != output.type) {
      throw RunError(fmt::format("its sequence holds {} and {}, which do not join",
                                 to_string(TensorInfo{model->shape, model->type}),
                                 to_string(TensorInfo{item->shape, item->type})));
    }
  }
  output.shape[axis] = extent;
  check_tensor_bytes(output, limits);
  auto* to = static_cast<std::byte*>(sink.place(0, output, nullptr));
  if (output.elements() == 0) return;
  const auto rows = static_cast<size_t>(output.shape.elements(0, axis));
  for (const Item* item : items) {
    const size_t bytes = static_cast<size_t>(item->shape.elements()) * size_of(item->type) / rows;
    copy_rows(item->data, bytes, to, output.bytes() / rows, rows, bytes);
    to += bytes;
  }
}

SequenceStore::Handle SequenceStore::handle_of(const Argument& argument) const {
  Handle handle{-1, 0, 0};
  if (*argument.info == sequence_handle_info())
    std::memcpy(&handle, argument.data(), sizeof handle);
  if (handle.list < 0 || handle.list >= std::ssize(lists_) || handle.first < 0 ||
      handle.length < 0 ||
      handle.length > lists_[static_cast<size_t>(handle.list)].size - handle.first)
    invalid("it is given {} where a sequence is expected", to_string(*argument.info));
  return handle;
}

SequenceStore::Items SequenceStore::items_of(Handle handle) const {
  return {lists_[static_cast<size_t>(handle.list)].items + handle.first,
          static_cast<size_t>(handle.length)};
}

SequenceStore::Handle SequenceStore::new_list(int64_t capacity) {
  // An empty list takes some room too, so that the limit on memory bounds their number.
  capacity = std::max<int64_t>(capacity, 8);
  std::byte* const room = allocate(static_cast<size_t>(capacity) * sizeof(void*));
  lists_.push_back({reinterpret_cast<const Item**>(room), 0, capacity});
  return {std::ssize(lists_) - 1, 0, 0};
}

void SequenceStore::append(Handle& handle, Items items) {
  List& list = lists_[static_cast<size_t>(handle.list)];
  std::ranges::copy(items, list.items + list.size);
  list.size += std::ssize(items);
  handle.length += std::ssize(items);
  checkpoint(items.size());
}

const SequenceStore::Item* SequenceStore::new_item(const Shape& shape, DataType type) {
  std::byte* const room =
      allocate(sizeof(Item) + (static_cast<size_t>(shape.elements()) * size_of(type)));
  return new (room) Item{shape, type, room + sizeof(Item)};
}

const SequenceStore::Item* SequenceStore::copy_of(const Argument& tensor) {
  const Item* item = new_item(tensor.info->shape, tensor.info->type);
  if (tensor.info->bytes() > 0) std::memcpy(item->data, tensor.data(), tensor.info->bytes());
  return item;
}

std::byte* SequenceStore::allocate(size_t bytes) {
  constexpr size_t kFirstChunk = size_t{1} << 14U;
  constexpr size_t kMostDoublings = 10;
  bytes = round_up(bytes, alignof(std::max_align_t));
  if (bytes > spare_.size()) {
    if (chunks_in_use_ == chunks_.size()) chunks_.emplace_back();
    Chunk& chunk = chunks_[chunks_in_use_];
    const size_t wanted =
        std::max({bytes, chunk.bytes, kFirstChunk << std::min(chunks_in_use_, kMostDoublings)});
    spare_ = {chunk.buffer.reserve(wanted), wanted};
    chunk.bytes = wanted;
    ++chunks_in_use_;
  }
  return std::exchange(spare_, spare_.subspan(bytes)).data();
}

}  // namespace lamina
