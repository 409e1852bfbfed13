// The resource limits of one server. Each is a flag of driftd, which its error message names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/resources/machine.h"

namespace driftfield::server {

struct Limits {
  // The rest is for the program itself, its threads and allocator overhead.
  std::int64_t memory = GetMemoryLimit() / 4 * 3;
  std::int64_t max_scratch = std::int64_t{64} << 30;  // Bytes on disk, over all fits.

  std::int64_t max_coordinates = 100'000;
  std::int64_t max_fit_rows = 2'000'000'000;
  std::int64_t max_fit_size = std::int64_t{32} << 30;  // Bytes of numbers.
  std::int64_t max_model_size = 512 << 20;             // Bytes.
  std::int64_t max_models = 100'000;

  std::int64_t max_points = 1'000'000;         // Points, starts or paths in a request.
  std::int64_t max_output_rows = 100'000'000;  // Of an integration or a simulation.
  std::int64_t max_steps = 1'000'000'000'000;  // Paths x inner steps x coordinates.

  std::int64_t max_fits = 4;       // Concurrent fits. Others queue.
  std::int64_t max_streams = 128;  // Open at once, in each direction.
};

// The environment variable of a flag: --max-fits gives DRIFT_MAX_FITS.
std::string GetVariableName(std::string_view flag);

// How to change a limit, for messages: "driftd --max-fits, or DRIFT_MAX_FITS".
std::string DescribeSetting(std::string_view flag);

// Throws if `amount` exceeds `limit`. `what` is a plural, such as "rows in a fit".
void CheckLimit(std::int64_t amount, std::int64_t limit, std::string_view what,
                std::string_view flag);

// Such as "1.5 GiB".
std::string FormatBytes(std::int64_t bytes);

}  // namespace driftfield::server
