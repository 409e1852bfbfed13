// A stationary density on a grid, and its errors, from either of the two methods.
#pragma once

#include <memory>
#include <vector>

#include "core/analysis/fokker_planck.h"
#include "core/analysis/grid.h"
#include "core/model/posterior_sampler.h"
#include "driftfield/analysis.h"

namespace driftfield {

// Errors are held as *deviations*: changes of a quantity, scaled so that their squares add up to
// its variance. A linear function of the quantity has that function of them as its deviations.
struct GridDensity {
  Grid grid;
  Vector potential;                  // In each cell.
  double max_potential = HUGE_VAL;   // A higher value is not resolved.
  Matrix numerical_deviations;       // Of the potential: discretization or Monte Carlo error.
  Rows velocity;                     // The current over the density.
  std::vector<std::uint8_t> inside;  // For each cell.
  StationarySummary summary;
};

// The cells near each of `count` peaks.
struct Cores {
  std::vector<int> labels;  // For each cell, a peak or -1.
  std::vector<Index> peaks;

  int count() const { return static_cast<int>(peaks.size()); }
};

struct DensityResponse {
  Matrix potential_deviations;  // From the fit's error. One row for each cell.
  Matrix rates;                 // Between the cores, as in MarkovChain::ComputeCoreRates.
  std::vector<Matrix> rate_deviations;
};

class DensitySolver {
 public:
  virtual ~DensitySolver() = default;

  virtual const GridDensity& density() const = 0;

  // `sampler` may be null, to leave out the fit's error.
  virtual DensityResponse ComputeResponse(const Cores& cores, const PosteriorSampler* sampler,
                                          const Progress& progress) const = 0;
};

std::unique_ptr<DensitySolver> MakeFokkerPlanckSolver(FokkerPlanckPair solutions,
                                                      std::uint64_t seed);

std::unique_ptr<DensitySolver> MakeHistogramSolver(const ModelData& model,
                                                   const std::vector<int>& coordinates,
                                                   std::uint64_t seed, const Progress& progress);

}  // namespace driftfield
