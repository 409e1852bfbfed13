// The DensitySolver of the Fokker-Planck equation.
#include <cmath>
#include <utility>

#include "core/analysis/density_solver.h"
#include "core/numerics/progress.h"

namespace driftfield {
namespace {

class FokkerPlanckSolver final : public DensitySolver {
 public:
  FokkerPlanckSolver(FokkerPlanckPair solutions, std::uint64_t seed)
      : solutions_(std::move(solutions)),
        seed_(seed),
        density_{.grid = solutions_.fine.grid(),
                 .potential = solutions_.fine.potential(),
                 .numerical_deviations = solutions_.EstimatePotentialError(),
                 .velocity = solutions_.fine.ComputeVelocity(),
                 .inside = solutions_.fine.inside(),
                 .summary = {.outside_share = solutions_.fine.ComputeOutsideFraction(),
                             .notes = solutions_.notes}} {}

  const GridDensity& density() const override { return density_; }

  DensityResponse ComputeResponse(const Cores& cores, const PosteriorSampler* sampler,
                                  const Progress& progress) const override {
    const FokkerPlanckSolution& coarse = solutions_.coarse;
    const auto compute_rates = [&](const FokkerPlanckSolution& solution,
                                   const std::vector<int>& labels) -> Matrix {
      return cores.count() > 1 ? solution.ComputeCoreRates(labels, cores.count())
                               : Matrix::Zero(1, 1);
    };
    const Index draw_count = sampler != nullptr ? CountGridDraws(coarse.grid().dimension()) : 0;
    DensityResponse response{.rates = compute_rates(solutions_.fine, cores.labels),
                             .rate_deviations = std::vector<Matrix>(draw_count)};
    const std::vector<int> labels = CoarsenCores(cores);
    const Eigen::ArrayXXd coarse_rates = compute_rates(coarse, labels).array() + 1e-300;
    const double scale = 1 / (kLinearResponseAmplitude * std::sqrt(draw_count));
    Matrix deviations(coarse.grid().cell_count(), draw_count);
    ForEachIndex(draw_count, "drawing models", progress, [&](Index i) {
      const FokkerPlanckSolution drawn(Model(sampler->Draw(seed_, i, kLinearResponseAmplitude)),
                                       coarse.grid());
      deviations.col(i) = scale * (drawn.potential() - coarse.potential());
      response.rate_deviations[i] =
          scale * response.rates.array() *
          ((compute_rates(drawn, labels).array() + 1e-300) / coarse_rates).log();
    });
    response.potential_deviations =
        coarse.grid().Interpolate(deviations, density_.grid.ListCentres());
    return response;
  }

 private:
  std::vector<int> CoarsenCores(const Cores& cores) const {
    const Grid& coarse = solutions_.coarse.grid();
    std::vector<int> labels;
    for (const Index cell : density_.grid.Locate(coarse.ListCentres()))
      labels.push_back(cell == Grid::kNoCell ? -1 : cores.labels[cell]);
    // A core may be smaller than a coarse cell.
    for (int core = 0; core < cores.count(); ++core) {
      const Index cell = coarse.Locate(density_.grid.GetCentre(cores.peaks[core]).transpose())[0];
      if (cell != Grid::kNoCell) labels[cell] = core;
    }
    return labels;
  }

  FokkerPlanckPair solutions_;
  std::uint64_t seed_;
  GridDensity density_;
};

}  // namespace

std::unique_ptr<DensitySolver> MakeFokkerPlanckSolver(FokkerPlanckPair solutions,
                                                      std::uint64_t seed) {
  return std::make_unique<FokkerPlanckSolver>(std::move(solutions), seed);
}

}  // namespace driftfield
