// The data of a fit, checked as they arrive and held in bounded memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "driftfield/options.h"
#include "driftfield/types.h"

namespace driftfield {

// Takes the rows that do not fit in memory. Reads come from several threads at once.
class Spool {
 public:
  virtual ~Spool() = default;

  // Returns the offset at which the bytes can be read.
  virtual std::uint64_t Write(std::span<const std::byte> bytes) = 0;
  virtual void Read(std::uint64_t offset, std::span<std::byte> bytes) const = 0;
};

class Dataset;

// Every `Add` throws Error, naming the row and the coordinate, on input that is not valid. A row
// of `states` has System::column_count() values: coordinates, measured covariates and error bars. A
// NaN is a missing value. A row with no value is a gap, as is one that lacks a covariate or, under
// a declared structure, any value. How the data are split into calls does not change the model. Not
// thread-safe.
class Observations {
 public:
  // Rows past `memory_bytes` go to `spool`. Without a spool, all rows stay in memory.
  explicit Observations(System system, std::unique_ptr<Spool> spool = nullptr,
                        std::size_t memory_bytes = 0);
  Observations(Observations&&) noexcept;
  Observations& operator=(Observations&&) noexcept;
  ~Observations();

  // A piece of a track: `states` is n x d, and `times` holds n increasing times. A piece continues
  // the earlier pieces that have the same non-empty `track`. It continues those of an earlier
  // append too, unless its times restart.
  void AddTrack(std::string_view track, RowsView states, std::span<const double> times);

  // The same, with each row `step` after the one before it.
  void AddTrack(std::string_view track, RowsView states, double step);

  // Under System::group: the group of the pieces that follow. A `track` continues only within its
  // group. Names that differ only from a tab on are parts of one track, which a gap separates.
  void SetGroup(std::string_view label);

  // The paper's snapshots. `states` is 4n x d: each four rows are x(0), x(step), ... x(3 step).
  void AddSnapshots(RowsView states, double step);

  // The paper's partial observations of one unit of the structure. `inputs` is n x m, at time 0.
  // `values` is n x 4: the driven coordinate at times 0, step, 2 step and 3 step.
  void AddUnitSnapshots(int unit, RowsView inputs, RowsView values, double step);

  const System& system() const;

  // Rows added so far, gaps included.
  std::int64_t rows() const;

  // Ends the input, and hands the data to an estimator.
  std::unique_ptr<Dataset> Finish() &&;

 private:
  class Builder;
  std::unique_ptr<Builder> builder_;
};

}  // namespace driftfield
