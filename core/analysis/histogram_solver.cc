// The DensitySolver that smooths the histogram of a simulation.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/analysis/density_solver.h"
#include "core/analysis/stationary_simulation.h"
#include "core/numerics/progress.h"

namespace driftfield {
namespace {

constexpr Index kRunCount = StationarySimulation::kRunCount;
constexpr Index kRunPathCount = StationaryRun::kPathCount;

// By the number of coordinates.
struct HistogramResolution {
  Index cells_per_axis;
  int smoothing_passes;
};
constexpr std::array<HistogramResolution, kMaxLandscapeDimension> kHistogramResolutions = {
    {{256, 6}, {96, 2}, {40, 1}, {20, 1}}};

// In visits of all runs to a cell, after smoothing.
constexpr double kEmptyCellCount = 0.01;
constexpr double kMinResolvedCount = 0.5;

// The error that remains after the bias correction, as a fraction of that correction.
constexpr double kRemainingBiasFraction = 0.3;
constexpr double kMaxResolvedCorrection = 0.35;  // RMS, of the potential.
constexpr double kMaxMixedCorrelation = 0.25;    // Between the first and last states of the paths.

// The passages between cores in a run, and the time for which each core was the last one visited.
struct CorePassages {
  Matrix counts;
  Vector times;
};

class HistogramSolver final : public DensitySolver {
 public:
  HistogramSolver(const ModelData& model, std::vector<int> coordinates, std::uint64_t seed,
                  const Progress& progress)
      : coordinates_(std::move(coordinates)),
        resolution_(kHistogramResolutions[coordinates_.size() - 1]),
        seed_(seed),
        simulation_(model, seed),
        density_{Grid::CoverSupport(model, coordinates_, resolution_.cells_per_axis)},
        cells_(kRunCount) {
    const Index k = density_.grid.dimension();
    std::vector<Matrix> sums(kRunCount);
    Matrix ends(kRunCount * kRunPathCount, 2 * k);
    Vector outside_fractions(kRunCount);
    ForEachIndex(kRunCount, "simulating", progress, [&](Index i) {
      const StationaryRun run = simulation_.Run(model, i, coordinates_, 1);
      cells_[i] = LocateStates(run);
      sums[i] = SumOverCells(run, cells_[i]);
      ends.middleRows(i * kRunPathCount, kRunPathCount) << run.states.topRows(kRunPathCount),
          run.states.bottomRows(kRunPathCount);
      outside_fractions[i] = run.ComputeOutsideFraction();
    });
    density_.summary = {.method = StationaryMethod::kSimulation,
                        .outside_share = outside_fractions.mean()};
    for (Index i = 1; i < kRunCount; ++i) sums[0] += sums[i];
    EstimateDensity(SmoothCounts(sums[0]));
    CheckMixing(std::move(ends));
    // Jumps carry probability past the cells between their ends, so there is no local current.
    if (std::ranges::any_of(model.units, [](const Unit& unit) { return !unit.jumps.empty(); }))
      density_.velocity.setConstant(NAN);
  }

  const GridDensity& density() const override { return density_; }

  DensityResponse ComputeResponse(const Cores& cores, const PosteriorSampler* sampler,
                                  const Progress& progress) const override {
    std::vector<CorePassages> passages;
    CorePassages total{Matrix::Zero(cores.count(), cores.count()),
                       Vector::Constant(cores.count(), 1e-300)};
    for (const std::vector<int>& cells : cells_) {
      total.counts += passages.emplace_back(CountPassages(cells, cores)).counts;
      total.times += passages.back().times;
    }
    const Index draw_count = sampler != nullptr ? StationarySimulation::kDrawCount : 0;
    DensityResponse response{Matrix(density_.grid.cell_count(), draw_count),
                             total.times.cwiseInverse().asDiagonal() * total.counts,
                             std::vector<Matrix>(draw_count)};
    // The linearized departure of one run's rates from the estimate.
    const auto compute_departure = [&](const CorePassages& run) -> Matrix {
      return (kRunCount / total.times.array()).matrix().asDiagonal() *
             (run.counts - run.times.asDiagonal() * response.rates);
    };
    ForEachIndex(draw_count, "drawing models", progress, [&](Index i) {
      const Index run = i % kRunCount;
      const std::vector<int> cells =
          LocateStates(simulation_.Run(sampler->Draw(seed_, i), run, coordinates_, 1));
      const double scale = 1 / std::sqrt(draw_count);
      response.potential_deviations.col(i) =
          scale * ToPotentialChange(SmoothCounts(CountVisits(cells) - CountVisits(cells_[run])));
      response.rate_deviations[i] = scale * (compute_departure(CountPassages(cells, cores)) -
                                             compute_departure(passages[run]));
    });
    for (const CorePassages& run : passages) {
      response.rate_deviations.emplace_back(compute_departure(run) /
                                            std::sqrt(kRunCount * (kRunCount - 1)));
    }
    return response;
  }

 private:
  std::vector<int> LocateStates(const StationaryRun& run) const {
    const std::vector<Index> cells = density_.grid.Locate(run.states);
    return {cells.begin(), cells.end()};
  }

  Vector CountVisits(const std::vector<int>& cells) const {
    Vector counts = Vector::Zero(density_.grid.cell_count());
    for (const int cell : cells) {
      if (cell != Grid::kNoCell) ++counts[cell];
    }
    return counts;
  }

  // The columns are the visits inside the support, and then the sums of the current velocity. That
  // is the limit of a symmetric difference quotient, here extrapolated from 1 and 2 steps.
  Matrix SumOverCells(const StationaryRun& run, const std::vector<int>& cells) const {
    Matrix sums = Matrix::Zero(density_.grid.cell_count(), 1 + run.states.cols());
    for (Index row = 2 * kRunPathCount; row < run.states.rows() - 2 * kRunPathCount; ++row) {
      if (cells[row] == Grid::kNoCell) continue;
      sums(cells[row], 0) += run.inside[row];
      for (Index k = 0; k < run.states.cols(); ++k) {
        const auto compute_change = [&](Index lag) {
          return run.states(row + lag * kRunPathCount, k) -
                 run.states(row - lag * kRunPathCount, k);
        };
        sums(cells[row], 1 + k) += (compute_change(1) - compute_change(2) / 4) / simulation_.step();
      }
    }
    return sums;
  }

  Matrix SmoothCounts(Matrix values) const {
    for (int pass = 0; pass < resolution_.smoothing_passes; ++pass)
      values = density_.grid.Smooth(std::move(values));
    return values;
  }

  // The first-order effect on the potential of a change in the smoothed counts of one run.
  Matrix ToPotentialChange(const Matrix& count_changes) const {
    return (-kRunCount / smoothed_counts_.array()).matrix().asDiagonal() * count_changes;
  }

  // The smoothing's bias is removed by Jones, Linton and Nielsen's multiplicative correction.
  void EstimateDensity(const Matrix& smoothed_sums) {
    const Grid& grid = density_.grid;
    Matrix counts(grid.cell_count(), kRunCount);
    for (Index i = 0; i < kRunCount; ++i) counts.col(i) = CountVisits(cells_[i]);
    const Eigen::ArrayXd totals = counts.rowwise().sum().array() + kEmptyCellCount;
    counts = SmoothCounts(std::move(counts));
    smoothed_counts_ = counts.rowwise().sum().array() + kEmptyCellCount;
    const Eigen::ArrayXd log_correction =
        SmoothCounts(totals / smoothed_counts_.array()).array().log();
    const Eigen::ArrayXd corrected = smoothed_counts_.array() * log_correction.exp();
    const double normalizer = corrected.sum() * grid.cell_volume();
    density_.potential = -(corrected / normalizer).log();
    density_.max_potential = -std::log(kMinResolvedCount / normalizer);

    counts.colwise() -= Vector(counts.rowwise().mean());
    density_.numerical_deviations.resize(grid.cell_count(), kRunCount + 2);
    // The runs' spread understates the error of a cell that few of them visit.
    density_.numerical_deviations << ToPotentialChange(counts) /
                                         std::sqrt(kRunCount * (kRunCount - 1)),
        smoothed_counts_.cwiseInverse().cwiseSqrt(),
        kRemainingBiasFraction * log_correction.matrix();
    density_.velocity =
        smoothed_counts_.cwiseInverse().asDiagonal() * smoothed_sums.rightCols(grid.dimension());
    for (Index cell = 0; cell < grid.cell_count(); ++cell)
      density_.inside.push_back(2 * smoothed_sums(cell, 0) > smoothed_counts_[cell]);
    if ((corrected * log_correction.square()).sum() >
        std::pow(kMaxResolvedCorrection, 2) * corrected.sum()) {
      density_.summary.notes.push_back(fmt::format(
          "the density has features narrower than its grid of {} cells along each coordinate, and "
          "is smoothed over them",
          resolution_.cells_per_axis));
    }
  }

  // `ends` holds each path's first state and then its last.
  void CheckMixing(Matrix ends) {
    const Index k = density_.grid.dimension();
    for (Index column = 0; column < 2 * k; ++column) {
      if (const GridAxis& axis = density_.grid.axes()[column % k]; axis.is_periodic) {
        for (double& angle : ends.col(column)) angle = axis.ToIndex(angle);
      }
    }
    ends.rowwise() -= Eigen::RowVectorXd(ends.colwise().mean());
    ends.colwise().normalize();
    const double correlation =
        ends.leftCols(k).cwiseProduct(ends.rightCols(k)).colwise().sum().maxCoeff();
    if (!(correlation > kMaxMixedCorrelation)) return;
    density_.summary.notes.push_back(fmt::format(
        "the simulated paths, of duration {:.3g}, still depend on their starts (correlation "
        "{:.2f}), so the weights of distant regions are partly those of the data, with a larger "
        "error than stated",
        simulation_.step() * StationarySimulation::kStepCount, correlation));
  }

  CorePassages CountPassages(const std::vector<int>& cells, const Cores& cores) const {
    CorePassages passages{Matrix::Zero(cores.count(), cores.count()), Vector::Zero(cores.count())};
    std::vector<int> last_cores(kRunPathCount, -1);
    for (std::size_t row = 0; row < cells.size(); ++row) {
      int& last = last_cores[row % kRunPathCount];
      if (last >= 0) passages.times[last] += simulation_.step();
      const int core = cells[row] == Grid::kNoCell ? -1 : cores.labels[cells[row]];
      if (core < 0 || core == last) continue;
      if (last >= 0) ++passages.counts(last, core);
      last = core;
    }
    return passages;
  }

  std::vector<int> coordinates_;
  HistogramResolution resolution_;
  std::uint64_t seed_;
  StationarySimulation simulation_;
  GridDensity density_;
  std::vector<std::vector<int>> cells_;  // Of each run's states.
  Vector smoothed_counts_;
};

}  // namespace

std::unique_ptr<DensitySolver> MakeHistogramSolver(const ModelData& model,
                                                   const std::vector<int>& coordinates,
                                                   std::uint64_t seed, const Progress& progress) {
  return std::make_unique<HistogramSolver>(model, coordinates, seed, progress);
}

}  // namespace driftfield
