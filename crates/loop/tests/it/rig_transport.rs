//! Rig's Anthropic model on the HTTP client that our own models use. The benchmarks share it.

use agentcore_model::WireApi;
use agentcore_model::net::{HttpClient, Network};
use agentcore_model::scripted::ScriptedServer;
use bytes::Bytes;
use futures::TryStreamExt;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use rig_core::DynModel;
use rig_core::http_client::{
    BoxedStream, Error, HttpClientExt, LazyBody, MultipartForm, Result, StreamingResponse,
};
use rig_core::operation::Completion;
use rig_core::providers::anthropic::wire::AnthropicConfig;

pub(crate) const MODEL: &str = "claude-sonnet-4-6";

pub(crate) fn rig_model(server: &ScriptedServer) -> DynModel<Completion> {
    let config = AnthropicConfig::new("dummy").with_base_url(server.base_url(WireApi::Anthropic));
    config.connect(Transport(Network::default().http_client())).completion(MODEL).erase()
}

struct Transport(HttpClient);

fn streams_only<T>() -> std::future::Ready<Result<T>> {
    std::future::ready(Err(Error::Instance("this transport only streams".into())))
}

impl HttpClientExt for Transport {
    fn send<T: Into<Bytes> + Send, U: From<Bytes> + Send + 'static>(
        &self,
        _: Request<T>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static {
        streams_only()
    }

    fn send_multipart<U: From<Bytes> + Send + 'static>(
        &self,
        _: Request<MultipartForm>,
    ) -> impl Future<Output = Result<Response<LazyBody<U>>>> + Send + 'static {
        streams_only()
    }

    async fn send_streaming<T: Into<Bytes> + Send>(
        &self,
        request: Request<T>,
    ) -> Result<StreamingResponse> {
        let sent = self.0.request(request.map(|body| Full::new(body.into()))).await;
        Ok(sent.map_err(|error| Error::Instance(error.into()))?.map(|body| {
            let chunks = body.into_data_stream().map_err(|error| Error::Instance(error.into()));
            Box::pin(chunks) as BoxedStream
        }))
    }
}
