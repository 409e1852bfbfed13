// The C++ client against a real service in this process, and against a fake service on loopback
// that records what it is sent and fails on demand.
#include "driftfield/client.h"

#include <gmock/gmock.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <limits>
#include <random>
#include <sstream>

#include "driftfield/fit.h"
#include "driftfield/v1/service.grpc.pb.h"
#include "proto/convert.h"
#include "server/embedded.h"

namespace driftfield {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Property;

constexpr double kStep = 0.05;

auto ThrowsErrorContaining(ErrorCode code, const std::string& substring = "") {
  return testing::Throws<Error>(
      AllOf(Property(&Error::code, code), Property(&Error::what, HasSubstr(substring))));
}

// Exact samples of dX = -X dt + sqrt(2) dW in two coordinates.
Rows SimulateOuTrack(Index rows, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<double> noise(0, std::sqrt(1 - std::exp(-2 * kStep)));
  Rows track = Rows::Zero(rows, 2);
  for (Index i = 1; i < rows; ++i) {
    for (int j : {0, 1}) track(i, j) = std::exp(-kStep) * track(i - 1, j) + noise(random);
  }
  return track;
}

PathSink AppendTo(std::vector<double>& values) {
  return [&](const PathPiece& piece) {
    for (double value : piece.states.reshaped<Eigen::RowMajor>()) values.push_back(value);
  };
}

class RealService : public testing::Test {
 protected:
  ~RealService() override { std::filesystem::remove_all(directory_); }

  const std::string directory_ = testing::TempDir() + "client-test-" + std::to_string(getpid());
  const Client client_{server::OpenEmbeddedService(directory_)};
};

TEST_F(RealService, FitsEachLabelIndependently) {
  const Rows first = SimulateOuTrack(600, 1), second = SimulateOuTrack(500, 2);
  const std::vector<LabelFit> fits = client_.FitEach("m", [&](Feed& feed) {
    feed.SetLabel("A");
    feed.AddTrack("track", first.topRows(300), kStep);
    feed.SetLabel("short");
    feed.AddTrack("track", second.topRows(1), kStep);
    feed.SetLabel("A");
    feed.AddTrack("track", first.bottomRows(300), kStep);
  });
  ASSERT_EQ(fits.size(), 2);
  EXPECT_EQ(fits[0].description.equations.at(1).mean_diffusion,
            client_.Fit("alone", first, kStep).description.equations.at(1).mean_diffusion);
  EXPECT_EQ(fits[0].model_id, "m.a");
  EXPECT_EQ(client_.Get("m.a").description.tracks, 1);
  EXPECT_EQ(fits[1].label, "short");
  EXPECT_NE(fits[1].error, "");
  EXPECT_EQ(fits[1].model_id, "");
}

TEST_F(RealService, MatchesCoreResults) {
  const Rows track =
      SimulateOuTrack(150'000);  // Several batches, and several parts of an evaluation.
  const ModelInfo info = client_.Fit("m", track, kStep);
  EXPECT_EQ(info.rows, track.rows());
  EXPECT_EQ(info.description.tracks, 1);
  ASSERT_EQ(info.description.system.dimension(), 2);
  EXPECT_EQ(info.description.system.coordinates[1].name, "x2");

  Observations observations(info.description.system);
  observations.AddTrack("", track, kStep);
  const auto model = Fit(std::move(observations));

  const Wanted all{.standard_errors = true, .diffusion = true, .jacobians = true};
  const Rows points = 2 * track.topRows(40'000);
  const Evaluation remote = client_.Evaluate("m", points, all);
  const Evaluation local = model->Evaluate(points, all);
  EXPECT_TRUE(remote.drift == local.drift);
  EXPECT_TRUE(remote.standard_errors == local.standard_errors);
  EXPECT_TRUE(remote.diffusion == local.diffusion);
  EXPECT_TRUE(remote.jacobians == local.jacobians);
  EXPECT_TRUE(remote.inside == local.inside);

  std::vector<double> remote_rows;
  std::vector<double> local_rows;
  const TrajectoryOptions span{.duration = 2, .step = 0.5};
  EXPECT_EQ(client_.IntegrateTrajectory("m", track.topRows(3), span, AppendTo(remote_rows)).size(),
            IntegrateTrajectory(*model, track.topRows(3), span, AppendTo(local_rows)).size());
  const Vector start{{1, 0}};
  const SimulationOptions ensemble{.duration = 2, .step = 0.5, .paths = 20, .seed = 7};
  EXPECT_EQ(client_.SimulatePaths("m", start, ensemble, AppendTo(remote_rows)).steps,
            SimulatePaths(*model, start, ensemble, AppendTo(local_rows)).steps);
  const auto fan_to = [](std::vector<double>& values) {
    return [&](const FanPiece& piece) {
      for (double value : piece.quantiles.col(1)) values.push_back(value);
    };
  };
  client_.ForecastFan("m", start, ensemble, {0.3}, fan_to(remote_rows));
  ForecastFan(*model, start, ensemble, {0.3}, fan_to(local_rows));
  EXPECT_EQ(remote_rows.size(), (3 + 20) * 5 * 2 + 5);
  EXPECT_EQ(remote_rows, local_rows);

  const Region left{Vector{{-9, -9}}, Vector{{0, 9}}};
  const Passage passage = client_.FirstPassage("m", start, ensemble, left);
  EXPECT_EQ(passage.times, FirstPassage(*model, start, ensemble, left).times);
  EXPECT_GT(passage.summary.steps, 0);
  const std::vector<FixedPoint> fixed = client_.FindFixedPoints("m");
  ASSERT_EQ(fixed.size(), 1);
  EXPECT_LT(fixed[0].position.norm(), 0.1);
}

TEST_F(RealService, PredictsAndSmoothsLikeTheCore) {
  // Rows of x1, x2, and the error bar of x2.
  Rows rows(50'000, 3);  // Several batches in each direction.
  rows << SimulateOuTrack(rows.rows()), Vector::Constant(rows.rows(), 0.3);
  std::mt19937 random(2);
  std::normal_distribution<double> noise(0, 0.3);
  for (double& value : rows.col(1)) value += noise(random);
  const FitSettings settings{
      .system = {.coordinates = {{"x1"}, {"x2", 0, "error"}}},
      .options = {.order = 1,
                  .noise_model = NoiseModel::kWhite,
                  .exposure = 0,
                  .measurement_sds = {{"x1", 0}},
                  .column_roles = ColumnRoles{.time_column = "t", .missing_values = {"-9"}}}};
  const Description description = client_.Fit("m", rows.topRows(3000), kStep, settings).description;
  EXPECT_EQ(description.options, settings.options);
  EXPECT_EQ(description.GetObservedSystem(), settings.system);
  EXPECT_NEAR(description.equations[1].measurement_error_scale, 1, 0.1);

  Observations observations(settings.system);
  observations.AddTrack("", rows.topRows(3000), kStep);
  const auto model = Fit(std::move(observations), settings.options);
  rows(10, 0) = std::numeric_limits<double>::quiet_NaN();
  std::vector<double> times;
  for (Index i = 0; i < rows.rows(); ++i) times.push_back(kStep * static_cast<double>(i));
  const std::vector<std::int64_t> track_lengths{100, rows.rows() - 100};
  const TrackTable tracks{rows, times, track_lengths};

  const Prediction prediction = client_.Predict("m", tracks, 2);
  const Prediction expected_prediction = Predict(*model, tracks, 2);
  EXPECT_TRUE(prediction.mean == expected_prediction.mean);
  EXPECT_TRUE(prediction.sd == expected_prediction.sd);
  EXPECT_TRUE(prediction.log_likelihood == expected_prediction.log_likelihood);
  const Smoothing smoothing = client_.Smooth("m", tracks);
  const Smoothing expected_smoothing = Smooth(*model, tracks);
  EXPECT_TRUE(smoothing.states == expected_smoothing.states);
  EXPECT_TRUE(smoothing.standard_errors == expected_smoothing.standard_errors);
  EXPECT_THAT([&] { client_.Smooth("absent", tracks); },
              ThrowsErrorContaining(ErrorCode::kNotFound));
}

TEST_F(RealService, ManagesStoredModels) {
  const Rows track = SimulateOuTrack(2000);
  client_.Fit("a", track, kStep);
  EXPECT_THAT([&] { client_.Fit("a", SimulateOuTrack(500'000), kStep); },
              ThrowsErrorContaining(ErrorCode::kAlreadyExists));
  std::stringstream file;
  client_.Export("a", file);
  EXPECT_EQ(client_.Import("b", file).rows, 2000);
  EXPECT_TRUE(client_.Evaluate("a", track).drift == client_.Evaluate("b", track).drift);
  for (int repeat = 0; repeat < 2; ++repeat) {
    client_.Fit("b", SimulateOuTrack(500, 2), kStep,
                {.mode = FitMode::kAppend, .request_id = "once"});
  }
  client_.Delete("a");
  EXPECT_THAT([&] { client_.Get("a"); }, ThrowsErrorContaining(ErrorCode::kNotFound));
  const std::vector<ModelInfo> models = client_.List();
  ASSERT_EQ(models.size(), 1);
  EXPECT_EQ(models[0].id, "b");
  EXPECT_EQ(models[0].rows, 2500);
}

TEST_F(RealService, ExportsToPrivateFile) {
  namespace fs = std::filesystem;
  const std::string path = directory_ + "/m.model";
  client_.Fit("m", SimulateOuTrack(2000), kStep);
  client_.ExportToFile("m", path);
  EXPECT_THAT([&] { client_.ExportToFile("absent", path); },
              ThrowsErrorContaining(ErrorCode::kNotFound));
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(fs::file_size(path), client_.Get("m").size_bytes);
}

TEST_F(RealService, StoresNothingIfTheSourceThrows) {
  const auto source = [](Feed& feed) {
    feed.AddTrack("", SimulateOuTrack(200'000), kStep);
    throw std::range_error("the disk failed");
  };
  EXPECT_THROW(client_.Fit("m", source), std::range_error);
  EXPECT_TRUE(client_.List().empty());
}

TEST_F(RealService, ReportsGlobalRowIndexInSplitEvaluation) {
  client_.Fit("m", SimulateOuTrack(2000), kStep);
  Rows points = Rows::Zero(200'000, 2);
  points(170'001, 1) = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT([&] { client_.Evaluate("m", points); },
              ThrowsErrorContaining(ErrorCode::kInvalidArgument, "170001"));
}

TEST_F(RealService, ExceptionInSinkCancelsCall) {
  client_.Fit("m", SimulateOuTrack(2000), kStep);
  const SimulationOptions many{.duration = 100, .step = 0.01, .paths = 1000};
  const auto sink = [](const PathPiece&) { throw std::range_error("enough"); };
  EXPECT_THROW(client_.SimulatePaths("m", Vector::Zero(2), many, sink), std::range_error);
}

class FakeService : public testing::Test, public v1::DriftService::Service {
 protected:
  ~FakeService() override { server_->Shutdown(); }

  Client Connect(ClientOptions options = {}) const {
    return Client("127.0.0.1:" + std::to_string(port_), options);
  }

  grpc::Status GetNextStatus() {
    return ++calls_ <= failure_count_ ? grpc::Status(grpc::UNAVAILABLE, "away") : grpc::Status::OK;
  }

  grpc::Status FitModel(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::FitModelResponse, v1::FitModelRequest>* stream) override {
    for (v1::FitModelRequest request; stream->Read(&request);) received_.push_back(request);
    v1::FitModelResponse response;
    response.mutable_model();
    stream->Write(response);
    return GetNextStatus();
  }

  // The drift is the model's version, which rises once, after the first call.
  grpc::Status EvaluateDrift(grpc::ServerContext* /*context*/,
                             const v1::EvaluateDriftRequest* request,
                             v1::EvaluateDriftResponse* response) override {
    const int version = calls_++ == 0 ? 1 : 2;
    const Index rows = request->points().rows();
    wire::ToProto(Evaluation{Rows::Constant(rows, 1, version), std::vector<std::uint8_t>(rows)},
                  response);
    response->set_model_version(version);
    return grpc::Status::OK;
  }

  grpc::Status ListModels(grpc::ServerContext* context, const v1::ListModelsRequest* request,
                          v1::ListModelsResponse* response) override {
    const auto token = context->client_metadata().find("authorization");
    if (token != context->client_metadata().end()) {
      token_.assign(token->second.begin(), token->second.end());
    }
    response->add_models();
    if (request->page_token().size() < 2)
      response->set_next_page_token(request->page_token() + ".");
    return grpc::Status::OK;
  }

  grpc::Status DeleteModel(grpc::ServerContext* /*context*/,
                           const v1::DeleteModelRequest* /*request*/,
                           google::protobuf::Empty* /*response*/) override {
    return GetNextStatus();
  }

  int failure_count_ = 0;
  std::atomic<int> calls_ = 0;
  std::vector<v1::FitModelRequest> received_;
  std::string token_;
  int port_ = 0;
  const std::unique_ptr<grpc::Server> server_ =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port_)
          .RegisterService(this)
          .BuildAndStart();
};

TEST_F(FakeService, MergesSmallSegmentsAndSplitsLargeOnes) {
  const Rows large = SimulateOuTrack(200'000);
  Connect().Fit("m", [&](Feed& feed) {
    for (int i = 0; i < 1000; ++i) feed.AddTrack("", large.middleRows(5 * i, 5), kStep);
    feed.AddSnapshots(large, kStep);
    feed.AddUnitSnapshots(1, large, Rows::Zero(large.rows(), 4), kStep);
  });
  EXPECT_EQ(received_.at(1).tracks().lengths_size(), 1000);
  std::int64_t rows = 0;
  for (const v1::FitModelRequest& request : received_) {
    EXPECT_LT(request.ByteSizeLong(), wire::kBatchBytes + 100);
    EXPECT_EQ(request.snapshots().states().rows() % 4, 0);
    rows += request.tracks().states().rows() + request.snapshots().states().rows() +
            request.unit_snapshots().values().rows();
  }
  EXPECT_EQ(rows, 405'000);
  EXPECT_EQ(received_.back().closing().rows(), rows);
}

TEST_F(FakeService, RetriesAFitWithTheSameRequest) {
  failure_count_ = 1;
  Connect().Fit("m", SimulateOuTrack(100), kStep);
  ASSERT_EQ(received_.size(), 6);
  EXPECT_NE(received_[0].header().request_id(), "");
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(received_[i].SerializeAsString(), received_[i + 3].SerializeAsString());
  }
}

TEST_F(FakeService, DoesNotRetryNonIdempotentCalls) {
  failure_count_ = 2;
  const auto once = [](Feed& feed) { feed.AddTrack("", SimulateOuTrack(100), kStep); };
  EXPECT_THAT([&] { Connect().Fit("m", once); },
              ThrowsErrorContaining(ErrorCode::kUnavailable, "away"));
  EXPECT_THAT([&] { Connect().Delete("m"); },
              ThrowsErrorContaining(ErrorCode::kUnavailable, "away"));
  EXPECT_EQ(calls_, 2);
}

TEST_F(FakeService, NeverMixesTwoVersionsOfAModel) {
  const Rows drift = Connect().Evaluate("m", Rows::Zero(1'000'000, 1)).drift;
  EXPECT_EQ(drift.rows(), 1'000'000);
  EXPECT_TRUE((drift.array() == 2).all());
}

TEST_F(FakeService, SendsTheTokenAndReadsEveryPage) {
  EXPECT_EQ(Connect({.token = "secret"}).List().size(), 3);
  EXPECT_EQ(token_, "Bearer secret");
  EXPECT_THAT([&] { Connect({.token = "secret\n"}); },
              ThrowsErrorContaining(ErrorCode::kInvalidArgument, "token"));
}

TEST_F(FakeService, WithholdsTokenFromServerWithoutTls) {
  const Client client = Connect({.token = "secret", .tls = true, .retry_time = {}});
  EXPECT_THAT([&] { client.List(); }, ThrowsErrorContaining(ErrorCode::kUnavailable, "with TLS"));
  EXPECT_EQ(token_, "");
}

}  // namespace
}  // namespace driftfield
