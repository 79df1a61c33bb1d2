#include "destinations.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "external_data.h"
#include "files.h"
#include "text.h"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;

/// How to know a file that the command wrote from any other HTML, JSON or graph.
struct KindMarks {
  std::string_view noun;
  std::string_view start;
  std::string_view later;
};

/// In the order of FileKind.
constexpr KindMarks kKindMarks[] = {
    {"a .npy file", "\x93NUMPY", ""},
    {"an index that --dump wrote", "[\n  {\n    \"name\": ", "\n    \"file\": \"0000_"},
    {"a page that --html wrote", "<!DOCTYPE html>\n", "<nav><input id=\"search\" type=\"search\""},
    {"a graph that --dot wrote", "digraph model {\n", "graph [bgcolor=transparent "},
    {"a trace that --trace wrote", "{\n  \"traceEvents\": [", "\n  \"displayTimeUnit\": \"ms\"\n}"},
};

void check_kind(const std::string& path, FileKind kind) {
  constexpr size_t kMostSearched = 256'000'000;
  const auto& [noun, start, later] = kKindMarks[static_cast<size_t>(kind)];
  const std::string first = read_start(path, start.size());
  // An empty file, as mktemp makes, has nothing to lose. Nor has the index of an empty dump.
  if (first.empty() || (kind == FileKind::DumpIndex && first == "[]\n")) return;
  if (first == start &&
      (later.empty() || read_start(path, kMostSearched).find(later) != std::string::npos)) {
    return;
  }
  cannot_write(path, fmt::format("it exists and is not {}; move it, or write elsewhere", noun));
}

void check_folder_takes(const fs::path& folder, const std::string& path) {
  if (access((folder / ".").c_str(), W_OK) != 0) cannot_write(path, std::strerror(errno));
}

void check_not_folder(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) cannot_write(path, "it is a folder");
}

}  // namespace

Destinations::Destinations(std::string model, std::vector<std::string> sources)
    : model_(std::move(model)), sources_(std::move(sources)) {
  sources_.push_back(model_);
}

void Destinations::claim(const std::string& path, FileKind kind) {
  if (is_stream(path)) return;
  check_not_folder(path);
  const fs::path target = link_target(path);
  check_folder_takes(target.parent_path(), path);
  check_replaceable(path, kind);
  const std::string place = fs::weakly_canonical(fs::absolute(target));
  if (std::ranges::find(claimed_, place) != claimed_.end()) {
    cannot_write(path, "two flags name the same file");
  }
  claimed_.push_back(place);
}

void Destinations::claim_in(const std::string& folder, std::span<const std::string> paths,
                            FileKind kind) {
  fs::path nearest = folder;
  while (nearest.has_relative_path() && !exists(nearest.string())) nearest = nearest.parent_path();
  check_folder_takes(nearest, folder);
  for (const std::string& path : paths) check_not_folder(path);
  for (const std::string& path : paths) check_replaceable(path, kind);
}

void Destinations::check_replaceable(const std::string& path, FileKind kind) {
  if (!exists(path)) return;
  if (!knows_external_data_) {
    for (std::string& file : external_data_files(model_)) sources_.push_back(std::move(file));
    knows_external_data_ = true;
  }
  check_not_read(path);
  check_kind(path, kind);
  // A rename would pass over the file's own permissions.
  if (access(path.c_str(), W_OK) != 0) cannot_write(path, std::strerror(errno));
}

void Destinations::check_not_read(const std::string& path) const {
  for (const std::string& source : sources_) {
    std::error_code ignored;
    if (!fs::equivalent(path, source, ignored)) continue;
    cannot_write(path, fmt::format("the command reads that file{}; write elsewhere",
                                   source == path ? "" : ", as " + quote(source)));
  }
}

}  // namespace lamina::cli
