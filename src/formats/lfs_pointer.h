#pragma once

// A clone that was made without Git LFS has a few lines of text in place of each large file.

#include <cstddef>
#include <span>
#include <string_view>

namespace lamina {

/// By the specification, every pointer is smaller.
inline constexpr size_t kLfsPointerBound = 1024;

inline constexpr std::string_view kIsLfsPointer =
    "it is a Git LFS pointer, which stands in for a file that has not been downloaded; install Git "
    "LFS and run `git lfs pull` in its repository, or download the file itself";

bool is_lfs_pointer(std::span<const std::byte> file);

}  // namespace lamina
