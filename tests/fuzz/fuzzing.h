// What the fuzzers share.
#pragma once

#include <ctime>

#include "driftfield/types.h"

namespace driftfield {

// An Error other than kInternal is a valid result. Any other exception fails the fuzzer.
template <typename Work>
void IgnoreExpectedErrors(Work work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInternal) throw;
  }
}

// Cancels valid requests for long work, so that a timeout means work that cannot be cancelled.
// The limit is on CPU time, so that the code that an input reaches does not depend on the load.
inline Progress MakeTimeoutCallback() {
  constexpr std::clock_t kTimeout = CLOCKS_PER_SEC * DRIFTFIELD_FUZZ_TIMEOUT_MS / 1000;
  return [end = std::clock() + kTimeout](std::string_view, double) {
    if (std::clock() > end) throw Error(ErrorCode::kCancelled, "out of time");
  };
}

}  // namespace driftfield
