#include "core/estimation/state_space_checks.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/second_order_system.h"
#include "core/data/system.h"
#include "core/errors.h"
#include "core/estimation/parametric/parametric_form.h"

namespace driftfield {
namespace {

constexpr std::size_t kMaxRoleNameBytes = 4096;
constexpr std::size_t kMaxMissingValueCount = 1000;

void CheckNonNegativeOption(std::string_view name, double value) {
  if (value == 0 || IsInPositiveRange(value)) return;
  throw InvalidArgument("{} is {}, but must be 0, or from {} to {}", name, value, 1 / kMaxMagnitude,
                        kMaxMagnitude);
}

void CheckColumnRoles(const ColumnRoles& roles) {
  if (roles.missing_values.size() > kMaxMissingValueCount) {
    throw LimitExceeded("column_roles: there are {} missing values, and the limit is {}",
                        roles.missing_values.size(), kMaxMissingValueCount);
  }
  std::vector<std::string> texts = roles.missing_values;
  texts.insert(texts.end(), {roles.time_column, roles.track_column, roles.time_unit});
  for (const std::string& text : texts) {
    if (IsUtf8(text) && text.size() <= kMaxRoleNameBytes) continue;
    throw InvalidArgument("column_roles: each text must be UTF-8, of at most {} bytes",
                          kMaxRoleNameBytes);
  }
  CheckNonNegativeOption("the time step", roles.time_step);
  if (!IsInPositiveRange(roles.time_scale)) {
    throw InvalidArgument("the time scale is {}, but must be from {} to {}", roles.time_scale,
                          1 / kMaxMagnitude, kMaxMagnitude);
  }
}

void CheckMeasurementSds(const System& system, const std::vector<MeasurementSd>& sds) {
  for (const auto& [name, sd] : sds) {
    const auto coordinate = std::ranges::find(system.coordinates, name, &Coordinate::name);
    if (coordinate == system.coordinates.end()) {
      throw InvalidArgument("a measurement sd is given for '{}', but there is no such coordinate",
                            name);
    }
    CheckNonNegativeOption(fmt::format("the measurement sd of '{}'", name), sd);
    if (std::ranges::count(sds, name, &MeasurementSd::coordinate) > 1) {
      throw InvalidArgument("the measurement sd of '{}' is given twice", name);
    }
    if (!coordinate->error_column.empty()) {
      throw InvalidArgument(
          "coordinate '{}' has both a measurement sd and the error column '{}'; give only one",
          name, coordinate->error_column);
    }
  }
}

// Refuses a requested feature that the method, the structure or the dimension does not support.
void CheckFeatureIsSupported(std::string_view feature, Index max_dimension, const System& system,
                             const FitOptions& options) {
  if (options.method == Method::kPaper) {
    throw InvalidArgument("{} cannot be combined with the paper's method; use the default method",
                          feature);
  }
  if (!system.structure.empty()) {
    throw InvalidArgument("{} cannot be combined with a declared structure or a ring", feature);
  }
  if (system.dimension() > max_dimension) {
    throw LimitExceeded("there are {} coordinates, and the limit with {} is {}", system.dimension(),
                        feature, max_dimension);
  }
}

}  // namespace

void CheckStateSpaceOptions(const System& system, const FitOptions& options) {
  if (options.order < 0 || options.order > 2) {
    throw InvalidArgument("order is {}, but must be 1 or 2, or 0 to select it", options.order);
  }
  if (options.noise_model < NoiseModel::kAuto || options.noise_model > NoiseModel::kColored) {
    throw InvalidArgument("noise_model: {} is none of the noise models",
                          static_cast<int>(options.noise_model));
  }
  if (options.exposure) CheckNonNegativeOption("exposure", *options.exposure);
  if (options.column_roles) CheckColumnRoles(*options.column_roles);

  const auto check_feature = [&](bool is_requested, std::string_view feature, Index limit) {
    if (is_requested) CheckFeatureIsSupported(feature, limit, system, options);
  };
  const bool is_colored = options.noise_model == NoiseModel::kColored;
  check_feature(options.order == 2, "order 2", kMaxSecondOrderCoordinates);
  check_feature(is_colored, "colored noise", kMaxSecondOrderCoordinates);
  check_feature(options.exposure > 0, "an exposure", kMaxStateSpaceCoordinates);
  check_feature(!options.measurement_sds.empty(), "a measurement sd", kMaxStateSpaceCoordinates);
  check_feature(system.error_column_count() > 0, "a measurement error column",
                kMaxStateSpaceCoordinates);
  CheckMeasurementSds(system, options.measurement_sds);
  if (!options.form.empty()) {
    check_feature(true, "a given equation", kMaxStateSpaceCoordinates);
    return CheckStateSpaceOptions(system,
                                  MakeFreeFitOptions(options, ParseGivenForm(system, options)));
  }

  if (options.order != 2) return;
  if (is_colored) throw InvalidArgument("order 2 cannot be combined with colored noise");
  if (const auto index = FindVelocityNameCollision(system)) {
    const std::string& name = system.coordinates[*index].name;
    throw InvalidArgument(
        "order 2 names the velocity of '{}' '{}', but a coordinate has that name; rename it, or "
        "fit order 1 if it is that velocity",
        name, GetVelocityName(name));
  }
}

}  // namespace driftfield
