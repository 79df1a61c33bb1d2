#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/sequence.h"
#include "runtime/frame.h"

namespace lamina {

/// The items of a run's sequences. A handle names a stretch of a list, and lists only grow, so
/// every handle stays valid until the run ends. Appending to a list's end, and erasing at either
/// end, therefore copy no other item.
class SequenceStore {
 public:
  /// Keeps the memory for the next run.
  void clear();
  void run(const SequenceOperation& layer, Arguments arguments, OutputSink& sink,
           const Limits& limits);

 private:
  struct Item {
    Shape shape;
    DataType type;
    std::byte* data;
  };
  struct List {
    const Item** items;
    int64_t size;
    int64_t capacity;
  };
  struct Handle {
    int64_t list;
    int64_t first;
    int64_t length;
  };
  struct Chunk {
    Buffer buffer;
    size_t bytes = 0;
  };
  using Items = std::span<const Item* const>;

  Handle make(const SequenceOperation& layer, Arguments arguments);
  Handle split(const SequenceOperation& layer, Arguments arguments);
  Handle insert(Handle from, const Item* item, int64_t position);
  Handle erase(Handle from, int64_t position);
  static void join(const SequenceOperation& layer, Items items, OutputSink& sink,
                   const Limits& limits);

  Handle handle_of(const Argument& argument) const;
  Items items_of(Handle handle) const;
  Handle new_list(int64_t capacity);
  void append(Handle& handle, Items items);
  const Item* new_item(const Shape& shape, DataType type);
  const Item* copy_of(const Argument& tensor);
  std::byte* allocate(size_t bytes);

  std::vector<List> lists_;
  std::vector<Chunk> chunks_;
  /// How many chunks this run has come to, and what is left of the last.
  size_t chunks_in_use_ = 0;
  std::span<std::byte> spare_;
};

}  // namespace lamina
