// Times one operation through the C++ client, and prints the seconds that it took.
//   client_probe ADDRESS ID OPERATION ROWS_FILE DIMENSION STEP
// ROWS_FILE holds doubles. The operation is that of the same name in wide.py, or one of `ensemble`,
// `stream`, `p99` and `one-point`, which prints the medians of an evaluation and an empty call.
#include <absl/strings/str_cat.h>
#include <google/protobuf/empty.pb.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <limits>
#include <map>
#include <sstream>
#include <thread>

#include "driftfield/client.h"
#include "proto/convert.h"

namespace driftfield {
namespace {

constexpr Index kPieceRows = 250;
constexpr Index kMaxPieceCount = 40;

double MeasureSeconds(const std::function<void()>& operation) {
  const auto start = std::chrono::steady_clock::now();
  operation();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double ComputeQuantile(std::vector<double> values, double level) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(level * static_cast<double>(values.size() - 1))];
}

// Both calls take the same path through gRPC's client, and alternate, so only the server differs.
void CompareWithEmptyCall(const std::string& address, const std::string& id, RowsView point) {
  using Message = google::protobuf::Message;
  grpc::TemplatedGenericStub<Message, Message> stub(
      grpc::CreateChannel(address, grpc::InsecureChannelCredentials()));
  grpc::CompletionQueue queue;
  const auto call = [&](const std::string& method, const Message& request, Message& response) {
    grpc::ClientContext context;
    grpc::Status status;
    const auto reader = stub.PrepareUnaryCall(&context, method, request, &queue);
    reader->StartCall();
    reader->Finish(&response, &status, &status);
    void* tag = nullptr;
    bool ok = false;
    if (!queue.Next(&tag, &ok) || !status.ok()) throw std::runtime_error(status.error_message());
  };
  v1::EvaluateDriftRequest request;
  request.set_name(wire::FormatModelName(id));
  wire::ToProto(point, request.mutable_points());
  v1::EvaluateDriftResponse response;
  google::protobuf::Empty empty_request;
  google::protobuf::Empty health;
  std::vector<double> evaluations;
  std::vector<double> empty_calls;
  for (int i = 0; i < 5000; ++i) {
    evaluations.push_back(MeasureSeconds(
        [&] { call("/driftfield.v1.DriftService/EvaluateDrift", request, response); }));
    empty_calls.push_back(
        MeasureSeconds([&] { call("/grpc.health.v1.Health/Check", empty_request, health); }));
  }
  std::cout << ComputeQuantile(evaluations, 0.5) << ' ' << ComputeQuantile(empty_calls, 0.5)
            << '\n';
}

// Calls are spaced by 1 ms, so that the server's threads go idle.
double MeasureP99Latency(const Client& client, const std::string& id, RowsView point) {
  std::vector<double> times;
  for (int i = 0; i < 1500; ++i) {
    times.push_back(MeasureSeconds([&] { client.Evaluate(id, point); }));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return ComputeQuantile(times, 0.99);
}

// Cancels the fit once the rows are sent, so that only streaming counts.
double MeasureUpload(const Client& client, const std::string& id, RowsView rows, double step) {
  struct UploadFinished {
    double seconds;
  };
  try {
    client.Fit(id, [&](Feed& feed) {
      throw UploadFinished{MeasureSeconds([&] { feed.AddTrack("", rows, step); })};
    });
  } catch (const UploadFinished& sent) {
    return sent.seconds;
  }
  throw std::logic_error("the fit was not cancelled");
}

// The first rows as separate tracks, whose labels cycle through `label_count` values.
FitSource MakePieceSource(const Rows& rows, double step, Index label_count) {
  return [&rows, step, label_count](Feed& feed) {
    for (Index piece = 0; piece < std::min(kMaxPieceCount, rows.rows() / kPieceRows); ++piece) {
      feed.SetLabel(std::to_string(piece % label_count));
      feed.AddTrack("", rows.middleRows(piece * kPieceRows, kPieceRows), step);
    }
  };
}

void RunProbe(const std::string& address, const std::string& id, const std::string& operation,
              const Rows& rows, double step) {
  const Client client(address);
  if (operation == "one-point") return CompareWithEmptyCall(address, id, rows.topRows(1));
  if (operation == "p99" || operation == "stream") {
    std::cout << (operation == "p99" ? MeasureP99Latency(client, id, rows.topRows(1))
                                     : MeasureUpload(client, id, rows, step))
              << '\n';
    return;
  }
  const Vector start = rows.row(0);
  const SimulationOptions ensemble{.duration = 1000 * step, .step = 100 * step, .paths = 1000};
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Region region{Vector::Constant(rows.cols(), -kInfinity),
                Vector::Constant(rows.cols(), kInfinity)};
  region.lower[0] = rows.col(0).maxCoeff();
  FitSettings named{.mode = FitMode::kReplace};
  LandscapeOptions marginal;
  for (int i = 0; i < rows.cols(); ++i) {
    named.system.coordinates.push_back({"x" + std::to_string(i + 1)});
    marginal.coordinates.push_back(i);
  }
  const std::int64_t row_count = rows.rows();
  const Vector times = Vector::LinSpaced(row_count, 0, step * static_cast<double>(row_count - 1));
  const TrackTable table{rows, std::span(times.data(), row_count), std::span(&row_count, 1)};
  const auto ignore = [](const auto&) {};
  const auto fit = [&](const char* suffix, const FitSettings& settings) {
    client.Fit(id + suffix, rows, step, settings);
  };
  const std::map<std::string, std::function<void()>> operations = {
      {"fit", [&] { fit("", {.mode = FitMode::kReplace}); }},
      {"paper", [&] { fit("-p", {.mode = FitMode::kReplace, .options = {Method::kPaper}}); }},
      {"ring",
       [&] {
         named.system.structure = Structure::Ring(static_cast<int>(rows.cols()), {0, 1});
         fit("-r", named);
       }},
      {"covariates",
       [&] {
         named.system.covariates = {{named.system.coordinates.back().name}};
         named.system.coordinates.pop_back();
         fit("-c", named);
       }},
      {"equations",
       [&] {
         for (Index i = 0; i < rows.cols(); ++i) {
           const std::string& name = named.system.coordinates[i].name;
           named.options.form.drift_equations.push_back(
               absl::StrCat(name, " = a*sin(x", (i + 1) % rows.cols() + 1, ") - b*", name));
         }
         fit("-e", named);
       }},
      {"groups",
       [&] {
         named.system.group = "condition";
         client.Fit(id + "-g", MakePieceSource(rows, step, 2), named);
       }},
      {"many-fits", [&] { client.FitEach("", MakePieceSource(rows, step, kMaxPieceCount)); }},
      {"predict", [&] { client.Predict(id, table); }},
      {"smooth", [&] { client.Smooth(id, table); }},
      {"density", [&] { client.ComputeLandscape(id, rows, marginal); }},
      {"states", [&] { client.ComputeLandscape(id, rows.topRows(0), marginal); }},
      {"entropy-production", [&] { client.ComputeEntropyProduction(id); }},
      {"markov-test", [&] { client.TestMarkovProperty(id); }},
      {"evaluate", [&] { client.Evaluate(id, rows); }},
      {"errors", [&] { client.Evaluate(id, rows, {.standard_errors = true}); }},
      {"diffusion", [&] { client.Evaluate(id, rows, {.diffusion = true}); }},
      {"integrate",
       [&] {
         client.IntegrateTrajectory(id, rows.topRows(1), {.duration = 1000 * step, .step = step},
                                    ignore);
       }},
      {"simulate", [&] { client.SimulatePaths(id, start, ensemble, ignore); }},
      {"ensemble",
       [&] {
         SimulationOptions options = ensemble;
         options.paths = 10'000;
         client.ForecastFan(id, start, options, {0.5}, ignore);
       }},
      {"passage", [&] { client.FirstPassage(id, start, ensemble, region); }},
      {"fixed-points", [&] { client.FindFixedPoints(id); }},
      {"export",
       [&] {
         std::ostringstream file;
         client.Export(id, file);
       }},
      {"append", [&] { client.Fit(id, rows, step, {.mode = FitMode::kAppend}); }},
  };
  client.List();  // Connects.
  std::cout << MeasureSeconds(operations.at(operation)) << '\n';
}

}  // namespace
}  // namespace driftfield

int main(int argc, char** argv) try {
  if (argc != 7) throw std::invalid_argument("takes ADDRESS ID OPERATION ROWS_FILE DIMENSION STEP");
  const auto bytes = static_cast<std::streamsize>(std::filesystem::file_size(argv[4]));
  const int dimension = std::stoi(argv[5]);
  driftfield::Rows rows(bytes / sizeof(double) / dimension, dimension);
  std::ifstream(argv[4], std::ios::binary).read(reinterpret_cast<char*>(rows.data()), bytes);
  driftfield::RunProbe(argv[1], argv[2], argv[3], rows, std::stod(argv[6]));
} catch (const std::exception& error) {
  std::cerr << "client_probe: " << error.what() << '\n';
  return 1;
}
