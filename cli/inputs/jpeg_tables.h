#pragma once

#include <string>

namespace lamina::cli {

/// Defines the standard Huffman tables at the start of a JPEG file, since a Motion JPEG frame
/// leaves them out. A file's own tables come later, and so replace them.
void add_standard_tables(std::string& jpeg);

}  // namespace lamina::cli
