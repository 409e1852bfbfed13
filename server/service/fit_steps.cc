#include "server/service/fit_steps.h"

#include "driftfield/fit.h"
#include "proto/convert.h"

namespace driftfield::server {

void CheckMode(const v1::FitHeader& header) {
  if (!v1::FitHeader::Mode_IsValid(header.mode())) {
    throw InvalidArgument("mode has the value {}, which this version does not know",
                          static_cast<int>(header.mode()));
  }
}

void CheckClosing(const v1::FitClosing& closing, std::int64_t received_row_count) {
  if (closing.rows() == received_row_count) return;
  throw InvalidArgument("closing.rows is {}, but {} rows arrived; nothing was stored",
                        closing.rows(), received_row_count);
}

Index GetDeclaredDimension(const v1::FitHeader& header) {
  const v1::System& system = header.system();
  return system.coordinates().empty() ? system.structure().units_size() : system.coordinates_size();
}

Index InferDimension(const v1::FitHeader& header, Index column_count) {
  return column_count - wire::FromProto(header.system()).column_count();
}

System MakeCheckedSystem(const v1::FitHeader& header, Index dimension, const FitOptions& options,
                         const Limits& limits) {
  CheckLimit(dimension, limits.max_coordinates, "coordinates", "--max-coordinates");
  System system = wire::FromProto(header.system());
  while (system.dimension() < dimension) {
    system.coordinates.push_back({fmt::format("x{}", system.dimension() + 1)});
  }
  CheckFit(system, options);
  return system;
}

bool WasApplied(Catalog& catalog, const std::string& id,
                const IdempotencyRecord& idempotency_record) {
  const std::optional<std::uint64_t> digest =
      catalog.store().FindRequestDigest(id, idempotency_record.request_id);
  if (digest && *digest != idempotency_record.digest) {
    throw InvalidArgument(
        "request_id '{}' was already used for the model '{}' with different data; use a new "
        "request_id",
        idempotency_record.request_id, id);
  }
  return digest.has_value();
}

// The estimators work on bounded samples and sums, so past some size their memory stops growing.
// With no structure, each coordinate may keep cells in all the others.
std::int64_t EstimateFitMemory(std::int64_t data_bytes, const System& system) {
  const Index d = system.point_size();
  const std::int64_t cells =
      system.structure.empty() ? std::min(d * d * (400 << 10), 128 * data_bytes) : d * (32 << 10);
  // With groups, each track has a few small matrices.
  const std::int64_t tracks =
      system.group.empty() ? 0 : std::min<std::int64_t>(32 * data_bytes, 3LL << 29);
  return (64 << 20) + tracks + std::min<std::int64_t>(16 * data_bytes, 192 << 20) + cells;
}

FitSlot::FitSlot(Admission& admission, std::int64_t bytes, const Progress& progress)
    : poll_([&] { progress("waiting for other fits", 0); }),
      slot_lease_(admission.fits, 1, poll_),
      memory_(admission.fit_memory, std::min(bytes, admission.fit_memory.capacity()), poll_),
      progress_(progress) {
  if (bytes <= admission.fit_memory.capacity()) return;
  // The largest single allocation is one of the copies of the bins, of which the estimate has 8.
  watch_.emplace(admission.limits.memory, bytes / 8);
  progress_ = [this, &progress](std::string_view stage, double fraction) {
    watch_->Poll();
    progress(stage, fraction);
  };
}

}  // namespace driftfield::server
