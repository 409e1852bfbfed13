#include <absl/strings/str_join.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "client/cli/describe.h"
#include "client/cli/describe_equations.h"
#include "client/cli/text_layout.h"
#include "client/cli/values.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

using tables::EscapeText;
using tables::FormatCount;
using tables::FormatInteger;
using tables::FormatList;
using Strings = std::vector<std::string>;

std::string FormatPercent(double fraction) {
  if (!(fraction < 10)) return "over 1000%";
  return fraction < 0.1 ? fmt::format("{:.2g}%", 100 * fraction)
                        : fmt::format("{:.1f}%", 100 * fraction);
}

// Lists the nonzero counts, as in "3 with a missing value, 1 with no time".
std::string FormatCountsByReason(
    const std::vector<std::pair<std::int64_t, std::string_view>>& counts) {
  Strings reasons;
  for (const auto& [count, reason] : counts) {
    if (count > 0) reasons.push_back(fmt::format("{} {}", FormatInteger(count), reason));
  }
  return absl::StrJoin(reasons, ", ");
}

std::string DescribeData(const Description& model) {
  const std::string reasons = FormatCountsByReason(
      {{model.long_steps, "too long to resolve the drift"}, {model.wild_steps, "as outliers"}});
  const std::string& unit = model.system.time_unit;
  std::string text = FormatParagraph(fmt::format(
      "Data: {} from {} in {}{}. Median time step {:.4g}; total duration {:.6g}.",
      FormatCount(model.steps, "step"), FormatCount(model.rows - model.gap_rows, "row"),
      FormatCount(model.tracks, "track"), reasons.empty() ? "" : "; steps excluded: " + reasons,
      model.typical_step, model.duration));
  text += FormatParagraph(unit.empty() ? "Time unit: that of the data's times or --dt."
                                       : fmt::format("Time unit: {}.", unit));
  Strings angles;
  for (const Coordinate& coordinate : model.system.coordinates) {
    if (coordinate.period == 0) continue;
    angles.push_back(fmt::format("{} (period {:.6g})", coordinate.name, coordinate.period));
  }
  if (!angles.empty()) text += FormatParagraph(fmt::format("Angles: {}.", FormatList(angles)));
  return text;
}

// Each covariate's range, and the parts of the model that depend on it.
std::string DescribeCovariateEffects(const Description& model) {
  std::string text;
  const std::vector<Covariate>& covariates = model.system.covariates;
  Strings forms;  // Of one name: the time may have several.
  for (std::size_t k = 0; k < covariates.size(); ++k) {
    const Covariate& covariate = covariates[k];
    const auto [lowest, highest] = model.covariate_ranges.at(k);
    forms.push_back(covariate.period > 0
                        ? fmt::format("{}period {:.7g}", covariate.is_time() ? "season of " : "",
                                      covariate.period)
                        : fmt::format("{}from {:.6g} to {:.6g}",
                                      covariate.is_time() ? "trend " : "", lowest, highest));
    if (k + 1 < covariates.size() && covariates[k + 1].name == covariate.name) continue;
    Strings effects;
    for (const Equation& equation : model.equations) {
      if (std::ranges::count(equation.inputs, covariate.name) > 0)
        effects.push_back("the drift of " + equation.subject);
      if (std::ranges::count(equation.diffusion_inputs, covariate.name) > 0)
        effects.push_back("D of " + equation.subject);
    }
    text += FormatParagraph(fmt::format(
        "{} {} ({}) {}.", covariate.is_time() ? "The time" : "The covariate", covariate.name,
        FormatList(std::exchange(forms, {})),
        effects.empty() ? "has no significant effect" : "acts on " + FormatList(effects)));
  }
  const auto& roles = model.options.column_roles;
  if (roles && roles->time_column.empty() && model.tracks > 1 &&
      std::ranges::any_of(covariates, &Covariate::is_time))
    text += "With --dt, each track starts at the time 0.\n";
  return text;
}

std::string DescribeTermination(const SolverSummary& summary) {
  const std::string iterations = FormatCount(summary.iteration_count, "iteration");
  switch (summary.termination_reason) {
    case TerminationReason::kConverged:
      return "converged after " + iterations;
    case TerminationReason::kIterationLimit:
      return fmt::format("stopped at the iteration limit after {}", iterations);
    case TerminationReason::kSearchLimit:
      return fmt::format("stopped at the limit of term searches after {}", iterations);
    case TerminationReason::kDirectSolve:
      break;
  }
  return "direct linear solve";
}

std::string DescribeSolver(const std::optional<SolverSummary>& summary) {
  constexpr std::array kDiscretizations = {"quadrature", "Runge-Kutta flow", "trapezoid rule",
                                           "forward difference", "Kalman filter"};
  if (!summary) return "Solver: termination and discretization not recorded.\n";
  return FormatParagraph(
      fmt::format("Solver: {}. Discretization: {}.", DescribeTermination(*summary),
                  kDiscretizations.at(static_cast<int>(summary->discretization))));
}

std::string DescribeDrift(const ModelInfo& info) {
  const Description& model = info.description;
  const auto any_equation = [&](auto predicate) {
    return std::any_of(model.equations.begin(), model.equations.end(), predicate);
  };
  const std::string& unit = model.system.time_unit;
  std::string text =
      fmt::format("Drift, per {}{}:\n", unit.empty() ? "unit of time" : EscapeText(unit),
                  any_equation([](const Equation& e) {
                    return !e.terms.empty() && e.drift_formula.given.empty();
                  })
                      ? " (\u00B1 one standard error)"
                      : "");
  const Structure& structure = model.system.structure;
  const Index position_count = model.order == 2 ? model.system.dimension() / 2 : 0;
  for (int i = 0; i < std::ssize(model.equations); ++i) {
    if (i < position_count) {
      text += FormatParagraph(fmt::format("d{}/dt = {}", model.equations[i].subject,
                                          model.system.coordinates[position_count + i].name),
                              2);
      continue;
    }
    const std::string& subject = model.equations[i].subject;
    text += DescribeDriftFormula(
        structure.empty() ? fmt::format("d{}/dt =", subject) : subject + ": drift =",
        model.equations[i]);
    Strings members, inputs;
    for (std::size_t j = 0; j < structure.unit.size(); ++j) {
      if (structure.unit[j] != i) continue;
      members.push_back(model.system.coordinates[j].name);
      if (members.size() > 1) continue;
      for (const int k : structure.inputs[j]) {
        inputs.push_back(
            fmt::format("u{} = {}", inputs.size() + 1, model.system.coordinates[k].name));
      }
    }
    if (members.empty()) continue;
    text += FormatParagraph(fmt::format("shared by {}; for {}, {}", FormatList(members, 5),
                                        members[0], FormatList(inputs)),
                            4);
  }
  if (any_equation([](const Equation& e) { return !e.closed_form; })) {
    text +=
        FormatParagraph(fmt::format("Where there is no closed form, `drift eval {0} FILE` gives "
                                    "values, and `drift report {0} FILE.html` plots them.",
                                    info.id),
                        2);
  }
  return text;
}

std::string DescribeQuality(const Description& model) {
  const bool has_measurement_noise =
      std::any_of(model.equations.begin(), model.equations.end(),
                  [](const Equation& e) { return e.measurement_variance > 0; });
  std::vector<Strings> rows = {{"", "drift error", "explained", "diffusion D"}};
  if (has_measurement_noise) rows[0].push_back("measurement variance");
  rows[0].push_back("driven by");
  for (const Equation& equation : model.equations) {
    const bool is_zero = equation.closed_form && equation.terms.empty();
    Strings row = {
        equation.subject,
        is_zero || !(equation.relative_error > 0) ? "-" : FormatPercent(equation.relative_error),
        FormatPercent(std::max(equation.explained_share, 0.0)),
        fmt::format(
            "{}{}",
            FormatWithError(equation.mean_diffusion, equation.mean_diffusion_se.value_or(0)),
            equation.state_dependent_diffusion ? " (mean; varies)" : "")};
    if (has_measurement_noise)
      row.push_back(FormatWithError(equation.measurement_variance,
                                    equation.measurement_variance_se.value_or(0)));
    row.push_back(equation.inputs.empty() ? "nothing" : FormatList(equation.inputs));
    rows.push_back(std::move(row));
  }
  return FormatTable(rows) +
         "  Drift error: estimated RMS error / RMS drift. Explained: the fraction of the mean "
         "squared\n  increment that is due to the drift. D = G G'/2, in dX = V dt + G dW.\n";
}

std::string DescribeJumps(const std::string& subject, const Jumps& jumps) {
  std::string text = fmt::format(
      "Jumps add to {}, beside D: rate {}, mean size {}, standard deviation of the sizes {}.",
      subject, FormatWithError(jumps.rate, jumps.rate_standard_error),
      FormatWithError(jumps.mean_size, jumps.mean_size_standard_error),
      FormatWithError(jumps.size_sd, jumps.size_sd_standard_error));
  if (jumps.reference_diffusion > 0)
    text +=
        fmt::format(" The sizes are multiplied by sqrt(D / {:.4g}).", jumps.reference_diffusion);
  if (jumps.shared_rate > 0) {
    text += fmt::format(" {} of them coincide with other coordinates' jumps.",
                        FormatPercent(jumps.shared_rate / jumps.rate));
  }
  return text;
}

// The parts of the model that the table of DescribeQuality does not show.
std::string DescribeNoise(const Description& model) {
  std::string text;
  const auto add = [&](const std::string& sentence) { text += FormatParagraph(sentence, 2); };
  if (std::ranges::any_of(model.equations, &Equation::state_dependent_correlation)) {
    add("The correlations between the coordinates' noises depend on the state. `drift eval "
        "--full-diffusion` gives the matrix D.");
  }
  for (const Equation& equation : model.equations) {
    if (equation.jumps) add(DescribeJumps(equation.subject, *equation.jumps));
    if (equation.colored_noise_variance > 0) {
      add(fmt::format("Colored noise adds to d{}/dt, beside D: variance {}, correlation time {}.",
                      equation.subject,
                      FormatWithError(equation.colored_noise_variance,
                                      equation.colored_noise_variance_se.value_or(0)),
                      FormatWithError(equation.noise_correlation_time,
                                      equation.noise_correlation_time_se.value_or(0))));
    }
    if (equation.relative_measurement_sd > 0) {
      add(fmt::format("The measurement noise of {} has a part that is {} of the value.",
                      equation.subject, FormatPercent(equation.relative_measurement_sd)));
    }
    if (equation.measurement_error_scale > 0) {
      add(fmt::format("The error bars of {} are multiplied by a fitted factor of {:.3g}.",
                      equation.subject, equation.measurement_error_scale));
    }
  }
  if (model.exposure > 0) {
    add(fmt::format("Each value is a mean over an exposure of {:.4g}.", model.exposure));
  }
  return text;
}

std::string DescribePaperSettings(const PaperOptions& paper) {
  Strings settings;
  const auto add = [&](std::string_view flag, std::optional<double> value) {
    if (value) settings.push_back(fmt::format("{} {:.4g}", flag, *value));
  };
  add("--eps1", paper.smoothing_bandwidth);
  add("--eps2", paper.kernel_bandwidth);
  add("--eps3", paper.markov_bandwidth);
  add("--eta", paper.eta);
  add("--ridge", paper.ridge);
  add("--centres", paper.centres);
  return fmt::format("Settings used: {}\n", absl::StrJoin(settings, " "));
}

std::string DescribeVerdicts(const Description& model) {
  if (model.verdicts.empty()) {
    return model.options.method == Method::kPaper
               ? "The default method also gives standard errors and diagnostic tests.\n"
               : "Verdicts: none. No diagnostic test rejected the model's assumptions.\n";
  }
  std::string text = "Verdicts of the diagnostic tests:\n";
  for (const Verdict& verdict : model.verdicts) text += FormatParagraph("* " + verdict.message, 2);
  return text;
}

}  // namespace

std::string GetMethodName(Method method) { return method == Method::kPaper ? "paper" : "auto"; }

std::string FormatTimestamp(std::chrono::system_clock::time_point time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(time), absl::UTCTimeZone());
}

std::string DescribeReadSummary(const tables::ReadSummary& read_summary) {
  const std::string reasons =
      FormatCountsByReason({{read_summary.missing_value, "with a missing value"},
                            {read_summary.missing_time, "with no time"},
                            {read_summary.missing_track, "with no track identifier"},
                            {read_summary.repeated_time, "at a repeated time"}});
  return fmt::format("Read {} in {}: {} used, {} excluded{}.",
                     FormatCount(read_summary.rows, "row"),
                     FormatCount(read_summary.tracks, "track"),
                     FormatInteger(read_summary.rows - read_summary.excluded_row_count()),
                     FormatInteger(read_summary.excluded_row_count()),
                     reasons.empty() ? "" : " (" + reasons + ")");
}

std::string DescribeAsText(const ModelInfo& info, const tables::ReadSummary* read_summary) {
  const Description& model = info.description;
  std::string text = read_summary ? FormatParagraph(DescribeReadSummary(*read_summary)) : "";
  text += FormatParagraph(fmt::format("Model {} has {} ({}) and method {}.", info.id,
                                      FormatCount(model.system.dimension(), "coordinate"),
                                      FormatList(GetCoordinateNames(model.system)),
                                      GetMethodName(model.options.method)));
  if (!model.selection.empty()) text += FormatParagraph(model.selection);
  text +=
      DescribeData(model) + DescribeCovariateEffects(model) + DescribeSolver(model.solver_summary);
  if (model.options.method == Method::kPaper) text += DescribePaperSettings(model.paper_settings);
  return text + '\n' + DescribeDrift(info) + DescribeDiffusionFormulas(model) +
         DescribeFormParameters(model) + '\n' + DescribeQuality(model) + DescribeNoise(model) +
         '\n' + DescribeGroups(info) + DescribeVerdicts(model);
}

}  // namespace driftfield::cli
