#pragma once

// Reading the values of flags. Each function throws InvalidArgument, saying what it takes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "command.h"
#include "inputs/input_limits.h"
#include "lamina/options.h"
#include "lamina/settings.h"
#include "option_text/parse.h"

namespace lamina::cli {

/// A number above zero.
double parse_seconds(std::string_view text);
/// "1,2.5,3".
std::vector<double> parse_numbers(std::string_view text);
/// "NAME=1x?x128".
InputShape parse_input_shape(std::string_view text);
/// "LAYER=BACKEND".
Pin parse_pin(std::string_view text);
/// "NAME=VALUE", typed as the backend's option of that name is.
Setting parse_setting(const std::string& backend, std::string_view text);
/// "NAME=N", where N may end in a unit such as M or GiB.
void set_limit(InputLimits& limits, std::string_view text);

// Flags that several commands share. The targets must outlive them.

/// One that names a file or a folder to write.
Flag path_flag(std::string names, std::string value, std::string help,
               std::optional<std::string>& path);
/// `--plugin FILE`, which loads it at once.
Flag plugin_flag();
Flag json_flag(bool& json);
/// `--backends A,B`.
Flag backends_flag(std::vector<std::string>& backends, std::string help);
/// `--option BACKEND.NAME=VALUE`.
Flag option_flag(std::vector<BackendOptions>& options);

}  // namespace lamina::cli
