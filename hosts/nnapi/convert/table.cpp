#include "convert/table.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "failure.h"

namespace lamina::nnapi {
namespace {

/// The letter of each OperandCode.
constexpr std::string_view kLetters = "siuFIUbSHBhPWYZM";

constexpr Translator kControlFlowTranslators[] = {
    {LAMINA_OPERATION(IF), "", "BMM.*>.*"},
    {LAMINA_OPERATION(WHILE), "", "MM.*>.*"},
};

/// The slots of one side of a form, if it can have `count` of them.
std::optional<std::vector<Slot>> slots_of(std::string_view side, size_t count) {
  std::vector<Slot> slots;
  for (const char* next = side.begin(); next != side.end();) {
    size_t repeats = 0;
    if (const auto number = std::from_chars(next, side.end(), repeats); number.ptr != next) {
      slots.resize(slots.size() + repeats - 1, Slot(slots.back()));
      next = number.ptr;
      continue;
    }
    const char symbol = *next++;
    if (symbol == '|') {
      if (slots.size() == count) break;
    } else if (symbol == '?') {
      slots.back().optional = true;
    } else if (symbol == '*') {
      const auto after = static_cast<size_t>(side.end() - next);
      if (count > slots.size() + after) slots.resize(count - after, Slot(slots.back()));
    } else {
      slots.push_back({symbol});
    }
  }
  if (slots.size() != count) return std::nullopt;
  return slots;
}

bool fits(char slot, char operand, char data) {
  const bool is_float = data == 'F' || data == 'H';
  const char real = data == 'H' ? 'h' : 's';
  switch (slot) {
    case '.':
      return operand != 'M';
    case 'X':
      return operand != 'M' && !Slot{operand}.is_parameter();
    case 'T':
      return operand == data;
    case 'K':
      return operand == data || (!is_float && operand == 'P');
    case 'A':
      return operand == (is_float ? data : 'I');
    case 'R':
      return operand == (is_float ? data : 'W');
    case 'f':
      return operand == real;
    case 'e':
      return operand == (is_float ? real : 'i');
    case 'v':
      return operand == 'I';
    default:
      return operand == slot;
  }
}

bool all_fit(std::span<const Slot> slots, std::string_view operands, char data) {
  return std::equal(slots.begin(), slots.end(), operands.begin(),
                    [&](Slot slot, char operand) { return fits(slot.letter, operand, data); });
}

std::string letters_of(const Definition& model, std::span<const uint32_t> indexes) {
  std::string letters;
  for (const uint32_t index : indexes) {
    letters += kLetters[static_cast<size_t>(at(model.operands, index, "operand").type.code)];
  }
  return letters;
}

}  // namespace

const Translator& translator_of(int32_t code) {
  for (const std::span<const Translator> translators :
       {arithmetic_translators(), detection_translators(), image_translators(),
        movement_translators(), random_translators(), recurrent_translators(), region_translators(),
        std::span<const Translator>(kControlFlowTranslators)}) {
    const auto translator = std::ranges::find(translators, code, &Translator::code);
    if (translator != translators.end()) return *translator;
  }
  invalid("there is no operation {} at feature level 4", code);
}

std::vector<Slot> match_signature(const Definition& model, const Operation& operation) {
  const Translator& translator = *operation.translator;
  const std::string inputs = letters_of(model, operation.inputs);
  const std::string outputs = letters_of(model, operation.outputs);
  for (const uint32_t input : operation.inputs) {
    if (const size_t rank = model.operands[input].type.info.shape.rank();
        rank > translator.max_rank) {
      invalid("{}: operand {} has rank {}; the most is {}", operation.name, input, rank,
              translator.max_rank);
    }
  }
  for (size_t start = 0; start < translator.forms.size();) {
    const std::string_view form =
        translator.forms.substr(start, translator.forms.find(' ', start) - start);
    start += form.size() + 1;
    const size_t arrow = form.find('>');
    const auto taken = slots_of(form.substr(0, arrow), inputs.size());
    const auto given = slots_of(form.substr(arrow + 1), outputs.size());
    if (!taken || !given) continue;
    for (const char data : translator.types.empty() ? "F" : translator.types) {
      if (all_fit(*taken, inputs, data) && all_fit(*given, outputs, data)) return *taken;
    }
  }
  invalid("{}: no form of it has {} inputs and {} outputs of these types", operation.name,
          inputs.size(), outputs.size());
}

}  // namespace lamina::nnapi
