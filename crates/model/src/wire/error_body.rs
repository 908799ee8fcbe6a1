//! Error bodies in each API's own shape.

use bytes::Bytes;
use http::StatusCode;
use serde_json::json;

use crate::WireApi;
use crate::api::Dialect;

/// The JSON body with which `api` reports an error, so that its clients show `message`.
/// An empty `code` stands for the one that the API uses with `status`.
pub fn error_body(api: WireApi, status: StatusCode, code: &str, message: &str) -> Bytes {
    let code = if code.is_empty() { error_kind(api, status) } else { code };
    let body = match Dialect::from(api) {
        Dialect::Anthropic => json!({"type": "error", "error": {"type": code, "message": message}}),
        Dialect::Chat | Dialect::Responses => {
            json!({"error": {"message": message, "type": code, "param": null, "code": code}})
        }
        Dialect::Mistral => json!({"object": "error", "message": message, "type": code}),
        Dialect::Gemini => {
            json!({"error": {"code": status.as_u16(), "message": message, "status": code}})
        }
        Dialect::Bedrock => json!({"message": message, "__type": code}),
        Dialect::Pi => json!({"error": {"message": message, "code": code}}),
    };
    body.to_string().into()
}

/// What `api` calls an error with `status`.
pub(crate) fn error_kind(api: WireApi, status: StatusCode) -> &'static str {
    let [anthropic, openai, google, aws] = match status.as_u16() {
        401 => {
            ["authentication_error", "invalid_api_key", "UNAUTHENTICATED", "AccessDeniedException"]
        }
        403 => {
            ["permission_error", "permission_denied", "PERMISSION_DENIED", "AccessDeniedException"]
        }
        404 => ["not_found_error", "not_found", "NOT_FOUND", "ResourceNotFoundException"],
        429 => {
            ["rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED", "ThrottlingException"]
        }
        503 | 529 => [
            "overloaded_error",
            "server_is_overloaded",
            "UNAVAILABLE",
            "ServiceUnavailableException",
        ],
        500.. => ["api_error", "server_error", "INTERNAL", "InternalServerException"],
        _ => [
            "invalid_request_error",
            "invalid_request_error",
            "INVALID_ARGUMENT",
            "ValidationException",
        ],
    };
    match Dialect::from(api) {
        Dialect::Anthropic => anthropic,
        Dialect::Gemini => google,
        Dialect::Bedrock => aws,
        _ => openai,
    }
}
