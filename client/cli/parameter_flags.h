// The flags that correspond to the parameters in the core's messages.
#pragma once

#include <string>
#include <string_view>

namespace driftfield::cli {

// Rewrites each `name` and `name=value` of a known parameter as a flag, such as --method paper.
std::string RewriteParametersAsFlags(std::string_view message);

}  // namespace driftfield::cli
