// Requests, on a store that holds the models of FitModelFiles. The first byte is an Rpc. The rest
// is the call's messages, each after its length as a varint.
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/stubs/logging.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <cstdint>
#include <cstdlib>
#include <map>

#include "driftfield/fit.h"
#include "proto/convert.h"
#include "server/service/analysis_calls.h"
#include "server/service/each_upload.h"
#include "server/service/filter_calls.h"
#include "server/service/queries.h"
#include "server/service/uploads.h"
#include "server/storage/model_file.h"
#include "server/storage/sqlite_store.h"
#include "tests/fuzz/fuzzing.h"

namespace driftfield::server {
namespace {

// In the order of the service's methods.
enum class Rpc {
  kFitModel,
  kFitEach,
  kGetModel,
  kListModels,
  kDeleteModel,
  kExportModel,
  kImportModel,
  kEvaluateDrift,
  kIntegrateTrajectory,
  kSimulatePaths,
  kFindFixedPoints,
  kComputeLandscape,
  kComputeEntropyProduction,
  kTestMarkovProperty,
  kPredictObservations,
  kSmoothStates,
};

std::string FitModelFile(const System& system, const FitOptions& options = {}) {
  Observations observations(system);
  for (const char* label : {"p", "q"}) {
    Rows states = Rows::Random(150, system.column_count());
    for (Index i = 1; i < states.rows(); ++i) states.row(i) += 0.9 * states.row(i - 1);
    if (!system.group.empty()) observations.SetGroup(label);
    observations.AddTrack("", states, 0.1);
  }
  return PackModelFile(Fit(std::move(observations), options)->Serialize());
}

// By model ID.
std::map<std::string, std::string> FitModelFiles() {
  const std::vector<Coordinate> x{{"x"}};
  const std::vector<Covariate> covariates{{"u"}, {"t", CovariateSource::kTime, 5}};
  return {{"m", FitModelFile({.coordinates = {{"x"}, {"y"}}})},
          {"covariates", FitModelFile({.coordinates = x, .covariates = covariates})},
          {"groups", FitModelFile({.coordinates = x, .group = "line"})},
          {"hidden", FitModelFile({.coordinates = x}, {.order = 2})},
          {"given", FitModelFile({.coordinates = x}, {.form = {{"x = a*(b - x)"}}})}};
}

class RequestStream {
 public:
  explicit RequestStream(std::string_view bytes)
      : stream_(bytes.data(), static_cast<int>(bytes.size())) {}

  bool Read(google::protobuf::MessageLite* request) {
    request->Clear();
    return google::protobuf::util::ParseDelimitedFromZeroCopyStream(request, &stream_, nullptr);
  }

  template <typename Request>
  Request ReadOrThrow() {
    Request request;
    if (!Read(&request)) throw Error(ErrorCode::kInvalidArgument, "not a request");
    return request;
  }

  // Gives the remaining messages to `call`.
  template <typename Request, typename Call>
  void AddAll(Call& call) {
    for (Request request; Read(&request);) call.Add(request);
  }

  // Gives the batches to `upload`, and returns the closing message.
  template <typename Upload>
  v1::FitClosing AddBatches(Upload& upload) {
    for (;;) {
      const auto request = ReadOrThrow<v1::FitModelRequest>();
      if (request.has_closing()) return request.closing();
      upload.Add(request);
    }
  }

 private:
  google::protobuf::io::ArrayInputStream stream_;
};

class Target {
 public:
  ~Target() { std::filesystem::remove_all(directory_); }

  void Run(Rpc rpc, RequestStream stream) {
    if (is_store_modified_) ResetStore();
    const Progress progress = MakeTimeoutCallback();
    const auto send = [&](const auto&) { progress("", 0); };
    v1::Model model;
    switch (rpc) {
      case Rpc::kFitModel: {
        FitUpload upload(backend_, stream.ReadOrThrow<v1::FitModelRequest>());
        const v1::FitClosing closing = stream.AddBatches(upload);
        is_store_modified_ = true;
        return ToProto(*upload.Finish(closing, progress), &model);
      }
      case Rpc::kFitEach: {
        EachUpload upload(backend_, stream.ReadOrThrow<v1::FitModelRequest>());
        const v1::FitClosing closing = stream.AddBatches(upload);
        is_store_modified_ = true;
        return upload.Finish(closing, send, progress);
      }
      case Rpc::kGetModel:
        return ToProto(*GetQueriedModel(backend_, stream.ReadOrThrow<v1::GetModelRequest>().name()),
                       &model);
      case Rpc::kListModels: {
        v1::ListModelsResponse response;
        return ListModels(backend_, stream.ReadOrThrow<v1::ListModelsRequest>(), &response);
      }
      case Rpc::kDeleteModel: {
        const std::string id = ParseModelName(stream.ReadOrThrow<v1::DeleteModelRequest>().name());
        is_store_modified_ = true;
        return backend_.catalog.Delete(id, [] {});
      }
      case Rpc::kExportModel:
        return ExportModel(backend_, stream.ReadOrThrow<v1::ExportModelRequest>(), send, progress);
      case Rpc::kImportModel: {
        ImportUpload upload(backend_, stream.ReadOrThrow<v1::ImportModelRequest>());
        stream.AddAll<v1::ImportModelRequest>(upload);
        is_store_modified_ = true;
        return ToProto(*upload.Finish(progress), &model);
      }
      case Rpc::kEvaluateDrift: {
        v1::EvaluateDriftResponse response;
        return EvaluateDrift(backend_, stream.ReadOrThrow<v1::EvaluateDriftRequest>(), &response,
                             progress);
      }
      case Rpc::kIntegrateTrajectory:
        return IntegrateTrajectory(backend_, stream.ReadOrThrow<v1::IntegrateTrajectoryRequest>(),
                                   send, progress);
      case Rpc::kSimulatePaths:
        return SimulatePaths(backend_, stream.ReadOrThrow<v1::SimulatePathsRequest>(), send,
                             progress);
      case Rpc::kFindFixedPoints: {
        const auto request = stream.ReadOrThrow<v1::FindFixedPointsRequest>();
        const EntryPtr entry = GetQueriedModel(backend_, request.name());
        v1::FindFixedPointsResponse response;
        return wire::ToProto(FindFixedPoints(*entry->model, wire::FromProto(request), progress),
                             &response);
      }
      case Rpc::kComputeLandscape:
        return RunAnalysis<v1::ComputeLandscapeRequest, v1::ComputeLandscapeResponse>(stream,
                                                                                      progress);
      case Rpc::kComputeEntropyProduction:
        return RunAnalysis<v1::ComputeEntropyProductionRequest,
                           v1::ComputeEntropyProductionResponse>(stream, progress);
      case Rpc::kTestMarkovProperty:
        return RunAnalysis<v1::TestMarkovPropertyRequest, v1::TestMarkovPropertyResponse>(stream,
                                                                                          progress);
      case Rpc::kPredictObservations:
        return RunFilter<v1::PredictObservationsResponse>(stream, send, progress);
      case Rpc::kSmoothStates:
        return RunFilter<v1::SmoothStatesResponse>(stream, send, progress);
    }
  }

 private:
  static std::filesystem::path MakeTemporaryDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "driftfield-XXXXXX";
    return mkdtemp(name.data());
  }

  template <typename Request, typename Response>
  void RunAnalysis(RequestStream& stream, const Progress& progress) {
    Response response;
    Analyze(backend_, stream.ReadOrThrow<Request>(), &response, progress);
  }

  template <typename Response>
  void RunFilter(RequestStream& stream, const Send<Response>& send, const Progress& progress) {
    FilterCall call(backend_, stream.ReadOrThrow<v1::FilterRequest>(), progress);
    stream.AddAll<v1::FilterRequest>(call);
    call.Finish(send, progress);
  }

  // Undoes all writes, so that each input meets the same models.
  void ResetStore() {
    v1::ListModelsResponse response;
    ListModels(backend_, {}, &response);
    auto missing_files = files_;
    for (const v1::Model& model : response.models()) {
      const std::string id = ParseModelName(model.name());
      if (versions_.contains(id) && versions_[id] == model.version()) {
        missing_files.erase(id);
      } else {
        backend_.catalog.Delete(id, [] {});
      }
    }
    for (const auto& [id, file] : missing_files) {
      backend_.catalog.Publish({.info = {.id = id}, .file = file});
      versions_[id] = GetQueriedModel(backend_, id)->info.version;
    }
    is_store_modified_ = !response.next_page_token().empty();
  }

  const google::protobuf::LogSilencer log_silencer_;
  const std::map<std::string, std::string> files_ = FitModelFiles();
  std::map<std::string, std::int64_t> versions_;  // Of `files_` in the store.
  bool is_store_modified_ = true;
  const std::filesystem::path directory_ = MakeTemporaryDirectory();
  Backend backend_{OpenSqliteStore(directory_), directory_, Limits{.memory = 1 << 30}};
};

Target& GetTarget() {
  static Target target;
  return target;
}

}  // namespace
}  // namespace driftfield::server

// Fits the models outside the timeout of the first input.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  driftfield::server::GetTarget();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace driftfield::server;
  if (size == 0) return 0;
  driftfield::IgnoreExpectedErrors([&] {
    GetTarget().Run(static_cast<Rpc>(data[0]),
                    RequestStream({reinterpret_cast<const char*>(data) + 1, size - 1}));
  });
  return 0;
}
