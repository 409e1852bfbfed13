#include "core/estimation/checks.h"

#include <cmath>
#include <optional>
#include <utility>

#include "core/data/covariates.h"
#include "core/data/dataset_slice.h"
#include "core/data/system.h"
#include "core/errors.h"
#include "core/estimation/groups/group_estimator.h"
#include "core/estimation/paper/paper.h"
#include "core/estimation/state_space_checks.h"
#include "core/numerics/products.h"
#include "driftfield/fit.h"

namespace driftfield {
namespace {

constexpr std::int64_t kMinSteps = 10;

void CheckPaperOptions(const PaperOptions& options) {
  const auto check = [](std::string_view name, std::optional<double> value, bool zero_allowed) {
    if (!value || IsInPositiveRange(*value) || (zero_allowed && *value == 0)) return;
    throw InvalidArgument("`{}` is {}, but must be finite and {}", name, *value,
                          zero_allowed ? "not negative" : "positive");
  };
  check("smoothing_bandwidth", options.smoothing_bandwidth, false);
  check("kernel_bandwidth", options.kernel_bandwidth, false);
  check("markov_bandwidth", options.markov_bandwidth, true);
  check("ridge", options.ridge, false);
  if (options.eta && !(*options.eta > 0 && *options.eta < 1)) {
    throw InvalidArgument("`eta` is {}, but must lie between 0 and 1", *options.eta);
  }
  if (options.centres && *options.centres < 1) {
    throw InvalidArgument("`centres` is {}, but must be positive", *options.centres);
  }
  if (options.centres && *options.centres > kMaxPaperCentres) {
    throw LimitExceeded("`centres` is {}, and the limit is {}", *options.centres, kMaxPaperCentres);
  }
}

std::int64_t GetMinStepCount(Index inputs) { return std::max<std::int64_t>(kMinSteps, inputs + 2); }

std::int64_t CountTrackSteps(const Dataset& dataset) {
  return dataset.counts().steps - 3 * CountSnapshotRows(dataset);
}

void CheckRowCount(const Dataset& dataset) {
  const DatasetCounts& counts = dataset.counts();
  const std::int64_t min_step_count = GetMinStepCount(dataset.system().dimension());
  if (counts.steps >= min_step_count) return;
  throw InvalidArgument(
      "too few rows: {} rows ({} of them gaps) in {} tracks give {} steps from one row to the "
      "next, "
      "but a fit needs at least {}",
      counts.rows, counts.gap_rows, counts.tracks, counts.steps, min_step_count);
}

// For a unit that has only snapshots of its own.
void CheckSnapshotsVary(const UnitSnapshots& snapshots, std::size_t unit) {
  for (Index k = 0; k < snapshots.inputs.cols(); ++k) {
    if ((snapshots.inputs.col(k).array() == snapshots.inputs(0, k)).all()) {
      throw InvalidArgument("input {} of unit {} is constant, so its effect cannot be estimated", k,
                            unit);
    }
  }
  if (snapshots.values.leftCols(3) == snapshots.values.rightCols(3)) {
    throw InvalidArgument("the values of unit {} are constant in every snapshot", unit);
  }
}

void CheckUnitData(const Dataset& dataset) {
  const std::vector<std::vector<int>> coordinates =
      GroupCoordinatesByUnit(dataset.system().structure);
  const std::int64_t track_steps = CountTrackSteps(dataset);
  for (std::size_t unit = 0; unit < coordinates.size(); ++unit) {
    const UnitSnapshots& snapshots = dataset.unit_snapshots()[unit];
    const std::int64_t steps = track_steps * std::ssize(coordinates[unit]) + snapshots.steps.size();
    const std::string& name = dataset.system().coordinates[coordinates[unit].front()].name;
    if (steps == 0) {
      throw InvalidArgument(
          "unit {} (of coordinate '{}') has no data: there are too few rows in the tracks, and no "
          "snapshots of it",
          unit, name);
    }
    if (const std::int64_t min_step_count = GetMinStepCount(snapshots.inputs.cols());
        steps < min_step_count) {
      throw InvalidArgument(
          "too few rows: unit {} (of coordinate '{}') has {} steps or snapshots, but needs at "
          "least {}",
          unit, name, steps, min_step_count);
    }
    if (track_steps == 0) CheckSnapshotsVary(snapshots, unit);
  }
}

void CheckColumnsVary(const Dataset& dataset) {
  Vector total_variation = Vector::Zero(dataset.system().dimension());
  Index constant_column = 0;
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    total_variation += ComputeChunkIncrements(*dataset.chunk(index), total_variation.size())
                           .cwiseAbs()
                           .colwise()
                           .sum();
    if (total_variation.minCoeff(&constant_column) > 0) return;
  }
  throw InvalidArgument(
      "coordinate '{}' is constant along every track, so it has no drift or diffusion to learn; "
      "leave that column out, or name it in `covariates`",
      dataset.system().coordinates[constant_column].name);
}

std::optional<std::pair<Index, Index>> FindProportionalColumns(const Matrix& gram) {
  for (Index j = 1; j < gram.cols(); ++j) {
    for (Index i = 0; i < j; ++i) {
      const double norm_product = std::sqrt(gram(i, i)) * std::sqrt(gram(j, j));
      // No change of units reverses a sign, so opposite increments are a conserved sum.
      if (gram(i, j) >= (1 - 1e-13) * norm_product) return std::pair(i, j);
    }
  }
  return std::nullopt;
}

void CheckColumnsDiffer(const Dataset& dataset) {
  const Index dimension = dataset.system().dimension();
  Matrix gram = Matrix::Zero(dimension, dimension);
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    gram += ComputeGram(ComputeChunkIncrements(*dataset.chunk(index), dimension));
    if (!FindProportionalColumns(gram)) return;
  }
  const auto [i, j] = *FindProportionalColumns(gram);
  throw InvalidArgument(
      "coordinates '{}' and '{}' are the same column, up to a shift and a scale, so their effects "
      "cannot be separated; leave one out",
      dataset.system().coordinates[i].name, dataset.system().coordinates[j].name);
}

}  // namespace

void CheckFit(const System& system, const FitOptions& options) {
  CheckSystem(system);
  if (system.structure.empty() && system.dimension() > kMaxInputs) {
    throw LimitExceeded(
        "there are {} coordinates, and the limit without a declared structure is {}; declare each "
        "one's inputs with `structure` or `ring`, or select fewer with `columns`",
        system.dimension(), kMaxInputs);
  }
  if (options.method == Method::kPaper) {
    CheckPaperOptions(options.paper);
    if (!system.covariates.empty()) {
      throw InvalidArgument("{} cannot be combined with the paper's method; use the default method",
                            DescribeCovariate(system.covariates.front()));
    }
  } else if (options.method != Method::kAuto) {
    throw InvalidArgument("method: {} is not a known method", static_cast<int>(options.method));
  } else if (options.paper != PaperOptions{}) {
    throw InvalidArgument(
        "bandwidths, eta, ridge and centres belong to the paper's method; add `method=paper`, or "
        "leave them unset");
  }
  CheckGroupOptions(system, options);
  CheckStateSpaceOptions(system, options);
}

void CheckDataset(const Dataset& dataset) {
  const bool has_structure = !dataset.system().structure.empty();
  if (has_structure) {
    CheckUnitData(dataset);
  } else {
    CheckRowCount(dataset);
  }
  if (CountTrackSteps(dataset) > 0) CheckColumnsVary(dataset);
  if (!has_structure) CheckColumnsDiffer(dataset);
}

Matrix ComputeChunkIncrements(const Chunk& chunk, Index dimension) {
  const Index n = std::min(chunk.owned_row_count, chunk.states.rows() - 1);
  const Vector is_step = chunk.steps.head(n).cwiseSign();
  return is_step.asDiagonal() *
         (chunk.states.middleRows(1, n) - chunk.states.topRows(n)).leftCols(dimension);
}

}  // namespace driftfield
