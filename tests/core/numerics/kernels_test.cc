#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "core/numerics/gaussian.h"
#include "core/numerics/products.h"
#include "core/numerics/trigonometry.h"
#include "tests/core/simd_target_test.h"
#include "tests/core/simulate.h"

namespace driftfield {
namespace {

class KernelTest : public SimdTargetTest {
 protected:
  Matrix DrawNormalMatrix(Index rows, Index columns) {
    return SampleNormalMatrix(rows, columns, random_);
  }

  std::mt19937_64 random_{7};
};
DRIFTFIELD_INSTANTIATE_FOR_SIMD_TARGETS(KernelTest);

TEST_P(KernelTest, ProductsMatchReference) {
  for (const Index n : {0, 1, 7, 33, 530}) {
    for (const Index p : {0, 1, 6, 101}) {
      for (const Index q : {1, 4, 11}) {
        SCOPED_TRACE(testing::Message() << n << " x " << p << " x " << q);
        const Matrix padded = DrawNormalMatrix(n + 3, p);
        const MatrixView a = padded.middleRows(1, n);
        const Matrix b = DrawNormalMatrix(n, q);
        const Matrix c = DrawNormalMatrix(p, q);
        EXPECT_LT((MultiplyTransposed(a, b) - a.transpose().lazyProduct(b)).norm(), 1e-10);
        EXPECT_LT((ComputeGram(a) - a.transpose().lazyProduct(a)).norm(), 1e-10);
        EXPECT_LT((Multiply(a, c) - a.lazyProduct(c)).norm(), 1e-10);
      }
    }
  }
}

TEST_P(KernelTest, GaussianBlockMatchesStdExpAndWritesNothingElse) {
  for (const Index n : {1, 5, 32, 77}) {
    const Matrix points = DrawNormalMatrix(n, 3);
    const Matrix centres = DrawNormalMatrix(9, 3);
    Matrix out = Matrix::Constant(n + 8, 9, -1);
    ComputeGaussianKernels(points, centres, 0.7, out.topRows(n));
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < 9; ++j) {
        const double exact = std::exp(-(points.row(i) - centres.row(j)).squaredNorm() / 0.7);
        EXPECT_NEAR(out(i, j), exact, 1e-12 * exact);
      }
    }
    EXPECT_TRUE((out.bottomRows(8).array() == -1).all());
  }
}

TEST_P(KernelTest, ExpIsAccurateOverItsWholeRange) {
  const Vector x = Vector::LinSpaced(10'001, -700, 700);
  Matrix y = x;
  ExpInPlace(y);
  for (Index i = 0; i < x.size(); ++i) EXPECT_NEAR(y(i) / std::exp(x[i]), 1, 1e-12);

  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Matrix edges = Vector{{0, -1e9, 1e9, -kInfinity, kInfinity, std::nan("")}};
  ExpInPlace(edges);
  EXPECT_EQ(Vector(edges.topRows(5)), (Vector{{1, 0, kInfinity, 0, kInfinity}}));
  EXPECT_TRUE(std::isnan(edges(5)));
}

TEST_P(KernelTest, CosinesAndSinesAreAccurateForLargeAngles) {
  for (const double size : {1.0, 1e6}) {
    const Vector angles = size * DrawNormalMatrix(101, 1);
    Vector cosines = angles;
    Vector sines(101);
    CosSinInPlace(cosines.data(), sines.data(), 101);
    for (Index i = 0; i < 101; ++i) {
      EXPECT_NEAR(cosines[i], std::cos(angles[i]), 4e-15 * size);
      EXPECT_NEAR(sines[i], std::sin(angles[i]), 4e-15 * size);
    }
  }
}

}  // namespace
}  // namespace driftfield
