#include "core/estimation/paper/paper.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "core/errors.h"
#include "core/estimation/paper/cells.h"
#include "core/estimation/paper/diagnostic_flags.h"
#include "core/estimation/paper/search.h"
#include "core/estimation/paper/windows.h"
#include "core/estimation/profiles.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace paper {
namespace {

constexpr double kMaxSamples = 24576;  // More are binned into cells.
constexpr Index kMinWindows = 8;
constexpr double kMaxRelativeTimeStep = 5;  // In median time steps.

InputMap FitStandardization(const System& system, const Site& site, const Matrix& inputs) {
  InputMap map;
  for (Index k = 0; k < inputs.cols(); ++k) {
    const double period = system.coordinates[site.inputs[k]].period;
    const double mean = inputs.col(k).mean();
    const double deviation = std::sqrt((inputs.col(k).array() - mean).square().mean());
    map.inputs.push_back(period > 0 ? InputScale{0, period / (2 * std::numbers::pi), true}
                                    : InputScale{mean, deviation > 0 ? deviation : 1});
  }
  return map;
}

std::int64_t CountLongSteps(const Dataset& dataset, double max_time_step) {
  std::int64_t count = 0;
  for (Index index = 0; index < dataset.chunk_count(); ++index) {
    const std::shared_ptr<const Chunk> chunk = dataset.chunk(index);
    count += (chunk->steps.head(chunk->owned_row_count).array() > max_time_step).count();
  }
  return count;
}

Vector SumWeightedSquares(const Matrix& values, const Vector& weights) {
  return (values.array().square().colwise() * weights.array()).colwise().sum();
}

// Fits one unit, from scratch or incrementally.
class UnitFit {
 public:
  // `progress` receives the fraction of this unit that is done.
  UnitFit(const Dataset& dataset, std::size_t index, double max_time_step,
          const PaperOptions& options, Progress progress, Unit& unit, UnitState& state,
          DiagnosticFlags& flags)
      : system_(dataset.system()),
        index_(index),
        options_(options),
        progress_(std::move(progress)),
        unit_(unit),
        state_(state),
        flags_(flags),
        windows_(dataset, unit.sites, index, max_time_step,
                 static_cast<std::int64_t>(state.window_count)),
        sample_fraction_(windows_.GetMaxWindowCount() <= kMaxSamples
                             ? 1
                             : 0.8 * kMaxSamples / windows_.GetMaxWindowCount()) {}

  void FitFromScratch() {
    Samples samples = CollectSamples();
    if (samples.size() < kMinWindows) {
      throw InvalidArgument(
          "too few rows: the paper's method needs {} windows of four consecutive rows{}, and found "
          "{}; `method=auto` can use shorter tracks",
          kMinWindows, system_.structure.empty() ? "" : fmt::format(" for unit {}", index_),
          samples.size());
    }
    unit_.input_map = FitStandardization(system_, unit_.sites.front(), samples.features);
    state_.samples = ApplyInputMap(std::move(samples));
    state_.squared_residuals = Vector::Zero(state_.samples.targets.cols());
    const Matrix validation_targets = MakeValidationTargets();
    Solve(/*search=*/true, std::nullopt, 0.1, &validation_targets);
    if (sample_fraction_ == 1) {
      AccumulateResiduals(ComputeResiduals(state_.samples));
    } else {
      // That was a pilot fit on a subsample.
      const Samples reference = std::exchange(state_.samples, {});
      BinSamples(reference);
      Solve(/*search=*/true, state_.settings, 0.8);
    }
    state_.searched_window_count = state_.window_count;
  }

  // Returns false if the dataset has no window for this unit.
  bool FitIncrementally() {
    const Samples new_samples = ApplyInputMap(CollectSamples());
    if (new_samples.size() == 0) return false;
    Samples combined = StackSamples({state_.samples, new_samples});
    const bool is_unbinned =
        sample_fraction_ == 1 && static_cast<double>(combined.size()) <= kMaxSamples;
    const Vector new_squared_residuals =
        SumWeightedSquares(ComputeResiduals(new_samples).targets, new_samples.weights);
    const bool has_new_region =
        (new_squared_residuals.array() / static_cast<double>(new_samples.size()) >
         4 * state_.squared_residuals.array() / state_.window_count)
            .any() &&
        new_samples.size() >= kMaxSamples / 100;
    const bool search =
        has_new_region ||
        state_.window_count + static_cast<double>(new_samples.size()) / sample_fraction_ >=
            2 * state_.searched_window_count;
    if (search || is_unbinned) {
      // The pilot must be fitted to the new data, or its errors there would count as noise.
      combined.weights.tail(new_samples.size()) /= sample_fraction_;
      std::swap(state_.samples, combined);
      Solve(search, state_.settings, 0.1);
      if (!is_unbinned) std::swap(state_.samples, combined);
    }
    if (is_unbinned) {
      AccumulateResiduals(ComputeResiduals(new_samples));
    } else {
      BinSamples(combined);
      Solve(search && sample_fraction_ < 1, state_.settings, 0.8);
    }
    if (search) state_.searched_window_count = state_.window_count;
    return true;
  }

  // Sets the diffusion, and describes each output.
  std::vector<Equation> Finish(double median_time_step) {
    const Samples& samples = state_.samples;
    const Vector diffusion = (state_.squared_residuals / (2 * state_.window_count))
                                 .cwiseMax(std::numeric_limits<double>::min());
    unit_.log_diffusion = {{kConstant}, diffusion.array().log().transpose()};
    const Vector drift_squares =
        SumWeightedSquares(EvaluateDrift(samples), samples.weights) / samples.weights.sum();

    std::vector<Equation> equations;
    const Site& site = unit_.sites.front();
    for (Index k = 0; k < diffusion.size(); ++k) {
      Equation& equation = equations.emplace_back();
      equation.subject = GetOutputName(k);
      for (std::size_t j = 0; j < site.inputs.size(); ++j) {
        equation.inputs.push_back(unit_.sites.size() > 1
                                      ? fmt::format("u{}", j + 1)
                                      : system_.coordinates[site.inputs[j]].name);
      }
      equation.mean_diffusion = diffusion[k];
      equation.relative_error =
          drift_squares[k] > 0 ? std::sqrt(variances_[k] / drift_squares[k]) : 1;
      const double motion = drift_squares[k] * median_time_step;
      equation.explained_share = motion / (motion + 2 * diffusion[k]);
      const auto own = std::find(site.inputs.begin(), site.inputs.end(), site.outputs[k]);
      if (own != site.inputs.end() &&
          IsCoarselySampled(std::sqrt(drift_squares[k]) * median_time_step,
                            unit_.input_map.inputs[own - site.inputs.begin()].scale)) {
        flags_.coarse.insert(equation.subject);
      }
    }
    return equations;
  }

 private:
  void ReportProgress(std::string_view stage, double fraction) const {
    if (progress_) progress_(stage, fraction);
  }

  // The validation targets. Noise in a window's first row enters both its features and its slope,
  // and would favor spurious mean reversion, so noisy outputs are validated on the later
  // increments.
  Matrix MakeValidationTargets() {
    Matrix validation_targets = state_.samples.targets;
    const Matrix rates = CollectSamples(Targets::kRates).targets;
    for (Index k = 0; k < validation_targets.cols(); ++k) {
      if (!HasMeasurementNoise(rates.middleCols(3 * k, 3))) continue;
      validation_targets.col(k) = (rates.col(3 * k + 1) + rates.col(3 * k + 2)) / 2;
      flags_.noisy.insert(GetOutputName(k));
    }
    return validation_targets;
  }

  std::string GetOutputName(Index output) const {
    return system_.structure.empty() ? system_.coordinates[output].name
                                     : fmt::format("unit {}", index_);
  }

  Samples CollectSamples(Targets targets = Targets::kSlopes) const {
    std::vector<Samples> parts;
    ForEachInOrder(windows_.piece_count(), [&](Index piece) {
      ReportProgress("sampling the data", 0);
      return [&parts, part = windows_.Read(piece, sample_fraction_, targets)] {
        if (part.size() > 0) parts.push_back(part);
      };
    });
    return StackSamples(parts);
  }

  Samples ApplyInputMap(Samples samples) const {
    Matrix features(samples.size(), unit_.input_map.feature_count());
    if (samples.size() > 0) unit_.input_map.Apply(samples.features, features);
    samples.features = std::move(features);
    return samples;
  }

  Matrix EvaluateDrift(const Samples& samples) const {
    Matrix drift(samples.size(), unit_.drift.output_count());
    unit_.drift.Evaluate(samples.features, drift);
    return drift;
  }

  Samples ComputeResiduals(Samples samples) const {
    if (samples.size() > 0) samples.targets -= EvaluateDrift(samples);
    return samples;
  }

  void AccumulateResiduals(const Samples& residuals) {
    state_.squared_residuals += SumWeightedSquares(residuals.targets, residuals.weights);
    state_.window_count += static_cast<double>(residuals.size());
  }

  // Bins the state's samples and all the windows into cells, with the current drift as the pilot.
  void BinSamples(const Samples& reference) {
    Cells cells(reference);
    cells.Add(ComputeResiduals(state_.samples), cells.Locate(state_.samples));
    ForEachInOrder(windows_.piece_count(), [&](Index piece) {
      ReportProgress("averaging the data", 0.4 + 0.4 * static_cast<double>(piece) /
                                                     static_cast<double>(windows_.piece_count()));
      Samples residuals = ComputeResiduals(ApplyInputMap(windows_.Read(piece, 1)));
      std::vector<int> cell_indices = cells.Locate(residuals);
      return
          [this, &cells, residuals = std::move(residuals), cell_indices = std::move(cell_indices)] {
            cells.Add(residuals, cell_indices);
            AccumulateResiduals(residuals);
          };
    });
    state_.samples = cells.Finish(unit_.drift);
  }

  void Solve(bool search, const std::optional<Settings>& start, double progress_fraction,
             const Matrix* validation_targets = nullptr) {
    // Cells have no validation targets, so settings that were selected with them are kept.
    search = search && (validation_targets != nullptr || flags_.noisy.empty());
    const Problem problem(
        state_.samples,
        validation_targets != nullptr ? *validation_targets : state_.samples.targets,
        options_.smoothing_bandwidth,
        [&] { ReportProgress(search ? "choosing the settings" : "solving", progress_fraction); });
    Settings& settings = state_.settings;
    if (search) settings = SelectHyperparameters(problem, options_, start);
    const Regression regression(problem, settings);
    std::optional<KernelSum> sum = regression.Solve(settings.ridge);
    // A ridge that was just sufficient for other samples may be too small for these.
    while (!sum && !options_.ridge && settings.ridge < 1)
      sum = regression.Solve(settings.ridge *= 10);
    if (!sum) {
      throw FailedPrecondition(
          "the ridge {} is too small for the kernel bandwidth {}, whose equations are nearly "
          "singular; raise `ridge`, or leave it unset",
          settings.ridge, settings.kernel_bandwidth);
    }
    unit_.drift = {.coefficients = Matrix(0, sum->weights.cols()), .kernel_sums = {*sum}};
    variances_ = regression.ComputeVariances(settings.ridge);
  }

  const System& system_;
  std::size_t index_;
  const PaperOptions& options_;
  Progress progress_;
  Unit& unit_;
  UnitState& state_;
  DiagnosticFlags& flags_;
  Windows windows_;
  double sample_fraction_;  // The fraction of the windows in a sample of bounded size.
  Vector variances_;
};

PaperEstimate FitUnits(PaperEstimate result, const Dataset& dataset, const PaperOptions& options,
                       const Progress& progress) {
  Estimate& estimate = result.estimate;
  const double median_time_step = ComputeMedianTimeStep(dataset);
  const double max_time_step = kMaxRelativeTimeStep * median_time_step;
  const std::size_t units = estimate.units.size();
  estimate.equations.resize(dataset.system().structure.empty() ? dataset.system().dimension()
                                                               : units);
  DiagnosticFlags flags(estimate.verdicts);
  for (std::size_t u = 0; u < units; ++u) {
    const auto unit_progress = [&, u](std::string_view stage, double fraction) {
      if (progress)
        progress(stage, (static_cast<double>(u) + fraction) / static_cast<double>(units));
    };
    UnitFit fit(dataset, u, max_time_step, options, unit_progress, estimate.units[u],
                result.state[u], flags);
    if (result.state[u].window_count == 0) {
      fit.FitFromScratch();
    } else if (!fit.FitIncrementally()) {
      continue;
    }
    const std::vector<Equation> equations = fit.Finish(median_time_step);
    std::copy(equations.begin(), equations.end(), estimate.equations.begin() + u);
  }
  estimate.verdicts = flags.BuildVerdicts();
  estimate.long_step_count += CountLongSteps(dataset, max_time_step);
  const Settings& settings = result.state.front().settings;
  estimate.solver_summary = {TerminationReason::kDirectSolve, 0,
                             Discretization::kForwardDifference};
  estimate.paper_settings = {options.smoothing_bandwidth,
                             settings.kernel_bandwidth,
                             settings.markov_bandwidth,
                             options.eta,
                             settings.ridge,
                             settings.centres};
  return result;
}

}  // namespace
}  // namespace paper

PaperEstimate EstimatePaper(const Dataset& dataset, const PaperOptions& options,
                            const Progress& progress) {
  PaperEstimate empty{.estimate = {.units = BuildUnits(dataset.system())}};
  empty.state.resize(empty.estimate.units.size());
  return paper::FitUnits(std::move(empty), dataset, options, progress);
}

PaperEstimate ExtendPaper(PaperEstimate old, const Dataset& dataset, const PaperOptions& options,
                          const Progress& progress) {
  return paper::FitUnits(std::move(old), dataset, options, progress);
}

}  // namespace driftfield
