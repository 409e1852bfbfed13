// Helpers for the tests of the default estimator.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "driftfield/fit.h"
#include "tests/core/simulate.h"

namespace driftfield {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Lt;
using ::testing::UnorderedElementsAre;
using ModelPtr = std::shared_ptr<const Model>;
using enum VerdictKind;

inline ModelPtr FitTrack(const Rows& states, double time_step, System system = {}) {
  Observations data(system.coordinates.empty() ? MakeSystem(states.cols()) : std::move(system));
  data.AddTrack("", states, time_step);
  return Fit(std::move(data));
}

inline Rows SubsampleStates(const Rows& states) {
  return states(Eigen::seq(0, Eigen::last, 20), Eigen::all);
}

inline double ComputeDriftError(const Model& model, const DriftFunction& drift,
                                const Rows& states) {
  return ComputeRelativeDriftError(model.Evaluate(SubsampleStates(states)).drift, drift,
                                   SubsampleStates(states));
}

inline std::vector<VerdictKind> GetVerdictKinds(const Model& model) {
  std::vector<VerdictKind> kinds;
  for (const Verdict& verdict : model.description().verdicts) kinds.push_back(verdict.kind);
  return kinds;
}

inline std::map<std::string, EquationTerm> GetTerms(const Model& model, int output) {
  std::map<std::string, EquationTerm> terms;
  for (const EquationTerm& term : model.description().equations[output].terms)
    terms[term.term] = term;
  return terms;
}

inline void ExpectTerms(const Model& model, int output,
                        const std::map<std::string, double>& expected) {
  std::map<std::string, EquationTerm> terms = GetTerms(model, output);
  EXPECT_EQ(terms.size(), expected.size());
  for (const auto& [name, value] : expected) {
    ASSERT_THAT(terms, Contains(Key(name)));
    EXPECT_NEAR(terms[name].coefficient, value, 4 * terms[name].standard_error) << name;
  }
}

inline Rows AddMeasurementNoise(const Rows& states, double deviation) {
  std::mt19937_64 random(5);
  return states + deviation * SampleNormalMatrix(states.rows(), states.cols(), random);
}

inline Vector OuDrift(const Vector& x) { return -x; }
inline Vector ZeroDrift(const Vector& x) { return 0 * x; }
inline const Vector kLorenzInitialState{{-6, -7, 24}};

inline Rows SimulateLorenzTrack(Index row_count = 6000) {
  return SimulateTrack(Lorenz63Drift, kLorenzInitialState, {row_count, 0.01, 0.5, 10});
}
inline Rows SimulateDoubleWellTrack(Index row_count = 20'000) {
  return SimulateTrack(DoubleWellDrift, Vector::Ones(1), {row_count, 0.05, 0.7});
}

}  // namespace driftfield
