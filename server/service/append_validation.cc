#include "server/service/append_validation.h"

#include <algorithm>
#include <optional>
#include <string>

#include "core/data/covariates.h"
#include "core/errors.h"
#include "proto/convert.h"

namespace driftfield::server {
namespace {

std::string FormatNames(const std::vector<Coordinate>& coordinates) {
  constexpr std::size_t kMaxNames = 12;
  std::string names;
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    if (i == kMaxNames) return fmt::format("{}, ... ({} in all)", names, coordinates.size());
    names += (i > 0 ? ", " : "") + coordinates[i].name;
  }
  return names;
}

// Returns a description of the first difference.
std::optional<std::string> CompareSystems(const System& given, const System& model) {
  if (!given.coordinates.empty() && given.dimension() != model.dimension()) {
    return fmt::format("its coordinates are {}, but the new data have {}",
                       FormatNames(model.coordinates), FormatNames(given.coordinates));
  }
  for (Index i = 0; i < given.dimension(); ++i) {
    const Coordinate& stored = model.coordinates[i];
    const Coordinate& requested = given.coordinates[i];
    if (requested.name != stored.name) {
      return fmt::format("its coordinates are {}, but the new data have '{}' instead of '{}'",
                         FormatNames(model.coordinates), requested.name, stored.name);
    }
    if (requested.period != 0 && requested.period != stored.period) {
      return fmt::format(
          "its coordinate '{}' has {}, but the append gives the period {}", stored.name,
          stored.period > 0 ? fmt::format("the period {}", stored.period) : "no period",
          requested.period);
    }
    if (!requested.error_column.empty() && stored.error_column.empty()) {
      return fmt::format(
          "its coordinate '{}' has no error bars, but the append gives the column '{}'",
          stored.name, requested.error_column);
    }
  }
  if (!given.covariates.empty() && given.covariates != model.covariates) {
    return fmt::format("it was fitted with {}, but the append gives {}", DescribeCovariates(model),
                       DescribeCovariates(given));
  }
  if (!given.group.empty() && model.group.empty())
    return "it has no groups, but the append gives some";
  if (given.structure != Structure{} && given.structure != model.structure) {
    return model.structure.empty() ? "it has no declared structure, but the append gives one"
                                   : "its structure is not the one that the append gives";
  }
  if (!given.time_unit.empty() && !model.time_unit.empty() && given.time_unit != model.time_unit) {
    return fmt::format("its unit of time is '{}', but that of the new data is '{}'",
                       model.time_unit, given.time_unit);
  }
  return std::nullopt;
}

std::optional<std::string> CompareOptions(const v1::FitOptions& message, const FitOptions& model) {
  const FitOptions given = wire::FromProto(message);
  if (message.method() != v1::METHOD_UNSPECIFIED && given.method != model.method) {
    const auto name = [](Method method) { return method == Method::kAuto ? "auto" : "paper"; };
    return fmt::format("its method is {}, but the append asks for {}", name(model.method),
                       name(given.method));
  }
  std::optional<std::string> difference;
  const auto compare = [&](std::string_view name, auto parameter) {
    const auto &stored = model.paper.*parameter, &requested = given.paper.*parameter;
    if (difference || !requested || requested == stored) return;
    difference = fmt::format("its option {} is {}, but the append gives {}", name,
                             stored ? fmt::format("{}", *stored) : "unset", *requested);
  };
  compare("smoothing_bandwidth", &PaperOptions::smoothing_bandwidth);
  compare("kernel_bandwidth", &PaperOptions::kernel_bandwidth);
  compare("markov_bandwidth", &PaperOptions::markov_bandwidth);
  compare("eta", &PaperOptions::eta);
  compare("ridge", &PaperOptions::ridge);
  compare("centres", &PaperOptions::centres);
  return difference;
}

// What the append gives must be what the fit was given, or what it selected.
std::optional<std::string> CompareStateSpaceOptions(const FitOptions& given,
                                                    const Description& model) {
  if (given.order != 0 && given.order != model.order) {
    return fmt::format("its order is {}, but the append asks for {}; that needs a new fit",
                       model.order, given.order);
  }
  const bool is_colored = std::ranges::any_of(model.equations, [](const Equation& equation) {
    return equation.noise_correlation_time > 0;
  });
  if (given.noise_model != NoiseModel::kAuto && given.noise_model != model.options.noise_model &&
      given.noise_model != (is_colored ? NoiseModel::kColored : NoiseModel::kWhite)) {
    return fmt::format("its noise is {}, but the append asks for another noise model",
                       is_colored ? "colored" : "white");
  }
  if (given.exposure && given.exposure != model.options.exposure &&
      given.exposure != model.exposure) {
    return fmt::format("its exposure is {}, but the append gives {}", model.exposure,
                       *given.exposure);
  }
  if (!given.form.empty() && given.form != model.options.form)
    return "it was not fitted with the equations and initial values that the append gives";
  for (const MeasurementSd& sd : given.measurement_sds) {
    if (std::ranges::count(model.options.measurement_sds, sd) > 0) continue;
    return fmt::format("it was not fitted with the measurement sd {} for '{}'", sd.sd,
                       sd.coordinate);
  }
  return std::nullopt;
}

}  // namespace

void CheckAppend(const v1::FitHeader& header, const Description& model) {
  auto difference = CompareSystems(wire::FromProto(header.system()), model.GetObservedSystem());
  if (!difference) difference = CompareOptions(header.options(), model.options);
  if (!difference) difference = CompareStateSpaceOptions(wire::FromProto(header.options()), model);
  if (difference) {
    throw FailedPrecondition("cannot append to the model '{}': {}", header.model_id(), *difference);
  }
}

}  // namespace driftfield::server
