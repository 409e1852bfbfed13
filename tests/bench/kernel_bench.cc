// The Gaussian kernel block against a loop over std::exp, on one and two threads, and the speed of
// the products and of a field.
#include <benchmark/benchmark.h>

#include <cmath>

#include "core/basis/field.h"
#include "core/numerics/gaussian.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

constexpr Index kPoints = 256;
constexpr Index kCentres = 256;

void ComputeScalarBlock(MatrixView points, MatrixView centres, double eps, MatrixSpan out) {
  const double rate = -1 / eps;
  for (Index j = 0; j < centres.rows(); ++j) {
    for (Index i = 0; i < points.rows(); ++i) {
      double squared_distance = 0;
      for (Index k = 0; k < points.cols(); ++k) {
        const double difference = points(i, k) - centres(j, k);
        squared_distance += difference * difference;
      }
      out(i, j) = std::exp(rate * squared_distance);
    }
  }
}

// An item is one kernel value in three dimensions.
void KernelBlock(benchmark::State& state, decltype(ComputeGaussianKernels) block) {
  const Matrix points = Matrix::Random(kPoints, 3);
  const Matrix centres = Matrix::Random(kCentres, 3);
  Matrix out(kPoints, kCentres);
  for (auto _ : state) {
    block(points, centres, 1, out);
    benchmark::DoNotOptimize(out.data());
  }
  state.SetItemsProcessed(state.iterations() * out.size());
}
BENCHMARK_CAPTURE(KernelBlock, scalar, ComputeScalarBlock)->UseRealTime();
BENCHMARK_CAPTURE(KernelBlock, vector, ComputeGaussianKernels)
    ->UseRealTime()
    ->Threads(1)
    ->Threads(2);

// An item is one floating-point operation.
void MatrixProduct(benchmark::State& state, decltype(Multiply) product) {
  const Matrix a = Matrix::Random(500, 500);
  for (auto _ : state) benchmark::DoNotOptimize(product(a, a));
  state.SetItemsProcessed(state.iterations() * 2 * a.size() * a.rows());
}
BENCHMARK_CAPTURE(MatrixProduct, plain, Multiply);
BENCHMARK_CAPTURE(MatrixProduct, cross, MultiplyTransposed);

Field MakeSparsePolynomial() {
  constexpr int kNo = kNoFeature;
  return {{{0, kNo, kNo, kNo, kNo},
           {1, kNo, kNo, kNo, kNo},
           {2, kNo, kNo, kNo, kNo},
           {0, 2, kNo, kNo, kNo},
           {0, 1, kNo, kNo, kNo}},
          Matrix{{-10, 28, 0}, {10, -1, 0}, {0, 0, -8.0 / 3}, {0, -1, 0}, {0, 0, 1}}};
}

Field MakeSplineField() {
  Field field{.coefficients = Matrix(0, 3)};
  for (int k = 0; k < 3; ++k) {
    field.splines.push_back({Vector::Unit(3, k), kNoFeature, k, -1, 0.01, Vector::Random(203)});
  }
  return field;
}

Field MakeNormalizedKernelField() {
  return {.coefficients = Matrix(0, 3),
          .kernel_sums = {
              {{0, 1, 2}, Matrix::Random(512, 3), 1, Matrix::Random(512, 3), Vector::Ones(512)}}};
}

// An item is one point.
void FieldValues(benchmark::State& state, const Field& field) {
  const Matrix features = Matrix::Random(state.range(0), 3);
  Matrix out(features.rows(), 3);
  for (auto _ : state) {
    field.Evaluate(features, out);
    benchmark::DoNotOptimize(out.data());
  }
  state.SetItemsProcessed(state.iterations() * features.rows());
}
BENCHMARK_CAPTURE(FieldValues, polynomial, MakeSparsePolynomial())->Arg(1)->Arg(kPoints);
BENCHMARK_CAPTURE(FieldValues, splines, MakeSplineField())->Arg(1)->Arg(kPoints);
BENCHMARK_CAPTURE(FieldValues, kernels, MakeNormalizedKernelField())->Arg(1)->Arg(kPoints);

}  // namespace
}  // namespace driftfield
