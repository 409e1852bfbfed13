// Conversions of the terms and formulas of equations, and of the caller's own form.
#pragma once

#include "proto/convert.h"

namespace driftfield::wire {

void FormulasToProto(const Equation& equation, v1::Equation* out);
void FormulasFromProto(const v1::Equation& in, Equation& equation);

void GivenFormToProto(const GivenForm& form, v1::GivenForm* out);
GivenForm GivenFormFromProto(const v1::GivenForm& in);

// The parameters, the log-likelihood and the test.
void FormResultsToProto(const Description& description, v1::Description* out);
void FormResultsFromProto(const v1::Description& in, Description& description);

}  // namespace driftfield::wire
