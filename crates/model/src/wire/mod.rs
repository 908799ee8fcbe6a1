//! The wire APIs without I/O: bytes in, values out.
//!
//! A client uses [`Codec`] and [`Decoder`]. A proxy uses [`route`], [`auth_header`], [`Observer`]
//! and [`error_body`]. Both classify failures with [`ModelError::from_http`](crate::ModelError::from_http).

mod auth;
mod classify;
mod decode;
mod encode;
mod error_body;
mod frames;
pub(crate) mod json;
mod names;
mod observer;
mod replay;
mod route;

pub use auth::{AuthStyle, CREDENTIAL_HEADERS, auth_header, presented_key};
pub use decode::{Decoder, Limits};
pub(crate) use encode::Fragment;
pub use encode::{Codec, EncodedRequest};
pub use error_body::error_body;
#[cfg(feature = "scripted")]
pub(crate) use error_body::error_kind;
pub use frames::AWS_EVENT_STREAM;
#[cfg(feature = "scripted")]
pub(crate) use frames::write_aws_frame;
pub use observer::{Observation, Observer};
pub use route::{Route, RouteKind, route};
