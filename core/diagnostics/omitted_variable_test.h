// Score tests for coordinates that affect a drift although they are not among its inputs.
#pragma once

#include <vector>

#include "core/diagnostics/diagnostics.h"
#include "core/residuals/accumulator.h"

namespace driftfield {

// One row for each candidate input z, and one column for each regressor: z, z times each feature,
// and z^2. Under the null hypothesis, score^2 / variance is chi-square with one degree of freedom.
struct ScoreStatistics {
  Matrix scores;
  Matrix variances;

  void Add(const ScoreStatistics& other);
};

class OmittedVariableTest {
 public:
  OmittedVariableTest(const SdeIterate& iterate, const DatasetSample& sample);

  bool HasCandidates(int coordinate) const { return !candidates_[coordinate].empty(); }

  // `points` is n x d, and `features` are those of the coordinate's site. `standardized_residuals`
  // are its drift residuals times `root_weights`.
  ScoreStatistics ComputeScores(int coordinate, const Matrix& points, const Matrix& features,
                                const Vector& root_weights,
                                const Vector& standardized_residuals) const;

  // `scores` has one entry for each coordinate. The result is sorted by decreasing chi-square.
  std::vector<MissingInput> FindMissingInputs(const std::vector<ScoreStatistics>& scores,
                                              const PassStatistics& statistics) const;

  // Tests all candidates together, which detects many that are too weak to be significant singly.
  TestResult TestJointly(const std::vector<ScoreStatistics>& scores,
                         const PassStatistics& statistics) const;

 private:
  const SdeIterate& iterate_;
  const System& system_;
  std::vector<std::vector<int>> candidates_;  // By coordinate.
  // Of each coordinate, pooled over its unit's sites, and 0 for an angle. A chunk's own means would
  // depend on its later noise, which biases the scores.
  Vector means_;
  Vector variances_;
};

}  // namespace driftfield
