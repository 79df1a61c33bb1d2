#include "labels.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "files.h"
#include "lamina/error.h"
#include "scores.h"
#include "text.h"

namespace lamina::cli {
namespace {

using LabelLines = std::span<const LabelLine>;

size_t number_of(const LabelLine& label) { return label.number.value_or(0); }
bool has_number(const LabelLine& label) { return label.number.has_value(); }
bool has_number_and_name(const LabelLine& label) { return !label.name.empty(); }

std::string describe_line(const LabelLine& label) {
  return fmt::format("line {}, {},", label.line, quote(label.text));
}

const LabelLine* first_repeated_number(LabelLines lines) {
  std::set<size_t> seen;
  for (const LabelLine& label : lines) {
    if (!seen.insert(number_of(label)).second) return &label;
  }
  return nullptr;
}

/// A heading above numbered lines would otherwise count as a label, and shift the rest.
void check_partly_numbered(const std::string& path, LabelLines lines) {
  size_t indexed = 0;
  bool from_zero = false;
  bool shifted = false;
  for (size_t place = 0; place < lines.size(); ++place) {
    const LabelLine& label = lines[place];
    if (!has_number_and_name(label) || number_of(label) > lines.size()) continue;
    ++indexed;
    from_zero = from_zero || label.number == 0;
    shifted = shifted || label.number != place;
  }
  // A short list that counts from 1 may just be names: "1 finger", "2 fingers", "fist".
  constexpr size_t kLongList = 10;
  if (!shifted || indexed <= lines.size() / 2 || !(from_zero || indexed >= kLongList)) return;
  cannot_read(path, describe_line(*std::ranges::find_if_not(lines, has_number)) +
                        " has no class number, but most lines do; number it or remove it");
}

/// Whether the numbers can be left in the names, as in "1 star" and "50 km/h", with no risk that
/// they were meant to put the lines in another order.
bool are_numbers_names(LabelLines lines) {
  const auto is_class = [&](const LabelLine& label) { return number_of(label) <= lines.size(); };
  const auto classes = static_cast<size_t>(std::ranges::count_if(lines, is_class));
  if (classes <= lines.size() / 2) return true;
  if (std::ranges::find(lines, size_t{0}, number_of) != lines.end()) return false;
  return classes < lines.size() || std::ranges::is_sorted(lines, {}, number_of);
}

std::vector<Prediction> ranked(const Scores& scores, std::span<const std::string> names,
                               size_t count) {
  const std::vector<double> values = scores.tensor.to_reals();
  std::vector<Prediction> best;
  for (size_t item = 0; item < scores.items; ++item) {
    const std::span<const double> row =
        std::span(values).subspan(item * scores.classes, scores.classes);
    std::vector<size_t> order;
    for (size_t index = 0; index < row.size(); ++index) {
      if (!std::isnan(row[index])) order.push_back(index);
    }
    std::ranges::stable_sort(order, [&](size_t a, size_t b) { return row[a] > row[b]; });
    order.resize(std::min(count, order.size()));
    const std::optional<size_t> place = scores.items > 1 ? std::optional(item) : std::nullopt;
    for (const size_t index : order) best.push_back({index, names[index], row[index], place});
  }
  return best;
}

}  // namespace

Labels::Labels(std::string path)
    : path_(std::move(path)),
      lines_(read_label_lines(path_)),
      numbered_(std::ranges::all_of(lines_, has_number) &&
                std::ranges::any_of(lines_, has_number_and_name)) {
  if (!numbered_) check_partly_numbered(path_, lines_);
}

std::optional<std::vector<std::string>> Labels::names_for(size_t classes) const {
  std::vector<std::string> names;
  // Numbers may leave gaps, but must reach the last class, or 0 to 999 would fit 1,001 classes.
  if (numbered_ && number_of(std::ranges::max(lines_, {}, number_of)) == classes - 1 &&
      first_repeated_number(lines_) == nullptr) {
    names.resize(classes);
    for (const LabelLine& label : lines_) names[number_of(label)] = label.name;
    return names;
  }
  if (lines_.size() != classes || (numbered_ && !are_numbers_names(lines_))) return std::nullopt;
  for (const LabelLine& label : lines_) names.push_back(label.text);
  return names;
}

std::string Labels::misfit(std::span<const size_t> sizes) const {
  if (numbered_) {
    if (const LabelLine* repeat = first_repeated_number(lines_)) {
      return fmt::format("numbers its classes, but {} repeats a number", describe_line(*repeat));
    }
    const auto [first, last] = std::ranges::minmax(lines_, {}, number_of);
    return fmt::format(
        "numbers its classes from {} to {} (line {}), but no output's classes, which "
        "count from 0, end there",
        number_of(first), number_of(last), last.line);
  }
  std::string text =
      fmt::format("has {}, but no output has that many scores", plural(lines_.size(), "label"));
  const auto blanks_could_fill = [&](size_t size) {
    return size > lines_.size() && size <= lines_.back().line;
  };
  if (std::ranges::none_of(sizes, blanks_could_fill)) return text;
  size_t blank = 1;
  while (lines_[blank - 1].line == blank) ++blank;
  return text + fmt::format(" (line {} is blank; if it is a class, give it a name)", blank);
}

std::vector<Prediction> Labels::best(std::span<const Tensor> outputs, size_t count) const {
  std::vector<size_t> sizes;
  std::vector<std::string> offers;
  for (const Scores& scores : find_scores(outputs)) {
    if (const auto names = names_for(scores.classes)) return ranked(scores, *names, count);
    sizes.push_back(scores.classes);
    offers.push_back(fmt::format("{}{} in {}", plural(scores.classes, "score"),
                                 scores.items > 1 ? " an item" : "",
                                 to_string(scores.tensor.shape())));
  }
  // Using them anyway would name the neighbouring class: ImageNet has lists of 1,000 and of 1,001.
  throw InvalidArgument(
      fmt::format("{} {}: the model gives {}", quote(path_), misfit(sizes), join(offers)));
}

}  // namespace lamina::cli
