// Finalized observations, in the form that the estimators read.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/numerics/quadrature.h"
#include "driftfield/options.h"
#include "driftfield/types.h"

namespace driftfield {

// How the law of each row of a chunk departs from the one that all tracks share.
struct RowDepartures {
  // From one point for each row, n x d: what adds to the drift.
  std::function<Matrix(MatrixView points)> drift;
  Matrix diffusion_scales;  // n x d.
};

// Consecutive rows of a dataset: tracks concatenated, gap rows removed, and angles unwrapped along
// each track. Step r goes from row r to row r + 1.
struct Chunk {
  // The last rows repeat the start of the next chunk, so that each step's stencil is complete.
  static constexpr Index kOverlap = kQuadratureLookahead;

  Matrix states;              // n x CountStoredColumns(). NaN where a value is missing.
  Vector steps;               // n: the time steps; 0 where a track ends, and in the last row.
  Index owned_row_count = 0;  // The leading rows, which exclude the overlap.
  std::optional<RowDepartures> departures;  // Only while groups are fitted. Never stored.
};

// The paper's partial observations of one unit.
struct UnitSnapshots {
  Matrix inputs;  // n x m.
  Matrix values;  // n x 4, angles unwrapped.
  Vector steps;   // n.
};

struct DatasetCounts {
  std::int64_t rows = 0;
  std::int64_t gap_rows = 0;
  std::int64_t tracks = 0;
  std::int64_t steps = 0;
  double duration = 0;
  std::int64_t partial_rows = 0;  // Stored rows that lack a coordinate.
};

// The row range of a named track, and the times needed to join it to earlier and later pieces.
// Times are NaN if only time steps were given.
struct NamedTrack {
  std::string name;
  std::int64_t begin = 0;
  std::int64_t rows = 0;  // Zero if it holds only gaps.
  double first_time = 0;
  double last_time = 0;
  double leading_gap_duration = 0;  // The sum of the time steps up to its first row, gaps included.
  double trailing_gap_duration = 0;  // The duration of the gap rows after its last row.
};

// Immutable and thread-safe. A chunk owns at most 2,048 rows, and fewer where rows are wide.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual const System& system() const = 0;
  virtual const DatasetCounts& counts() const = 0;
  virtual Index chunk_count() const = 0;
  virtual std::shared_ptr<const Chunk> chunk(Index index) const = 0;

  // One entry for each unit of the structure.
  virtual const std::vector<UnitSnapshots>& unit_snapshots() const = 0;

  // In the order of their rows.
  virtual std::span<const NamedTrack> named_tracks() const { return {}; }

  // Whether an angle had negative input values, as in (-pi, pi) and unlike (0, 2 pi).
  virtual bool is_signed_angle(Index /*coordinate*/) const { return true; }
};

}  // namespace driftfield
