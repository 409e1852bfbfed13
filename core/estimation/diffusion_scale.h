// Multiplies a fitted D by a constant, in every part of an estimate that holds it.
#pragma once

#include "core/estimation/estimate.h"

namespace driftfield {

// The jumps keep their sizes.
void ScaleDiffusion(double factor, Index output, Unit& unit);
void ScaleDiffusion(double factor, Equation& equation);

// `factors` is empty, or has one for each output of each unit.
void ScaleDiffusions(const Vector& factors, std::vector<Unit>& units);

}  // namespace driftfield
