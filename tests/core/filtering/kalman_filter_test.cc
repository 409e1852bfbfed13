// The filter and the smoother on linear systems, against conditioning in the joint Gaussian.
#include <gtest/gtest.h>

#include <Eigen/Cholesky>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <random>

#include "core/filtering/track_filter.h"

namespace driftfield {
namespace {

constexpr double kDiffusion = 0.3;
constexpr double kNoiseVariance = 0.04;
constexpr Index kRowCount = 30;

// Each coordinate follows the same law, independently of the others.
class LinearEvaluator final : public SdeEvaluator {
 public:
  explicit LinearEvaluator(Vector slopes) : slopes_(std::move(slopes)) {}
  void EvaluateDrift(MatrixView inputs, MatrixSpan out) override {
    for (Index j = 0; j < out.cols(); ++j)
      out.col(j) = Matrix(inputs(Eigen::all, Eigen::seqN(j, slopes_.size(), out.cols()))) * slopes_;
  }
  void EvaluateDiffusion(MatrixView, MatrixSpan out) override { out.setConstant(kDiffusion); }
  bool HasConstantDiffusion() const override { return true; }

 private:
  Vector slopes_;
};

// A model in its stationary state, and the covariance of its noise-free values at a lag.
struct LinearCase {
  const char* name;
  StateSpaceModel model;
  std::function<double(double)> covariance;
};

StateSpaceModel MakeLinearModel(const Vector& slopes, const Vector& variances,
                                double exposure = 0) {
  const Index r = slopes.size();
  return {.order = static_cast<int>(r),
          .make_evaluator = [slopes] { return std::make_unique<LinearEvaluator>(slopes); },
          .diffusion_factors = Vector::Ones(1),
          .noise_correlation = Matrix::Ones(1, 1),
          .measurement = {Vector::Constant(1, kNoiseVariance), Vector::Zero(1), Vector::Zero(1),
                          exposure},
          .prior_mean = Vector::Zero(r),
          .prior_sd = variances.cwiseSqrt(),
          .min_inputs = Vector::Constant(r, -DBL_MAX),
          .max_inputs = Vector::Constant(r, DBL_MAX)};
}

std::vector<LinearCase> ListLinearCases() {
  constexpr double kExposure = 0.2;
  const Vector slope = -Vector::Ones(1);
  const Vector variance = Vector::Constant(1, kDiffusion);
  // x'' = -2 x - 3 x' has the rates 1 and 2.
  return {
      {"first order", MakeLinearModel(slope, variance),
       [](double lag) { return kDiffusion * std::exp(-lag); }},
      {"exposure", MakeLinearModel(slope, variance, kExposure),
       [](double lag) {
         const double factor = 2 * kDiffusion / (kExposure * kExposure);
         return factor * (lag == 0 ? kExposure - 1 + std::exp(-kExposure)
                                   : (std::cosh(kExposure) - 1) * std::exp(-lag));
       }},
      {"second order", MakeLinearModel(Vector{{-2, -3}}, Vector{{kDiffusion / 6, kDiffusion / 3}}),
       [](double lag) { return kDiffusion / 6 * (2 * std::exp(-lag) - std::exp(-2 * lag)); }}};
}

// Uneven steps, with two rows missing.
struct LinearData {
  explicit LinearData(const LinearCase& linear)
      : block{Matrix(kRowCount, 1), {}, Vector::Zero(kRowCount)} {
    std::mt19937_64 random(1);
    Vector times = Vector::Zero(kRowCount);
    for (Index i = 1; i < kRowCount; ++i)
      times[i] =
          times[i - 1] + (block.steps[i] = std::uniform_real_distribution(0.25, 1.5)(random));
    covariance = Matrix::NullaryExpr(kRowCount, kRowCount, [&](Index i, Index j) {
      return linear.covariance(std::abs(times[i] - times[j]));
    });
    std::normal_distribution<double> normal;
    block.values = Matrix(AddNoise(covariance).llt().matrixL()) *
                   Vector(Vector::NullaryExpr(kRowCount, [&] { return normal(random); }));
    block.values(7, 0) = block.values(8, 0) = NAN;
  }

  static Matrix AddNoise(const Matrix& matrix) {
    return matrix + kNoiseVariance * Matrix::Identity(matrix.rows(), matrix.cols());
  }

  // The mean and the variance of row `row` without its noise, given the values before row `end`.
  std::pair<double, double> Condition(Index row, Index end) const {
    std::vector<Index> given;
    for (Index i = 0; i < end; ++i) {
      if (!std::isnan(block.values(i, 0))) given.push_back(i);
    }
    const Vector cross = covariance(given, row);
    const Vector weights = AddNoise(covariance(given, given)).llt().solve(cross);
    return {weights.dot(block.values(given, 0)), covariance(row, row) - weights.dot(cross)};
  }

  RowBlock block;
  Matrix covariance;
};

// The expansions are accurate to about 1e-3 of a variance.
constexpr double kTolerance = 3e-3;

TEST(KalmanFilterTest, PredictsAsGaussianConditioningAtEachLead) {
  for (const LinearCase& linear : ListLinearCases()) {
    const LinearData data(linear);
    for (const Index lead : {1, 3}) {
      const Prediction prediction =
          PredictRows(linear.model, Matrix::Zero(1, linear.model.order), data.block, lead, {});
      for (Index row = 0; row < kRowCount; ++row) {
        SCOPED_TRACE(testing::Message() << linear.name << ", lead " << lead << ", row " << row);
        const auto [mean, state_variance] = data.Condition(row, row + 1 - lead);
        const double variance = state_variance + kNoiseVariance;
        EXPECT_NEAR(prediction.mean(row, 0), mean, kTolerance);
        EXPECT_NEAR(prediction.sd(row, 0) / std::sqrt(variance), 1, kTolerance);
        const double expected = -(std::pow(data.block.values(row, 0) - mean, 2) / variance +
                                  std::log(2 * std::numbers::pi * variance)) /
                                2;
        EXPECT_EQ(std::isnan(prediction.log_likelihood[row]), std::isnan(expected));
        if (std::isnan(expected)) continue;
        EXPECT_NEAR(prediction.log_likelihood[row], expected, 10 * kTolerance);
      }
    }
  }
}

TEST(KalmanFilterTest, SmoothsAsGaussianConditioning) {
  for (const LinearCase& linear : ListLinearCases()) {
    const LinearData data(linear);
    const Smoothing smoothing =
        SmoothRows(linear.model, Matrix::Zero(1, linear.model.order), data.block, {});
    for (Index row = 0; row < kRowCount; ++row) {
      SCOPED_TRACE(testing::Message() << linear.name << ", row " << row);
      const auto [mean, variance] = data.Condition(row, kRowCount);
      EXPECT_NEAR(smoothing.states(row, 0), mean, kTolerance);
      EXPECT_NEAR(smoothing.standard_errors(row, 0) / std::sqrt(variance), 1, kTolerance);
    }
  }
}

StateSpaceModel ReplicateCoordinates(StateSpaceModel model, Index count) {
  for (Vector* values : {&model.diffusion_factors, &model.measurement.variance,
                         &model.measurement.relative_variance, &model.measurement.error_scale,
                         &model.colored_noise.variance, &model.colored_noise.correlation_time,
                         &model.prior_mean, &model.prior_sd, &model.min_inputs, &model.max_inputs})
    *values = Matrix(values->transpose().replicate(count, 1)).reshaped();
  model.noise_correlation.setIdentity(count, count);
  return model;
}

// Small layouts have kernels of their own, and all others share one.
TEST(KalmanFilterTest, SmoothsIndependentCoordinatesAsItDoesOne) {
  std::vector<LinearCase> cases = ListLinearCases();
  cases.push_back({"colored noise", cases[0].model, cases[0].covariance});
  cases.back().model.colored_noise.variance = Vector::Constant(1, 0.2);
  cases.back().model.colored_noise.correlation_time = Vector::Constant(1, 2);
  cases.push_back({"second order with an exposure", cases[2].model, cases[2].covariance});
  cases.back().model.measurement.exposure = 0.2;
  for (const LinearCase& linear : cases) {
    const RowBlock single = LinearData(linear).block;
    const int order = linear.model.order;
    const Smoothing expected = SmoothRows(linear.model, Matrix::Zero(1, order), single, {});
    for (Index d = 2; d <= 5; ++d) {
      SCOPED_TRACE(testing::Message() << linear.name << ", " << d << " coordinates");
      const Eigen::RowVectorXd factors = Eigen::RowVectorXd::LinSpaced(d, 1, -0.5);
      const Smoothing smoothing =
          SmoothRows(ReplicateCoordinates(linear.model, d), Matrix::Zero(1, order * d),
                     {single.values * factors, {}, single.steps}, {});
      for (Index column = 0; column < order * d; ++column) {
        EXPECT_LT(
            (smoothing.states.col(column) - factors[column % d] * expected.states.col(column / d))
                .norm(),
            1e-9);
        EXPECT_LT((smoothing.standard_errors.col(column) - expected.standard_errors.col(column / d))
                      .norm(),
                  1e-9);
      }
    }
  }
}

TEST(KalmanFilterTest, ScoredRowsOfSegmentsPartitionTheBlock) {
  std::mt19937_64 random(2);
  for (int draw = 0; draw < 50; ++draw) {
    const Index row_count = 1 + static_cast<Index>(random() % 400);
    RowBlock block{Matrix::Zero(row_count, 1), {}, Vector::Ones(row_count)};
    block.steps[0] = 0;
    for (Index row = 1; row < row_count; ++row) {
      if (random() % 3 == 0) block.values(row, 0) = NAN;
      if (random() % 60 == 0) block.steps[row] = random() % 2 == 0 ? 0 : 100;
    }
    Index next_row = 0;
    for (const Segment& segment : CutSegments(block, {1, 10, 16, 4, 4})) {
      EXPECT_EQ(segment.scored_begin, std::exchange(next_row, segment.scored_end));
      EXPECT_TRUE(segment.begin <= segment.scored_begin && segment.scored_end <= segment.end);
      EXPECT_TRUE(block.steps.segment(segment.begin + 1, segment.end - segment.begin - 1).isOnes());
    }
    EXPECT_EQ(next_row, row_count);
  }
}

}  // namespace
}  // namespace driftfield
