// The conditions under which stored input maps, fields and terms can be evaluated. Each function
// throws FieldError.
#pragma once

#include "core/basis/field.h"
#include "core/basis/input_map.h"
#include "core/basis/term.h"

namespace driftfield {

void ValidateInputMap(const InputMap& input_map);
void ValidateField(const Field& field, Index feature_count, Index output_count);
void ValidateTerm(const Term& term, Index feature_count);
void ValidateUncertainty(const Uncertainty& uncertainty, Index feature_count);

// ValidateTerm, and that the term has a form that CompileField supports.
void ValidateCompilableTerm(const Term& term, Index feature_count);

}  // namespace driftfield
