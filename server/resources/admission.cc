#include "server/resources/admission.h"

#include <fmt/core.h>

namespace driftfield::server {
namespace {

Budget MakeMemoryBudget(const Limits& limits, int sixteenths, std::string_view users) {
  const std::int64_t bytes = limits.memory / 16 * sixteenths;
  return {bytes,
          fmt::format("not enough memory: {} may hold {} together, of {} in all ({})", users,
                      FormatBytes(bytes), FormatBytes(limits.memory), DescribeSetting("--memory"))};
}

Budget MakeStreamBudget(const Limits& limits, std::string_view kinds) {
  return {limits.max_streams,
          fmt::format("too many {} are open: the limit is {} (driftd --max-streams)", kinds,
                      limits.max_streams)};
}

}  // namespace

Admission::Admission(const Limits& given)
    : limits(given),
      cache_bytes(limits.memory / 16 * 2),
      fit_memory(MakeMemoryBudget(limits, 6, "running fits")),
      row_memory(MakeMemoryBudget(limits, 1, "received rows")),
      upload_memory(
          MakeMemoryBudget(limits, 3, "the messages, track IDs and unit snapshots of uploads")),
      evaluation_memory(MakeMemoryBudget(limits, 2, "evaluations")),
      download_memory(
          MakeMemoryBudget(limits, 2, "trajectories, simulations, predictions and exports")),
      scratch(limits.max_scratch,
              fmt::format("the rows of running fits fill the scratch space: the limit is {} "
                          "({})",
                          FormatBytes(limits.max_scratch), DescribeSetting("--max-scratch"))),
      fits(limits.max_fits, "no fit may run (driftd --max-fits)"),
      uploads(MakeStreamBudget(limits, "fits and imports")),
      downloads(MakeStreamBudget(limits,
                                 "trajectories, simulations, predictions, searches and exports")) {}

}  // namespace driftfield::server
