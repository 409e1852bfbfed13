#include "core/model/state_space_validation.h"

#include <fmt/core.h>

#include "core/data/second_order_system.h"
#include "core/data/system.h"
#include "core/errors.h"
#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

void ValidateSecondOrderModel(const ModelData& model, const System& observed) {
  const System& system = model.description.system;
  if (system != MakeSecondOrderSystem(observed) || !system.structure.empty()) {
    throw FieldError("description.system", fmt::format("{} coordinates", system.dimension()),
                     "positions and then their velocities, without a structure, for order 2");
  }
  CheckSystem(system);
  CheckSize("description.system.coordinates", system.dimension(), 2,
            2 * kMaxSecondOrderCoordinates);
  CheckSize("description.equations", std::ssize(model.description.equations), system.dimension());
  CheckSize("units", std::ssize(model.units), 1);
  CheckSize("units[0].sites", std::ssize(model.units[0].sites), 1);
}

void ValidateMeasurementModel(const MeasurementModel& measurement, Index dimension) {
  const Index size = measurement.variance.size() == 0 ? 0 : dimension;
  CheckVector("variance", measurement.variance, size, kNonNegative);
  CheckVector("relative_variance", measurement.relative_variance, size, kNonNegative);
  CheckVector("error_scale", measurement.error_scale, size, kNonNegative);
  CheckValue("exposure", measurement.exposure, kNonNegative);
}

void ValidateColoredNoise(const ColoredNoise& noise, Index dimension) {
  const Index size = noise.variance.size() == 0 ? 0 : dimension;
  CheckVector("variance", noise.variance, size, kNonNegative);
  CheckVector("correlation_time", noise.correlation_time, size, kNonNegative);
  CheckElements("correlation_time", noise.correlation_time, [&](double time, Index i) {
    if (noise.variance[i] > 0) CheckValue("", time, {1 / kMaxMagnitude, kMaxMagnitude});
  });
}

}  // namespace

void ValidateStateSpaceParts(const ModelData& model) {
  const Description& description = model.description;
  CheckValue("description.order", description.order, MakeIntegerRange(1, 2));
  CheckValue("description.exposure", description.exposure, kNonNegative);
  CheckValue("description.partial_rows", static_cast<double>(description.partial_rows), kCount);
  if (!IsUtf8(description.selection)) throw FieldError("description.selection", "bytes", "UTF-8");

  const System observed = description.GetObservedSystem();
  if (description.order == 2) ValidateSecondOrderModel(model, observed);
  const Index dimension = observed.structure.empty() ? observed.dimension() : 0;
  CheckMember("measurement", [&] { ValidateMeasurementModel(model.measurement, dimension); });
  CheckMember("colored_noise", [&] {
    ValidateColoredNoise(model.colored_noise, description.order == 1 ? dimension : 0);
  });
}

}  // namespace driftfield
