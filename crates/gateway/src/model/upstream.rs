//! Addressing the model service: which requests are its, and how they are sent.

use agentcore_model::net::HttpClient;
use agentcore_model::wire::{self, AuthStyle, CREDENTIAL_HEADERS, Route, RouteKind};
use agentcore_model::{ModelError, Provider, WireApi};
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use url::Url;

use super::dialect::Dialect;
use crate::body::{self, Body};
use crate::{Error, Outbound, Upstream};

/// The session's query parameters that go on. Google's `fields`, for one, would take the usage out of a reply.
const QUERY_PARAMETERS: [&str; 5] = ["alt", "api-version", "beta", "client_version", "limit"];

/// Beginnings of the names of headers that the session may not choose: they would pick another
/// account, host, method or tariff, hide the usage, or belong to the session's own signature.
const DROPPED_HEADERS: [&str; 17] = [
    "cf-aig-",
    "chatgpt-account-id",
    "content-length",
    "cookie",
    "forwarded",
    "openai-organization",
    "openai-project",
    "x-amz-",
    "x-amzn-bedrock-performanceconfig",
    "x-amzn-bedrock-service-tier",
    "x-forwarded-",
    "x-goog-fieldmask",
    "x-goog-user-project",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// A request to one of the model's paths, less its body and credential.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) route: Route,
    pub(super) uri: Uri,
    dialect: Dialect,
    method: Method,
    headers: HeaderMap,
}

impl Call {
    pub(super) fn dialect(&self) -> Dialect {
        self.dialect
    }

    pub(super) fn is_billed(&self) -> bool {
        matches!(self.route.kind, RouteKind::Generate | RouteKind::Compact)
    }
}

#[derive(Debug)]
pub(super) struct Service {
    upstream: Upstream,
    pub(super) base: Uri,
    auth_style: AuthStyle,
    client: HttpClient,
}

impl Service {
    pub(super) fn new(mut upstream: Upstream, outbound: &Outbound) -> Result<Self, Error> {
        let url = &upstream.base_url;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::BaseUrl("is neither http:// nor https://"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::BaseUrl("holds a user name or password"));
        }
        let base = url.as_str().parse().map_err(|_| Error::BaseUrl("is not a valid URL"))?;
        let provider = upstream.provider.as_deref().and_then(|id| Provider::named(id).ok());
        let auth_style = provider.map_or(upstream.api.into(), |it| it.auth_style(upstream.api));
        upstream.credential = upstream.credential.through(&outbound.network);
        Ok(Self { upstream, base, auth_style, client: outbound.network.http_client() })
    }

    pub(super) fn api(&self) -> WireApi {
        self.upstream.api
    }

    /// `None` unless `request` is for one of the API's model paths.
    pub(super) fn recognise(&self, request: &Parts) -> Option<Call> {
        let (api, path) = (self.api(), request.uri.path());
        let route = wire::route(api, &request.method, path)?;
        let mut url = endpoint(api, &self.upstream.base_url, &route);
        let query = request.uri.query().unwrap_or_default();
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            if QUERY_PARAMETERS.contains(&&*name) && url.query_pairs().all(|(own, _)| own != name) {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }

        let mut offered = request.headers.clone();
        body::strip_hop_by_hop(&mut offered);
        let mut headers = HeaderMap::with_capacity(offered.len() + 4);
        for (name, value) in &offered {
            let is_dropped = DROPPED_HEADERS.iter().any(|start| name.as_str().starts_with(start));
            if !(is_dropped || name == HOST || CREDENTIAL_HEADERS.contains(name)) {
                headers.append(name, value.clone());
            }
        }
        headers.extend(self.upstream.headers.clone());
        // The reply is read on its way, for its usage and for the key.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Some(Call {
            dialect: Dialect::of(route.dialect)?,
            route,
            uri: url.as_str().parse().ok()?,
            method: request.method.clone(),
            headers,
        })
    }

    /// The request with the real credential, which is fetched or signed afresh for each attempt.
    pub(super) async fn prepare(
        &self,
        call: &Call,
        body: &Bytes,
    ) -> Result<Request<Bytes>, ModelError> {
        let mut request = Request::new(body.clone());
        *request.method_mut() = call.method.clone();
        *request.uri_mut() = call.uri.clone();
        *request.headers_mut() = call.headers.clone();
        let Upstream { api, credential, .. } = &self.upstream;
        credential.authorize_as(*api, self.auth_style, &mut request, body).await?;
        Ok(request)
    }

    pub(super) async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, ModelError> {
        let response = self.client.request(request.map(Full::new)).await?;
        Ok(response.map(body::gathered))
    }
}

/// Where `route` is served under `base`.
fn endpoint(api: WireApi, base: &Url, route: &Route) -> Url {
    let mut path = base.path().trim_end_matches('/').to_owned();
    if api == WireApi::Gemini && !path.rsplit('/').next().is_some_and(|it| it.starts_with("v1")) {
        // Google's SDKs take the base URL without its version.
        path.push_str("/v1beta");
    }
    if route.dialect == WireApi::Anthropic
        && let Some(location) = path.strip_suffix("/publishers/google")
    {
        path = format!("{location}/publishers/anthropic");
    }
    let suffix = &route.suffix;
    let ends = suffix.match_indices('/').map(|(at, _)| at).chain([suffix.len()]);
    let in_base = ends.rev().find(|end| path.ends_with(&suffix[..*end])).unwrap_or(0);
    let mut url = base.clone();
    url.set_path(&(path + &suffix[in_base..]));
    url
}
