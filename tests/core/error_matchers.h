// Matchers for the library's errors.
#pragma once

#include <gmock/gmock.h>

#include <string>

#include "driftfield/types.h"

namespace driftfield {

// Matches a callable that throws an Error whose message contains `substring`.
inline auto ThrowsErrorContaining(const std::string& substring) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(substring));
}

}  // namespace driftfield
