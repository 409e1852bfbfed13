// Divides the server's memory, disk and threads among the kinds of call. Each kind has a budget of
// its own, so that none can starve another: stalled uploads cannot delay an evaluation.
#pragma once

#include <cstdint>

#include "server/resources/budget.h"
#include "server/resources/limits.h"

namespace driftfield::server {

struct Admission {
  explicit Admission(const Limits& given);

  const Limits limits;

  // These add up to `limits.memory`.
  const std::int64_t cache_bytes;
  Budget fit_memory;         // Running fits. They queue.
  Budget row_memory;         // Received rows. Without a lease, a fit spools them all.
  Budget upload_memory;      // What else fits and imports hold while they receive.
  Budget evaluation_memory;  // They queue.
  Budget download_memory;    // Trajectories, simulations and exports. They queue.

  Budget scratch;
  Budget fits;
  Budget uploads;
  Budget downloads;
};

}  // namespace driftfield::server
