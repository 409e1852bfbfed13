#include "server/service/service.h"

#include "core/errors.h"
#include "driftfield/dynamics.h"
#include "driftfield/v1/service.grpc.pb.h"
#include "proto/convert.h"
#include "server/service/analysis_calls.h"
#include "server/service/each_upload.h"
#include "server/service/filter_calls.h"
#include "server/service/queries.h"
#include "server/service/uploads.h"

namespace driftfield::server {
namespace {

using grpc::ServerContext;
using grpc::Status;

template <typename Response>
using FitStream = grpc::ServerReaderWriter<Response, v1::FitModelRequest>;
template <typename Response>
using FilterStream = grpc::ServerReaderWriter<Response, v1::FilterRequest>;

// A Progress that only checks for cancellation.
Progress MakeCancellationCheck(Call& call) {
  return [&call](std::string_view, double) { call.ThrowIfCancelled(); };
}

// Also reports a few times a second. Only the thread that made it writes to the stream, so that a
// slow client cannot block the pool's threads.
template <typename Response, typename Stream>
Progress MakeProgressReporter(Call& call, Stream& stream) {
  constexpr std::chrono::milliseconds kInterval(100);
  return [&call, &stream, kInterval, owner = std::this_thread::get_id(),
          next_report_time = Clock::now() + kInterval](std::string_view stage,
                                                       double fraction) mutable {
    call.ThrowIfCancelled();
    if (std::this_thread::get_id() != owner || Clock::now() < next_report_time) return;
    Response response;
    response.mutable_progress()->set_stage(std::string(stage));
    response.mutable_progress()->set_share(fraction);
    call.Write(stream, response);
    next_report_time = Clock::now() + kInterval;
  };
}

template <typename Response>
Send<Response> MakeSender(Call& call, grpc::ServerWriter<Response>& stream) {
  return [&call, &stream](const Response& response) { call.Write(stream, response); };
}

template <typename Stream, typename Request>
void ReadOrThrow(Call& call, Stream& stream, Request* request, std::string_view missing) {
  if (call.Read(stream, request)) return;
  throw InvalidArgument(
      "the stream ended before its {}, or a message was malformed or over the limit of {}; nothing "
      "was stored",
      missing, FormatBytes(wire::kMaxRequestBytes));
}

class DriftService final : public v1::DriftService::Service {
 public:
  DriftService(Backend& backend, CallInterceptor& interceptor)
      : backend_(backend), interceptor_(interceptor) {}

  Status FitModel(ServerContext* context, FitStream<v1::FitModelResponse>* stream) override {
    return RunFitCall<FitUpload>(context, "FitModel", *stream,
                                 [&](FitUpload& upload, const v1::FitClosing& closing,
                                     const auto& send, const Progress& progress) {
                                   v1::FitModelResponse response;
                                   ToProto(*upload.Finish(closing, progress),
                                           response.mutable_model());
                                   send(response);
                                 });
  }

  Status FitEach(ServerContext* context, FitStream<v1::FitEachResponse>* stream) override {
    return RunFitCall<EachUpload>(context, "FitEach", *stream, std::mem_fn(&EachUpload::Finish));
  }

  Status ImportModel(ServerContext* context, grpc::ServerReader<v1::ImportModelRequest>* stream,
                     v1::Model* response) override {
    return interceptor_.Run(context, "ImportModel", Access::kWrite, [&](Call& call) {
      const Lease stream_slot(backend_.admission.uploads, 1);
      v1::ImportModelRequest request;
      ReadOrThrow(call, *stream, &request, "header");
      call.set_model(request.header().model_id());
      ImportUpload upload(backend_, request);
      while (call.Read(*stream, &request)) upload.Add(request);
      ToProto(*upload.Finish(MakeCancellationCheck(call)), response);
    });
  }

  Status ExportModel(ServerContext* context, const v1::ExportModelRequest* request,
                     grpc::ServerWriter<v1::ExportModelResponse>* stream) override {
    return RunModelCall(*request, context, "ExportModel", Access::kWrite, [&](Call& call) {
      const Lease stream_slot(backend_.admission.downloads, 1);
      server::ExportModel(backend_, *request, MakeSender(call, *stream),
                          MakeCancellationCheck(call));
    });
  }

  Status GetModel(ServerContext* context, const v1::GetModelRequest* request,
                  v1::Model* response) override {
    return RunModelCall(*request, context, "GetModel", Access::kRead, [&](Call& call) {
      ToProto(*GetQueriedModel(backend_, request->name()), response);
      if (call.access() == Access::kRead) RemoveRawValues(response->mutable_description());
    });
  }

  Status ListModels(ServerContext* context, const v1::ListModelsRequest* request,
                    v1::ListModelsResponse* response) override {
    return interceptor_.Run(context, "ListModels", Access::kRead,
                            [&](Call&) { server::ListModels(backend_, *request, response); });
  }

  Status DeleteModel(ServerContext* context, const v1::DeleteModelRequest* request,
                     google::protobuf::Empty*) override {
    return RunModelCall(*request, context, "DeleteModel", Access::kWrite, [&](Call& call) {
      backend_.catalog.Delete(ParseModelName(request->name()), [&] { call.ThrowIfCancelled(); });
    });
  }

  Status EvaluateDrift(ServerContext* context, const v1::EvaluateDriftRequest* request,
                       v1::EvaluateDriftResponse* response) override {
    return RunModelCall(*request, context, "EvaluateDrift", Access::kRead, [&](Call& call) {
      server::EvaluateDrift(backend_, *request, response, MakeCancellationCheck(call));
    });
  }

  Status IntegrateTrajectory(ServerContext* context, const v1::IntegrateTrajectoryRequest* request,
                             grpc::ServerWriter<v1::IntegrateTrajectoryResponse>* stream) override {
    return RunLongModelCall(*request, context, "IntegrateTrajectory", [&](Call& call) {
      server::IntegrateTrajectory(
          backend_, *request, MakeSender(call, *stream),
          MakeProgressReporter<v1::IntegrateTrajectoryResponse>(call, *stream));
    });
  }

  Status SimulatePaths(ServerContext* context, const v1::SimulatePathsRequest* request,
                       grpc::ServerWriter<v1::SimulatePathsResponse>* stream) override {
    return RunLongModelCall(*request, context, "SimulatePaths", [&](Call& call) {
      server::SimulatePaths(backend_, *request, MakeSender(call, *stream),
                            MakeProgressReporter<v1::SimulatePathsResponse>(call, *stream));
    });
  }

  Status FindFixedPoints(ServerContext* context, const v1::FindFixedPointsRequest* request,
                         v1::FindFixedPointsResponse* response) override {
    return RunLongModelCall(*request, context, "FindFixedPoints", [&](Call& call) {
      const EntryPtr entry = GetQueriedModel(backend_, request->name());
      wire::ToProto(driftfield::FindFixedPoints(*entry->model, wire::FromProto(*request),
                                                MakeCancellationCheck(call)),
                    response);
    });
  }

  Status ComputeLandscape(ServerContext* context, const v1::ComputeLandscapeRequest* request,
                          v1::ComputeLandscapeResponse* response) override {
    return RunAnalysisCall(*request, context, "ComputeLandscape", response);
  }

  Status ComputeEntropyProduction(ServerContext* context,
                                  const v1::ComputeEntropyProductionRequest* request,
                                  v1::ComputeEntropyProductionResponse* response) override {
    return RunAnalysisCall(*request, context, "ComputeEntropyProduction", response);
  }

  Status TestMarkovProperty(ServerContext* context, const v1::TestMarkovPropertyRequest* request,
                            v1::TestMarkovPropertyResponse* response) override {
    return RunAnalysisCall(*request, context, "TestMarkovProperty", response);
  }

  Status PredictObservations(ServerContext* context,
                             FilterStream<v1::PredictObservationsResponse>* stream) override {
    return RunFilterCall(context, "PredictObservations", *stream);
  }

  Status SmoothStates(ServerContext* context,
                      FilterStream<v1::SmoothStatesResponse>* stream) override {
    return RunFilterCall(context, "SmoothStates", *stream);
  }

 private:
  // Gives the stream's batches to an Upload, and then calls `finish(upload, closing, send,
  // progress)`.
  template <typename Upload, typename Response, typename Finish>
  Status RunFitCall(ServerContext* context, std::string_view method, FitStream<Response>& stream,
                    Finish finish) {
    return interceptor_.Run(context, method, Access::kWrite, [&](Call& call) {
      const Lease stream_slot(backend_.admission.uploads, 1);
      v1::FitModelRequest request;
      ReadOrThrow(call, stream, &request, "header");
      call.set_model(request.header().model_id());
      call.RunAtLowPriority([&] {
        Upload upload(backend_, request);
        while (ReadOrThrow(call, stream, &request, "closing message"), !request.has_closing()) {
          upload.Add(request);
        }
        const Send<Response> send = [&](const Response& response) { call.Write(stream, response); };
        finish(upload, request.closing(), send, MakeProgressReporter<Response>(call, stream));
      });
    });
  }

  // Runs a call whose request names a model.
  template <typename Request, typename Handle>
  Status RunModelCall(const Request& request, ServerContext* context, std::string_view method,
                      Access required_access, Handle handle) {
    return interceptor_.Run(context, method, required_access, [&](Call& call) {
      call.set_model(wire::ParseModelId(request.name()));
      handle(call);
    });
  }

  template <typename Request, typename Handle>
  Status RunLongModelCall(const Request& request, ServerContext* context, std::string_view method,
                          Handle handle) {
    return RunModelCall(request, context, method, Access::kRead, [&](Call& call) {
      const Lease stream_slot(backend_.admission.downloads, 1);
      call.RunAtLowPriority([&] { handle(call); });
    });
  }

  template <typename Request, typename Response>
  Status RunAnalysisCall(const Request& request, ServerContext* context, std::string_view method,
                         Response* response) {
    return RunLongModelCall(request, context, method, [&](Call& call) {
      Analyze(backend_, request, response, MakeCancellationCheck(call));
    });
  }

  template <typename Response>
  Status RunFilterCall(ServerContext* context, std::string_view method,
                       FilterStream<Response>& stream) {
    return interceptor_.Run(context, method, Access::kRead, [&](Call& call) {
      const Lease stream_slot(backend_.admission.downloads, 1);
      v1::FilterRequest request;
      ReadOrThrow(call, stream, &request, "header");
      call.set_model(wire::ParseModelId(request.header().name()));
      call.RunAtLowPriority([&] {
        FilterCall filter_call(backend_, request, MakeCancellationCheck(call));
        while (call.Read(stream, &request)) filter_call.Add(request);
        const Send<Response> send = [&](const Response& response) { call.Write(stream, response); };
        filter_call.Finish(send, MakeProgressReporter<Response>(call, stream));
      });
    });
  }

  Backend& backend_;
  CallInterceptor& interceptor_;
};

}  // namespace

std::unique_ptr<grpc::Service> AddDriftService(grpc::ServerBuilder& builder, Backend& backend,
                                               CallInterceptor& interceptor) {
  auto service = std::make_unique<DriftService>(backend, interceptor);
  builder.RegisterService(service.get());
  builder.SetMaxReceiveMessageSize(wire::kMaxRequestBytes);
  return service;
}

}  // namespace driftfield::server
