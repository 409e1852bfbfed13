#include "core/diagnostics/omitted_variable_test.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/numerics/products.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// Up to this dimension, each coordinate is a candidate input of every other. Above it, the
// candidates are those within kNeighborRadius indices, and the inputs of the coordinate's inputs.
constexpr int kMaxAllPairsDimension = 64;
constexpr int kNeighborRadius = 10;
constexpr std::size_t kMaxCandidateInputs = 40;

Eigen::ArrayXXd ComputeScoreChiSquares(const ScoreStatistics& sums,
                                       const ResidualMoments& moments) {
  return sums.scores.array().square() /
         (sums.variances.array() * moments.ComputeVarianceInflation() + 1e-300);
}

}  // namespace

void ScoreStatistics::Add(const ScoreStatistics& other) {
  scores = scores.size() > 0 ? Matrix(scores + other.scores) : other.scores;
  variances = variances.size() > 0 ? Matrix(variances + other.variances) : other.variances;
}

OmittedVariableTest::OmittedVariableTest(const SdeIterate& iterate, const DatasetSample& sample)
    : iterate_(iterate),
      system_(sample.dataset().system()),
      candidates_(system_.dimension()),
      means_(Vector::Zero(system_.dimension())),
      variances_(means_) {
  const auto d = static_cast<int>(system_.dimension());
  std::vector<const Site*> sites(d);
  for (const Unit& unit : iterate.units) {
    for (const Site& site : unit.sites) {
      for (const int output : site.outputs) sites[output] = &site;
    }
    // The outputs of a joint unit are inputs already, so they are never candidates.
    const std::vector<int>& outputs = unit.sites.front().outputs;
    if (std::ssize(outputs) == d || sample.states().rows() == 0 ||
        system_.coordinates[outputs.front()].period > 0)
      continue;
    const Eigen::ArrayXd values = StackSiteOutputs(sample.states(), unit.sites, 0);
    const double mean = values.mean();
    const double variance = (values - mean).square().mean();
    for (const Site& site : unit.sites) {
      means_[site.outputs.front()] = mean;
      variances_[site.outputs.front()] = variance;
    }
  }
  for (int i = 0; i < d; ++i) {
    std::set<int> neighbors;
    const int radius = d <= kMaxAllPairsDimension ? d : kNeighborRadius;
    for (int offset = -radius; offset <= radius; ++offset) neighbors.insert((i + offset + d) % d);
    for (const int input : sites[i]->inputs) {
      if (input < d && neighbors.size() < kMaxCandidateInputs)
        neighbors.insert(sites[input]->inputs.begin(), sites[input]->inputs.end());
    }
    for (const int input : sites[i]->inputs) neighbors.erase(input);
    candidates_[i].assign(neighbors.begin(), neighbors.end());
  }
}

ScoreStatistics OmittedVariableTest::ComputeScores(int coordinate, const Matrix& points,
                                                   const Matrix& features,
                                                   const Vector& root_weights,
                                                   const Vector& standardized_residuals) const {
  const std::vector<int>& candidates = candidates_[coordinate];
  Matrix values(points.rows(), candidates.size());
  for (Index s = 0; s < values.cols(); ++s) {
    auto column = values.col(s).array();
    column = points.col(candidates[s]);
    if (const double period = system_.coordinates[candidates[s]].period; period > 0)
      column = ((column - points.col(coordinate).array()) * (2 * M_PI / period)).sin();
    column -= means_[candidates[s]];
  }
  Matrix factors(points.rows(), 1 + features.cols());
  factors << root_weights, root_weights.asDiagonal() * features;
  Matrix squares = values.cwiseAbs2();
  ScoreStatistics sums{Matrix(values.cols(), factors.cols() + 1),
                       Matrix(values.cols(), factors.cols() + 1)};
  sums.scores.leftCols(factors.cols()) =
      MultiplyTransposed(values, standardized_residuals.asDiagonal() * factors);
  sums.variances.leftCols(factors.cols()) = MultiplyTransposed(squares, factors.cwiseAbs2());
  for (Index s = 0; s < squares.cols(); ++s)
    squares.col(s) = (squares.col(s).array() - variances_[candidates[s]]) * root_weights.array();
  sums.scores.rightCols(1) = MultiplyTransposed(squares, standardized_residuals);
  sums.variances.rightCols(1) = squares.colwise().squaredNorm().transpose();
  return sums;
}

std::vector<MissingInput> OmittedVariableTest::FindMissingInputs(
    const std::vector<ScoreStatistics>& scores, const PassStatistics& statistics) const {
  const auto d = static_cast<int>(system_.dimension());
  std::vector<MissingInput> found;
  for (std::size_t u = 0; u < iterate_.units.size(); ++u) {
    const std::vector<Site>& sites = iterate_.units[u].sites;
    for (std::size_t k = 0; k < sites.front().outputs.size(); ++k) {
      const ResidualMoments& moments = statistics.units[u].moments[k];
      // On a ring or a lattice, every site of a unit omits the input at the same index offset.
      std::map<int, ScoreStatistics> pooled;
      const auto get_offset = [&](int i, Index s) { return (candidates_[i][s] - i + d) % d; };
      for (const Site& site : sites) {
        const int i = site.outputs[k];
        for (Index s = 0; s < scores[i].scores.rows(); ++s)
          pooled[get_offset(i, s)].Add({scores[i].scores.row(s), scores[i].variances.row(s)});
      }
      std::map<int, double> pooled_chi_squares;
      for (const auto& [key, sums] : pooled)
        pooled_chi_squares[key] = ComputeScoreChiSquares(sums, moments).maxCoeff();
      for (const Site& site : sites) {
        const int i = site.outputs[k];
        const Eigen::ArrayXXd chi_squares = ComputeScoreChiSquares(scores[i], moments);
        const double comparison_count = d * static_cast<double>(chi_squares.size() + 1);
        for (Index s = 0; s < chi_squares.rows(); ++s) {
          const double chi_square =
              std::max(chi_squares.row(s).maxCoeff(), pooled_chi_squares[get_offset(i, s)]);
          const TestResult test = TestMaxChiSquare(
              chi_square, comparison_count, kThresholds.omitted_input_chi_square, moments.count());
          if (test.IsSignificant()) found.push_back({i, candidates_[i][s], test});
        }
      }
    }
  }
  std::stable_sort(found.begin(), found.end(), [](const MissingInput& a, const MissingInput& b) {
    return a.test.statistic > b.test.statistic;
  });
  return found;
}

TestResult OmittedVariableTest::TestJointly(const std::vector<ScoreStatistics>& scores,
                                            const PassStatistics& statistics) const {
  double step_count = 0;
  double total = 0;
  double candidate_count = 0;
  for (std::size_t u = 0; u < iterate_.units.size(); ++u) {
    const ResidualMoments& moments = statistics.units[u].moments.front();
    step_count += moments.count();
    for (const Site& site : iterate_.units[u].sites) {
      const ScoreStatistics& sums = scores[site.outputs.front()];
      if (sums.scores.size() == 0) continue;
      total += ComputeScoreChiSquares(sums, moments)
                   .col(0)
                   .min(kThresholds.omitted_joint_max_contribution)
                   .sum();
      candidate_count += static_cast<double>(sums.scores.rows());
    }
  }
  return TestChiSquare(total, candidate_count, kThresholds.omitted_joint_chi_square, step_count);
}

}  // namespace driftfield
