#include "files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <vector>

#include "lamina/error.h"
#include "lamina/npy.h"
#include "text.h"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

/// An error names `target`, which is what the user knows.
void write_bytes(const std::string& path, const char* mode, std::string_view bytes,
                 const std::string& target) {
  const File file(std::fopen(path.c_str(), mode), std::fclose);
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0) {
    cannot_write(target, std::strerror(errno));
  }
}

class IgnoredSignal {
 public:
  explicit IgnoredSignal(int signal) : signal_(signal), handler_(std::signal(signal, SIG_IGN)) {}
  IgnoredSignal(const IgnoredSignal&) = delete;
  IgnoredSignal& operator=(const IgnoredSignal&) = delete;
  ~IgnoredSignal() { std::signal(signal_, handler_); }

 private:
  int signal_;
  void (*handler_)(int);
};

/// Files that take their names together once all are written. Without `commit`, nothing remains.
class Transaction {
 public:
  Transaction() = default;
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  ~Transaction() {
    std::error_code ignored;
    for (const fs::path& target : targets_) fs::remove(draft_of(target), ignored);
    for (const fs::path& folder : new_folders_) fs::remove(folder, ignored);
  }

  void make_folder(const fs::path& folder) {
    std::error_code error;
    for (fs::path part = folder; part.has_relative_path(); part = part.parent_path()) {
      if (fs::symlink_status(part, error).type() != fs::file_type::not_found) break;
      new_folders_.push_back(part);
    }
    fs::create_directories(folder, error);
    if (error) cannot_write(folder, error.message());
  }

  /// Where to write what will become `target`.
  std::string draft(const fs::path& target) {
    write_bytes(draft_of(target), "wbx", "", target);
    targets_.push_back(target);
    std::error_code ignored;
    if (const fs::file_status old = fs::status(target, ignored); fs::is_regular_file(old)) {
      fs::permissions(draft_of(target), old.permissions(), ignored);
    }
    return draft_of(target);
  }

  void commit() {
    for (const fs::path& target : targets_) {
      std::error_code error;
      fs::rename(draft_of(target), target, error);
      if (error) cannot_write(target, error.message());
    }
    new_folders_.clear();
  }

 private:
  static std::string draft_of(const fs::path& target) {
    return fmt::format("{}.{}.part", target.string(), getpid());
  }

  // Either of these would end the process with the drafts left behind.
  IgnoredSignal interrupt_{SIGINT};
  IgnoredSignal terminate_{SIGTERM};
  std::vector<fs::path> targets_;
  /// Innermost first.
  std::vector<fs::path> new_folders_;
};

}  // namespace

void cannot_read(const std::string& path, std::string_view cause) {
  throw FileError(fmt::format("cannot read {}: {}", quote(path), cause));
}

void cannot_write(const std::string& path, std::string_view cause) {
  throw FileError(fmt::format("cannot write {}: {}", quote(path), cause));
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_stream(const std::string& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::is_fifo(status) || fs::is_character_file(status);
}

std::string link_target(const std::string& path) {
  constexpr int kMostLinks = 40;
  fs::path target = path;
  std::error_code ignored;
  for (int links = 0; fs::is_symlink(target, ignored); ++links) {
    if (links == kMostLinks) cannot_write(path, std::strerror(ELOOP));
    target = target.parent_path() / fs::read_symlink(target);
  }
  return target;
}

size_t size_of_file(const std::string& path) {
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  if (error == std::errc::not_supported) cannot_read(path, "it is not a regular file");
  if (error) cannot_read(path, error.message());
  return size;
}

std::vector<std::string> names_in(const std::string& folder) {
  std::error_code ignored;
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::string read_start(const std::string& path, size_t count) {
  std::string bytes(std::min(count, size_of_file(path)), '\0');
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) cannot_read(path, std::strerror(errno));
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (std::ferror(file.get()) != 0) cannot_read(path, std::strerror(errno));
  return bytes;
}

std::string read_whole(const std::string& path, size_t limit) {
  if (const size_t size = size_of_file(path); size > limit) {
    cannot_read(path,
                fmt::format("it has {}; the limit is {}", format_bytes(size), format_bytes(limit)));
  }
  return read_start(path, limit);
}

void write_text(const std::string& path, std::string_view text) {
  if (is_stream(path)) {
    write_bytes(path, "wb", text, path);
    return;
  }
  Transaction transaction;
  write_bytes(transaction.draft(link_target(path)), "wb", text, path);
  transaction.commit();
}

void write_array(const std::string& path, const Tensor& tensor) {
  Transaction transaction;
  write_npy(transaction.draft(path), tensor);
  transaction.commit();
}

void make_folder(const std::string& folder) {
  Transaction transaction;
  transaction.make_folder(folder);
  transaction.commit();
}

std::string output_path(const std::string& folder, size_t index) {
  return fs::path(folder) / fmt::format("output_{}.npy", index);
}

void write_outputs(const std::string& folder, std::span<const Tensor> outputs) {
  Transaction transaction;
  transaction.make_folder(folder);
  for (size_t index = 0; index < outputs.size(); ++index) {
    write_npy(transaction.draft(output_path(folder, index)), outputs[index]);
  }
  transaction.commit();
}

}  // namespace lamina::cli
