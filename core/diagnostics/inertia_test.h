// Tests whether a step continues the coordinate's recent motion, in a record too short for the
// tests of autocorrelation.
#pragma once

#include <vector>

#include "core/numerics/significance.h"
#include "core/residuals/accumulator.h"

namespace driftfield {

// One chi-square for each coordinate. None is significant in a long record, under a declared
// structure or under measurement noise, where the test does not apply.
std::vector<TestResult> TestInertia(const SdeIterate& iterate, const PassPlan& plan);

}  // namespace driftfield
