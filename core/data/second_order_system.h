// The coordinates of a second-order model: the observed positions, and then their velocities.
#pragma once

#include <optional>
#include <string>

#include "driftfield/description.h"
#include "driftfield/options.h"

namespace driftfield {

// "x_dot" for "x".
std::string GetVelocityName(const std::string& position_name);

// The index of a coordinate whose velocity would take another coordinate's name, if there is one.
std::optional<Index> FindVelocityNameCollision(const System& observed);

// The inverse of Description::GetObservedSystem for order 2.
System MakeSecondOrderSystem(const System& observed);

// What to add to the message that refuses states of `column_count` columns. Empty unless these are
// the positions of a second-order model.
std::string ExplainMissingVelocities(const Description& description, Index column_count);

}  // namespace driftfield
