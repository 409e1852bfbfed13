// The values that all sections of the page's data share.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <vector>

#include "driftfield/types.h"

namespace driftfield::report {

inline nlohmann::json FormatVector(const Vector& values) {
  return std::vector<double>(values.begin(), values.end());
}

// A section that the model or the server's limits do not allow shows the error's message, and the
// other sections are unaffected.
inline nlohmann::json CatchUnavailableResult(
    const std::function<nlohmann::json()>& format_section) {
  try {
    return format_section();
  } catch (const Error& error) {
    // A reference value of a covariate may be at a phase of a season that has no data.
    if (error.code() != ErrorCode::kFailedPrecondition &&
        error.code() != ErrorCode::kLimitExceeded && error.code() != ErrorCode::kInvalidArgument)
      throw;
    return {{"error", error.what()}};
  }
}

}  // namespace driftfield::report
