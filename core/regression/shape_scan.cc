#include "core/regression/shape_scan.h"

#include <algorithm>
#include <cmath>

#include "core/regression/knot_table.h"

namespace driftfield {
namespace {

// Every atom is interpolated linearly between equally spaced knots. The samples then enter only
// through sums at the knots, so the cost of an atom does not depend on their number.
constexpr Index kKnotCount = 64;

// Ridge functions of u = slope t + offset, for t from 0 to 1.
struct Dictionary {
  struct Atom {
    RidgeFunction ridge_function;
    double slope;
    double offset;
    double exponent;
  };

  Dictionary() {
    for (const double slope : {3.0, 6.0, 12.0, 24.0, 48.0}) {
      const int interval_count = std::min(32, static_cast<int>(slope) + 2);
      for (int i = 0; i <= interval_count; ++i) {
        const double offset = -slope * i / interval_count;
        atoms.push_back({RidgeFunction::kSigmoid, slope, offset, 0});
        atoms.push_back({RidgeFunction::kGaussian, slope, offset, 0});
        atoms.push_back({RidgeFunction::kLorentzian, slope, offset, 0});
        if (slope < 40) AddWithMirrorImage({RidgeFunction::kHill, slope, offset, 0.8});
        if (slope > 10) AddWithMirrorImage({RidgeFunction::kSoftplus, 2 * slope, 2 * offset, 0});
      }
    }
    for (double slope = 3; slope < 100; slope += slope < 12 ? 1.5 : 3) {
      for (int i = 0; i < 4; ++i)
        atoms.push_back({RidgeFunction::kSine, slope, i * M_PI / 4 - slope / 2, 0});
    }
    for (const double slope : {1.5, 3.0, 6.0, 12.0})
      AddWithMirrorImage({RidgeFunction::kExponential, slope, -slope, 0});
    for (const double gap : {0.003, 0.02, 0.1, 0.4}) {
      AddWithMirrorImage({RidgeFunction::kLogarithm, 1 / gap, 1, 0});
      AddWithMirrorImage({RidgeFunction::kPower, 1 / gap, 1, -1});
      AddWithMirrorImage({RidgeFunction::kPower, 1 / gap, 1, 0.5});
    }
    Matrix values(kKnotCount, static_cast<Index>(atoms.size()));
    const Eigen::ArrayXd t = Eigen::ArrayXd::LinSpaced(kKnotCount, 0, 1);
    for (Index i = 0; i < values.cols(); ++i) {
      const Atom& atom = atoms[i];
      values.col(i) =
          EvaluateRidgeFunction(atom.ridge_function, atom.slope * t + atom.offset, atom.exponent);
    }
    table = KnotTable(values);
  }

  void AddWithMirrorImage(const Atom& atom) {
    atoms.push_back(atom);
    atoms.push_back({atom.ridge_function, -atom.slope, atom.offset + atom.slope, atom.exponent});
  }

  std::vector<Atom> atoms;
  KnotTable table;
};

const Dictionary& GetDictionary() {
  static const Dictionary dictionary;
  return dictionary;
}

// Each sample's linear interpolation weights on the knots.
class KnotInterpolation {
 public:
  // `positions` are in [0, 1].
  explicit KnotInterpolation(const Eigen::ArrayXd& positions)
      : left_knots_((positions * (kKnotCount - 1)).cast<int>().min(kKnotCount - 2)),
        right_weights_(positions * (kKnotCount - 1) - left_knots_.cast<double>()) {}

  // One row for each atom times `factors`: its inner products with the projection's basis, and then
  // with the residual.
  Matrix ComputeInnerProducts(const ResidualProjection& projection, const Vector& factors) const {
    const Index basis = projection.basis.cols();
    Matrix sums = Matrix::Zero(basis + 1, kKnotCount);
    for (Index i = 0; i < factors.size(); ++i) {
      const double right = factors[i] * right_weights_[i];
      const double left = factors[i] - right;
      double* const sum = &sums(0, left_knots_[i]);
      for (Index j = 0; j <= basis; ++j) {
        const double value = j < basis ? projection.basis(i, j) : projection.residual[i];
        sum[j] += left * value;
        sum[basis + 1 + j] += right * value;
      }
    }
    return GetDictionary().table.Multiply(sums.transpose());
  }

  // Each atom's weighted sum of squares.
  Eigen::ArrayXd ComputeSumsOfSquares(const Vector& weights) const {
    Vector squares = Vector::Zero(kKnotCount);
    Vector products = Vector::Zero(kKnotCount);
    for (Index i = 0; i < weights.size(); ++i) {
      const double right = right_weights_[i];
      const double left = 1 - right;
      squares[left_knots_[i]] += weights[i] * left * left;
      squares[left_knots_[i] + 1] += weights[i] * right * right;
      products[left_knots_[i]] += 2 * weights[i] * left * right;
    }
    return GetDictionary().table.ComputeQuadraticForms(squares, products);
  }

 private:
  Eigen::ArrayXi left_knots_;  // For each sample.
  Eigen::ArrayXd right_weights_;
};

// The atoms' columns times `factors`, against a projection.
struct ScannedAtoms {
  Vector factors;
  Matrix inner_products;
};

// For each atom, the inner product of its columns in `a` and `b`, less the model's part.
Eigen::ArrayXd ComputeProjectedProducts(const KnotInterpolation& knots, const ScannedAtoms& a,
                                        const ScannedAtoms& b) {
  // Linear interpolation itself leaves about 1e-5 of an atom's sum of squares unexplained.
  Eigen::ArrayXd products =
      (1 + 1e-5) * knots.ComputeSumsOfSquares(a.factors.cwiseProduct(b.factors));
  for (Index j = 0; j + 1 < a.inner_products.cols(); ++j)
    products -= a.inner_products.col(j).array() * b.inner_products.col(j).array();
  return products;
}

// The index of the atom with the largest gain, for each RidgeFunction.
std::vector<Index> FindBestAtomPerShape(const Eigen::ArrayXd& gains) {
  std::vector<Index> best_atoms(static_cast<std::size_t>(RidgeFunction::kHill) + 1, -1);
  const std::vector<Dictionary::Atom>& atoms = GetDictionary().atoms;
  for (Index i = 0; i < gains.size(); ++i) {
    Index& best = best_atoms[static_cast<std::size_t>(atoms[i].ridge_function)];
    if (best < 0 || gains[i] > gains[best]) best = i;
  }
  return best_atoms;
}

}  // namespace

std::vector<ShapeCandidate> ScanShapes(const DesignMatrix& design,
                                       const ResidualProjection& projection,
                                       const ScanDirection& direction) {
  const Matrix& features = design.samples().features;
  Vector position = Vector::Zero(features.rows());
  for (Index j = 0; j < direction.weights.size(); ++j) {
    position += direction.weights[j] * features.col(direction.subset[j]);
  }
  const double min_position = position.minCoeff();
  const double range = position.maxCoeff() - min_position;
  if (!(range > 1e-6)) return {};
  const KnotInterpolation knots((position.array() - min_position) / range);

  std::vector<ShapeCandidate> candidates;
  const auto add_best_atoms = [&](const Eigen::ArrayXd& quality, const Eigen::ArrayXd& sparsity,
                                  int multiplier, const Eigen::ArrayXd& shifts) {
    const Eigen::ArrayXd gains = quality.square() / (2 * sparsity.max(1e-16));
    for (const Index i : FindBestAtomPerShape(gains)) {
      const Dictionary::Atom& atom = GetDictionary().atoms[i];
      if (HasDomainBoundary(atom.ridge_function) && direction.subset.size() > 1) continue;
      Term term = MakeMonomialTerm(MultiplyMonomial(kConstant, multiplier));
      term.kind = Term::Kind::kRidge;
      term.ridge_function = atom.ridge_function;
      term.subset = direction.subset;
      const Index input_count = direction.weights.size();
      term.parameters.setConstant(
          input_count + 1 + HasExponent(atom.ridge_function) + term.IsProduct(), atom.exponent);
      term.parameters.head(input_count) = direction.weights * (atom.slope / range);
      term.parameters[input_count] = atom.offset - atom.slope * min_position / range;
      if (term.IsProduct()) term.parameters.tail(1).setConstant(shifts[i]);
      candidates.push_back(
          {term, gains[i] - design.prior().ComputeNegativeLogPrior(term) - term.IsProduct()});
    }
  };

  const auto scan = [&](const Vector& factors) {
    return ScannedAtoms{factors, knots.ComputeInnerProducts(projection, factors)};
  };
  // The gains do not depend on the factors' scale, which the user's units could put beyond the
  // range of a float.
  const ScannedAtoms plain = scan(design.root_weights().normalized());
  const Eigen::ArrayXd plain_quality = plain.inner_products.rightCols(1);
  const Eigen::ArrayXd plain_sparsity = ComputeProjectedProducts(knots, plain, plain);
  add_best_atoms(plain_quality, plain_sparsity, kNoFeature, {});

  for (const int multiplier : direction.multipliers) {
    const ScannedAtoms product = scan(plain.factors.cwiseProduct(features.col(multiplier)));
    const Eigen::ArrayXd quality = product.inner_products.rightCols(1);
    const Eigen::ArrayXd sparsity = ComputeProjectedProducts(knots, product, product);
    const Eigen::ArrayXd cross = ComputeProjectedProducts(knots, product, plain);
    // The ratio of the two columns' least-squares coefficients.
    Eigen::ArrayXd shifts = (sparsity * plain_quality - cross * quality) /
                            (plain_sparsity * quality - cross * plain_quality);
    shifts = shifts.isNaN().select(0, shifts).max(-kMaxShift).min(kMaxShift);
    add_best_atoms(quality + shifts * plain_quality,
                   sparsity + shifts * (2 * cross + shifts * plain_sparsity), multiplier, shifts);
  }
  return candidates;
}

}  // namespace driftfield
