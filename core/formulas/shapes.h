// The functions beyond polynomials that a formula may hold, in the user's units.
#pragma once

#include <string>
#include <vector>

#include "core/formulas/function_data.h"

namespace driftfield {

struct FormulaShape {
  Expression function;  // Of the inputs and the parameters.
  std::vector<std::string> names;
  Vector values;
  Vector scales;
  // The other parameters keep a plain value, such as a phase of 0 or a Hill exponent of 2.
  std::vector<Index> free_indices;
  bool has_redundant_abs = false;

  // With the numbers in it.
  Expression Bind() const;

  // The function, and its derivatives by the free parameters. Whitened.
  Matrix ComputeColumns(const FunctionData& data) const;
  // The derivative by one parameter. Whitened.
  Vector ComputeDerivative(const FunctionData& data, Index parameter) const;
};

// The few shapes that best replace `term`, a ridge function or a kernel term on one feature, beside
// the whitened `basis` (see SubsetFit). Each free parameter costs that much chi-square.
std::vector<FormulaShape> ProposeShapes(const FunctionData& data, const Term& term,
                                        const Matrix& basis, double parameter_cost);

// Optimizes the free parameters of all shapes together. False if one is undefined on the data.
bool RefineShapes(const FunctionData& data, const Matrix& basis, std::vector<FormulaShape>& shapes);

}  // namespace driftfield
