#pragma once

#include <string>
#include <string_view>

namespace lamina::cli {

inline bool is_png(std::string_view file) { return file.starts_with("\x89PNG"); }

/// The data of all the file's chunks of one type, end to end.
std::string png_chunks(std::string_view file, std::string_view type);

}  // namespace lamina::cli
