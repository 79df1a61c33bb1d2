#pragma once

#include <string>
#include <vector>

#include "destinations.h"
#include "lamina/session.h"

namespace lamina::cli {

/// Checks the folder and its index. The other files' names are not known until there is a plan.
void claim_dump(const std::string& folder, Destinations& destinations);

/// Runs once, and writes each workload's outputs to `folder`, with an `index.json` that lists them.
/// Call `claim_dump` first.
std::vector<Tensor> run_and_dump(Session& session, const std::vector<Tensor>& inputs,
                                 RunOptions options, const std::string& folder,
                                 Destinations& destinations);

}  // namespace lamina::cli
