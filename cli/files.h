#pragma once

// Reading and writing files. A failure throws FileError, naming the file and the cause.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "lamina/tensor.h"

namespace lamina::cli {

[[noreturn]] void cannot_read(const std::string& path, std::string_view cause);

bool exists(const std::string& path);
size_t size_of_file(const std::string& path);
/// The first `count` bytes, or all of a shorter file.
std::string read_start(const std::string& path, size_t count);
/// Refuses a file of more than `limit` bytes.
std::string read_whole(const std::string& path, size_t limit);

void write_text(const std::string& path, std::string_view text);
void make_folder(const std::string& folder);
/// `folder/output_K.npy`.
std::string output_path(const std::string& folder, size_t index);
/// Makes the folder if need be, and writes either all the files or none.
void write_outputs(const std::string& folder, std::span<const Tensor> outputs);

}  // namespace lamina::cli
