#include "core/model/description_validation.h"

#include <fmt/core.h>

#include "core/data/system.h"
#include "core/model/noise_validation.h"
#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

void CheckUtf8(std::string_view name, std::string_view text) {
  if (IsUtf8(text)) return;
  throw FieldError(name, fmt::format("{} bytes that are not UTF-8", text.size()), "UTF-8 text");
}

void CheckUtf8(std::string_view name, const std::vector<std::string>& texts) {
  CheckElements(name, texts, [](const std::string& text, Index) { CheckUtf8("", text); });
}

void ValidateParameters(const std::vector<Parameter>& parameters) {
  CheckElements("parameters", parameters,
                [](const Parameter& parameter, Index) { CheckUtf8("name", parameter.name); });
}

void ValidateEquationTerm(const EquationTerm& term, Index /*index*/) {
  CheckUtf8("term", term.term);
  ValidateParameters(term.parameters);
}

void ValidateCountsAndTimes(const Description& description) {
  const auto check_count = [](std::string_view name, std::int64_t count) {
    CheckValue(name, static_cast<double>(count), kCount);
  };
  check_count("rows", description.rows);
  check_count("tracks", description.tracks);
  check_count("steps", description.steps);
  check_count("long_steps", description.long_steps);
  check_count("wild_steps", description.wild_steps);
  CheckValue("gap_rows", static_cast<double>(description.gap_rows),
             MakeIntegerRange(0, description.rows));
  CheckValue("typical_step", description.typical_step, kNonNegative);
  CheckValue("duration", description.duration, kNonNegative);
  CheckValue("profile_lag", description.profile_lag, kNonNegative);
}

void ValidateProfile(const Profile& profile) {
  CheckValue("lowest", profile.lowest, kFinite);
  CheckValue("highest", profile.highest, kFinite);
  CheckValue("mean", profile.mean, kFinite);
  CheckValue("deviation", profile.deviation, kFinite);
  CheckValues("histogram", profile.histogram, kFinite);
  CheckValues("autocorrelation", profile.autocorrelation, kFinite);
  CheckValues("residual_histogram", profile.residual_histogram, kFinite);
  CheckValues("residual_autocorrelation", profile.residual_autocorrelation, kFinite);
}

void ValidateSolverSummary(const SolverSummary& summary) {
  CheckValue("termination_reason", static_cast<int>(summary.termination_reason),
             MakeIntegerRange(0, static_cast<int>(TerminationReason::kDirectSolve)));
  CheckValue("iteration_count", summary.iteration_count, kCount);
  CheckValue("discretization", static_cast<int>(summary.discretization),
             MakeIntegerRange(0, static_cast<int>(Discretization::kKalmanFilter)));
}

}  // namespace

void ValidateDescription(const Description& description) {
  const Index dimension = description.system.dimension();
  ValidateCountsAndTimes(description);
  CheckElements("equations", description.equations, [](const Equation& equation, Index) {
    CheckUtf8("subject", equation.subject);
    CheckUtf8("inputs", equation.inputs);
    if (equation.jumps) CheckMember("jumps", [&] { ValidateJumps(*equation.jumps); });
    CheckElements("terms", equation.terms, ValidateEquationTerm);
    CheckElements("diffusion_terms", equation.diffusion_terms, ValidateEquationTerm);
    for (const Formula& formula : {equation.drift_formula, equation.diffusion_formula})
      CheckUtf8("formula", formula.sympy + '\n' + formula.latex + '\n' + formula.given);
    CheckUtf8("diffusion_inputs", equation.diffusion_inputs);
  });
  ValidateParameters(description.parameters);
  CheckElements("verdicts", description.verdicts, [](const Verdict& verdict, Index) {
    CheckValue("kind", static_cast<int>(verdict.kind),
               MakeIntegerRange(0, static_cast<int>(VerdictKind::kUnchecked)));
    CheckUtf8("subjects", verdict.subjects);
    CheckUtf8("message", verdict.message);
  });
  CheckSize("profiles", std::ssize(description.profiles), 0, dimension);
  CheckElements("profiles", description.profiles,
                [](const Profile& profile, Index) { ValidateProfile(profile); });
  CheckMatrix("sample", description.sample, description.sample.rows(),
              description.system.point_size());
  CheckSize("covariate_ranges", std::ssize(description.covariate_ranges),
            std::ssize(description.system.covariates));
  CheckElements("covariate_ranges", description.covariate_ranges,
                [](const CovariateRange& range, Index) {
                  CheckValue("lowest", range.lowest, kFinite);
                  CheckValue("(highest - lowest)", range.highest - range.lowest, kPositive);
                });
  if (const auto& summary = description.solver_summary)
    CheckMember("solver_summary", [&] { ValidateSolverSummary(*summary); });
}

}  // namespace driftfield
