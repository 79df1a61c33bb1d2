#include "findings.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "lamina/error.h"

namespace lamina::fuzz {

void report_finding(std::string_view text) {
  std::fprintf(stderr, "FINDING: %s\n", std::string(text).c_str());
  std::abort();
}

bool succeeds(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const BackendError& error) {
    report_finding(error.what());
  } catch (const OutOfMemory& error) {
    report_finding(error.what());
  } catch (const Error&) {
    return false;
  }
}

void require_promises_kept(const Report& report) {
  for (const LayerReport& layer : report.layers) {
    for (const Support& support : layer.refusals) {
      for (const Refusal& refusal : support.refusals) {
        if (refusal.rule == "compile") report_finding(refusal.text);
      }
    }
  }
}

void require_same(std::span<const Tensor> before, std::span<const Tensor> after,
                  std::string_view when) {
  const auto text_of = [](const Tensor& tensor) {
    return std::string_view(static_cast<const char*>(tensor.data()), tensor.bytes().size());
  };
  const auto are_same = [&](const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() && text_of(a) == text_of(b);
  };
  if (!std::ranges::equal(before, after, are_same))
    report_finding(std::string("the tensors differ ").append(when));
}

}  // namespace lamina::fuzz
