// The stationary Fokker-Planck equation in one or two coordinates, by finite volumes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/analysis/grid.h"
#include "core/analysis/markov_chain.h"
#include "driftfield/model.h"

namespace driftfield {

// Solves div J = 0 for J = V p - div(D p), with no flux through the grid's boundary. The
// Scharfetter-Gummel fluxes make it a Markov chain on the cells, which is exact for a constant
// drift and of second order otherwise.
class FokkerPlanckSolution {
 public:
  FokkerPlanckSolution(const Model& model, Grid grid);

  const Grid& grid() const { return grid_; }
  const Vector& potential() const { return potential_; }  // -log(density) in each cell.
  const Vector& probabilities() const { return probabilities_; }
  const std::vector<std::uint8_t>& inside() const { return inside_; }
  double ComputeOutsideFraction() const;

  // The mean part of the noises' correlation that the stencil cannot represent.
  double ComputeOmittedCorrelation() const { return probabilities_.dot(omitted_correlations_); }

  Rows ComputeVelocity() const;  // J / p, with one row for each cell.

  // A vector that is linear in the velocity, and whose squared norm is the entropy production rate.
  Vector ComputeDissipation() const;

  Matrix ComputeCoreRates(const std::vector<int>& cores, int core_count) const {
    return chain_.ComputeCoreRates(probabilities_, cores, core_count);
  }

 private:
  Grid grid_;
  MarkovChain chain_;
  std::vector<int> edge_directions_;
  std::vector<std::uint8_t> inside_;
  Rows diffusion_;
  Vector omitted_correlations_;
  Vector potential_;
  Vector probabilities_;
};

// The estimate on a fine grid, and on the coarse one that the posterior draws use.
struct FokkerPlanckPair {
  FokkerPlanckSolution fine;
  FokkerPlanckSolution coarse;
  std::vector<std::string> notes;  // As in StationarySummary.

  // (coarse - fine) times this estimates the error of the fine solution.
  double ComputeErrorFactor() const;
  // The discretization error of the potential in each fine cell.
  Vector EstimatePotentialError() const;
};

// Empty if the equation does not apply to the model, or if the grid does not resolve its solution.
std::optional<FokkerPlanckPair> SolveFokkerPlanck(const Model& model);

// Draws are scaled by this, and their effects by its inverse. At full size, a draw may have
// spurious wells beyond the data, which would take all of its probability.
constexpr double kLinearResponseAmplitude = 0.02;

constexpr Index CountGridDraws(Index dimension) { return dimension == 1 ? 200 : 64; }

}  // namespace driftfield
