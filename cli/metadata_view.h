#pragma once

#include <string>

#include "json.h"
#include "lamina/metadata.h"

namespace lamina::cli {

/// A table of what the file sets; empty if that is nothing. Unless `all` is set, long values and
/// long lists are cut.
std::string metadata_text(const Metadata& metadata, bool all);
/// Buffers are in hexadecimal.
Json metadata_json(const Metadata& metadata);

}  // namespace lamina::cli
