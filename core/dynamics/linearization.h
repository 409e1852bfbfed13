// Classifies a fixed point from the drift's Jacobian and standard errors.
#pragma once

#include "core/model/field_evaluator.h"
#include "driftfield/dynamics.h"

namespace driftfield {

using Eigenvalues = std::vector<std::complex<double>>;

// The Jacobian at `state`, in coordinates that are divided by `scales`.
Matrix ComputeScaledJacobian(FieldEvaluator& field, const Vector& scales, const Vector& state);

// Largest real part first.
Eigenvalues ComputeSortedEigenvalues(const Matrix& jacobian);

Stability ClassifyStability(const Eigenvalues& sorted);

// `position` is a zero of the drift, with a regular Jacobian.
FixedPoint DescribeFixedPoint(const Model& model, const Vector& position);

}  // namespace driftfield
