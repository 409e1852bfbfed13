// A model's residual, against which terms outside the design matrix are scored.
#pragma once

#include "core/numerics/products.h"
#include "core/regression/design_matrix.h"

namespace driftfield {

struct ResidualProjection {
  struct Projection {
    Matrix sparsity;  // As in GroupEvidence.
    Vector quality;
  };

  ResidualProjection(const DesignMatrix& design, const Posterior& model)
      : active_set(model.active_set),
        score(model.score),
        basis(Multiply(design.columns()(Eigen::all, model.columns),
                       model.covariance_root.transpose())),
        residual(design.ComputeResidual(model)) {}

  // `columns` are from DesignMatrix::ComputeWeightedColumns, and `gram` is their Gram matrix.
  Projection Project(MatrixView columns, const Matrix& gram) const {
    return {gram - ComputeGram(MultiplyTransposed(basis, columns)),
            MultiplyTransposed(columns, residual)};
  }
  Projection Project(MatrixView columns) const { return Project(columns, ComputeGram(columns)); }

  ActiveSet active_set;
  double score;
  Matrix basis;  // The model's hat matrix is basis basis'.
  Vector residual;
};

// A term, its best prior variance, and the score of the projection's model with it.
struct Candidate {
  Term term;
  double variance = 0;
  double score = -HUGE_VAL;
};

// What the score of a term needs besides a projection.
struct EvaluatedTerm {
  EvaluatedTerm(const DesignMatrix& design, const Term& term)
      : term(term), columns(design.ComputeWeightedColumns({term})), gram(ComputeGram(columns)) {}

  Term term;
  Matrix columns;
  Matrix gram;
};

inline Candidate ScoreCandidate(const DesignMatrix& design, const ResidualProjection& projection,
                                const EvaluatedTerm& evaluated) {
  const auto& [term, columns, gram] = evaluated;
  const auto [sparsity, quality] = projection.Project(columns, gram);
  const PriorVarianceOptimum optimum =
      OptimizePriorVariance({sparsity, quality}, design.ComputeVarianceScale(term, columns));
  return {term, optimum.variance,
          projection.score + optimum.gain - design.prior().ComputeNegativeLogPrior(term) -
              (projection.active_set.size() == 1 ? design.prior().GetFirstTermCost() : 0)};
}

}  // namespace driftfield
