#pragma once

// Reading and writing files. A failure throws FileError, naming the file and the cause.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/tensor.h"

namespace lamina::cli {

[[noreturn]] void cannot_read(const std::string& path, std::string_view cause);
[[noreturn]] void cannot_write(const std::string& path, std::string_view cause);

bool exists(const std::string& path);
/// A pipe or a terminal, say, which is written to and never replaced.
bool is_stream(const std::string& path);
/// Where a chain of symbolic links ends, whether or not a file is there.
std::string link_target(const std::string& path);
size_t size_of_file(const std::string& path);
/// The names in a folder, sorted; none if there is no such folder.
std::vector<std::string> names_in(const std::string& folder);
/// The first `count` bytes, or all of a shorter file.
std::string read_start(const std::string& path, size_t count);
/// Refuses a file of more than `limit` bytes.
std::string read_whole(const std::string& path, size_t limit);

// These replace whatever is there, so ask `Destinations` first. A failure leaves the old file
// whole.

void write_text(const std::string& path, std::string_view text);
void write_array(const std::string& path, const Tensor& tensor);
void make_folder(const std::string& folder);
/// `folder/output_K.npy`.
std::string output_path(const std::string& folder, size_t index);
/// Makes the folder if need be, and writes either all the files or none.
void write_outputs(const std::string& folder, std::span<const Tensor> outputs);

}  // namespace lamina::cli
