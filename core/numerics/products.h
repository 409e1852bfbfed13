// Matrix products on the widest vector instructions that the processor has. One thread each.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// a' b, for `a` n x p and `b` n x q.
Matrix MultiplyTransposed(MatrixView a, MatrixView b);

// a' a.
Matrix ComputeGram(MatrixView a);

// a b.
Matrix Multiply(MatrixView a, MatrixView b);

}  // namespace driftfield
