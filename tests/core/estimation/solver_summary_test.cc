// The description says how each method's fit ended.
#include "tests/core/estimation/fitting.h"

namespace driftfield {
namespace {

SolverSummary GetStoredSolverSummary(const Model& model) {
  return Model::Deserialize(model.Serialize())->description().solver_summary.value();
}

TEST(SolverSummaryTest, NamesTheDiscretizationThatTheTimeStepNeeds) {
  for (const auto& [time_step, expected] :
       {std::pair{0.05, Discretization::kQuadrature}, {1.0, Discretization::kFlow}}) {
    const Rows states = SimulateTrack(OuDrift, Vector::Zero(1), {5000, time_step, 1, 20});
    const SolverSummary summary = GetStoredSolverSummary(*FitTrack(states, time_step));
    EXPECT_EQ(summary.termination_reason, TerminationReason::kConverged);
    EXPECT_EQ(summary.discretization, expected);
    EXPECT_GE(summary.iteration_count, 3);  // Two with polynomial terms, and one search.
  }
}

TEST(SolverSummaryTest, ReportsADirectSolveForThePaperMethod) {
  Observations data(MakeSystem(1));
  data.AddTrack("", SimulateDoubleWellTrack(500), 0.05);
  const SolverSummary summary = GetStoredSolverSummary(*Fit(std::move(data), {Method::kPaper}));
  EXPECT_EQ(summary.termination_reason, TerminationReason::kDirectSolve);
  EXPECT_EQ(summary.iteration_count, 0);
  EXPECT_EQ(summary.discretization, Discretization::kForwardDifference);
}

}  // namespace
}  // namespace driftfield
