#include "label_file.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "files.h"
#include "text.h"

namespace lamina::cli {
namespace {

constexpr size_t kMostLabelBytes = 64'000'000;

/// Lines end in LF, CRLF or CR.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

/// The number of bytes before the first that is not UTF-8.
size_t utf8_length(std::string text) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-8"),
                                                          iconv_close);
  std::string copy = text;
  char* in = text.data();
  char* out = copy.data();
  size_t left = text.size();
  size_t room = copy.size();
  iconv(converter.get(), &in, &left, &out, &room);
  return text.size() - left;
}

/// Without what cannot be seen at either end, so that a line which looks blank is blank.
std::string_view visible_part(std::string_view line) {
  constexpr std::string_view kUnseen[] = {" ",      "\t",     "\f",     "\x1A",
                                          "\u00A0", "\u200B", "\u3000", "\uFEFF"};
  for (size_t before = 0; before != line.size();) {
    before = line.size();
    for (const std::string_view unseen : kUnseen) {
      if (line.starts_with(unseen)) line.remove_prefix(unseen.size());
      if (line.ends_with(unseen)) line.remove_suffix(unseen.size());
    }
  }
  return line;
}

/// "7 seven", "7: seven", "7,seven" or a bare "7", but not "7up" or "7.5 mm".
void split_number(LabelLine& label) {
  const std::string_view text = label.text;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return;
  const std::string_view rest = text.substr(static_cast<size_t>(end - text.data()));
  std::string_view name = visible_part(rest);
  if (name.find_first_of(":,;=|") == 0 || name.starts_with(". ")) {
    name = visible_part(name.substr(1));
  }
  if (!rest.empty() && name.size() == rest.size()) return;
  label.number = number;
  label.name = name;
}

}  // namespace

std::vector<LabelLine> read_label_lines(const std::string& path) {
  const std::string file = read_whole(path, kMostLabelBytes);
  if (file.find('\0') != std::string::npos || file.starts_with("\xFF\xFE") ||
      file.starts_with("\xFE\xFF")) {
    cannot_read(path, "it is UTF-16 or not text at all; save the labels as UTF-8");
  }
  const size_t bad_bytes = file.size() - utf8_length(file);
  std::vector<LabelLine> labels;
  std::string_view rest = file;
  for (size_t line = 1; !rest.empty(); ++line) {
    const std::string_view text = visible_part(take_line(rest));
    if (rest.size() < bad_bytes) {
      cannot_read(path, fmt::format("line {}, {}, is not UTF-8; save the labels as UTF-8", line,
                                    quote(text)));
    }
    if (text.empty()) continue;
    labels.push_back({line, std::string(text)});
    split_number(labels.back());
  }
  if (labels.empty()) cannot_read(path, "it holds no labels");
  return labels;
}

}  // namespace lamina::cli
