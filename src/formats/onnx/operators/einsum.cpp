#include <algorithm>
#include <cctype>

#include "core/strings.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// The axes under an ellipsis are labelled with these, the innermost last, so that they line up.
constexpr std::string_view kEllipsisLabels = "01234567";
constexpr std::string_view kEllipsis = "...";

/// A tensor with a label for each axis.
struct Term {
  Value value;
  std::string labels;

  int64_t axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Integers extents(std::string_view of) const {
    Integers found;
    for (const char label : of) found.push_back(value.extent(axis(label)));
    return found;
  }
  Value ordered(std::string_view order) const {
    Integers permutation;
    for (const char label : order) permutation.push_back(axis(label));
    return transpose(value, permutation);
  }
};

bool has(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

/// Those of `labels` that are in `others`, or with `present` false those that are not.
std::string filter(std::string labels, std::string_view others, bool present = true) {
  std::erase_if(labels, [&](char label) { return has(others, label) != present; });
  return labels;
}

std::string spell_out(std::string labels, int64_t ellipsis_rank) {
  const size_t dots = labels.find(kEllipsis);
  if (dots != std::string::npos) labels.erase(dots, kEllipsis.size());
  if (!std::ranges::all_of(labels, [](unsigned char label) { return std::isalpha(label) != 0; })) {
    invalid("the equation's term {} holds more than letters", quote(labels));
  }
  if (dots == std::string::npos || ellipsis_rank <= 0) return labels;
  return labels.insert(dots, kEllipsisLabels.substr(kEllipsisLabels.size() - ellipsis_rank));
}

/// Takes the diagonal wherever a label repeats.
Term without_repeats(Term term) {
  for (size_t i = 0; i < term.labels.size(); ++i) {
    for (size_t j = term.labels.size() - 1; j > i; --j) {
      if (term.labels[j] != term.labels[i]) continue;
      const Value x = move_axis(term.value, static_cast<int64_t>(j), static_cast<int64_t>(i) + 1);
      const auto axis = static_cast<int64_t>(i);
      const int64_t size = x.extent(axis);
      if (x.extent(axis + 1) != size)
        invalid("label '{}' has extents {} and {}", term.labels[i], size, x.extent(axis + 1));
      const Value merged = reshape(
          x, joined(joined(part(x.shape(), 0, axis), {size * size}), part(x.shape(), axis + 2)));
      term.value = gather(merged, iota(x.graph(), size) * static_cast<double>(size + 1), axis);
      term.labels.erase(j, 1);
    }
  }
  return term;
}

Term summed_to(const Term& term, std::string_view kept) {
  Integers axes;
  for (const char label : filter(term.labels, kept, false)) axes.push_back(term.axis(label));
  return {reduce(ReduceOperation::Sum, term.value, axes), filter(term.labels, kept)};
}

/// Stretches the axes of extent one that `other` has longer.
Term stretched(const Term& term, const Term& other) {
  Integers shape = term.value.shape();
  for (const char label : filter(term.labels, other.labels)) {
    if (shape[term.axis(label)] == 1)
      shape[term.axis(label)] = other.value.extent(other.axis(label));
  }
  return {broadcast_to(term.value, shape), term.labels};
}

/// One batched matrix product, which sums over every label that is not `kept`.
Term contract(const Term& left, const Term& right, const std::string& kept) {
  const Term a = summed_to(stretched(left, right), kept + right.labels);
  const Term b = summed_to(stretched(right, left), kept + left.labels);
  const std::string shared = filter(a.labels, b.labels);
  if (a.extents(shared) != b.extents(shared)) {
    invalid("labels {} have extents {} and {}", quote(shared), to_string(a.extents(shared)),
            to_string(b.extents(shared)));
  }
  const std::string batch = filter(shared, kept);
  const std::string depth = filter(shared, kept, false);
  const std::string rows = filter(a.labels, shared, false);
  const std::string columns = filter(b.labels, shared, false);
  const auto matrices = [&](const Term& term, const std::string& first, const std::string& second) {
    return reshape(term.ordered(batch + first + second),
                   {product(term.extents(batch)), product(term.extents(first)),
                    product(term.extents(second))});
  };
  const Value y = matmul(matrices(a, rows, depth), matrices(b, depth, columns));
  return {reshape(y, joined(a.extents(batch + rows), b.extents(columns))), batch + rows + columns};
}

std::vector<Term> parse_terms(const Operator& op, std::string_view text) {
  std::vector<Term> terms;
  for (size_t start = 0; start <= text.size();) {
    const std::string term(text.substr(start, text.find(',', start) - start));
    const Value value = op[terms.size()];
    const std::string labels =
        spell_out(term, value.rank() - (std::ssize(term) - std::ssize(kEllipsis)));
    if (std::ssize(labels) != value.rank())
      invalid("the equation's term {} does not fit {}", quote(term), to_string(value.info()));
    terms.push_back({value, labels});
    start += term.size() + 1;
  }
  if (terms.size() != op.inputs().size())
    invalid("the equation has {} terms for {} inputs", terms.size(), op.inputs().size());
  return terms;
}

/// Without an arrow, the output has the labels that appear once, in alphabetical order.
std::string output_labels(const std::string& equation, size_t arrow, const std::string& all) {
  const std::string ellipsis = filter(std::string(kEllipsisLabels), all);
  if (arrow != std::string::npos)
    return spell_out(equation.substr(arrow + 2), std::ssize(ellipsis));
  std::string once = filter(all, ellipsis, false);
  std::erase_if(once, [&](char label) { return all.find(label) != all.rfind(label); });
  std::ranges::sort(once);
  return ellipsis + once;
}

Values einsum(const Operator& op) {
  std::string equation(op.text("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<Term> terms = parse_terms(op, std::string_view(equation).substr(0, arrow));
  std::string all;
  for (const Term& term : terms) all += term.labels;
  const std::string output = output_labels(equation, arrow, all);
  if (filter(output, all) != output)
    invalid("the output of {} has a label that no input has", quote(equation));

  Term result = without_repeats(terms[0]);
  size_t consumed = terms[0].labels.size();
  for (size_t i = 1; i < terms.size(); ++i) {
    consumed += terms[i].labels.size();
    result = contract(result, without_repeats(terms[i]), output + all.substr(consumed));
  }
  return {summed_to(result, output).ordered(output)};
}

constexpr Translator kEinsumTranslators[] = {{"Einsum", einsum, "Inputs...", "equation", kWidens}};

}  // namespace

Translators einsum_translators() { return kEinsumTranslators; }

}  // namespace lamina::onnx
