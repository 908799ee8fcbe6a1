//! Why a gateway cannot be set up.

use std::io;
use std::path::PathBuf;

/// A configuration that the gateway cannot hold to.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The base URL cannot be called.
    #[error("the model's base URL {0}")]
    BaseUrl(&'static str),
    /// A cost cap was asked for on a model with no price.
    #[error("the model {0:?} has no known price, so a cost cap cannot hold")]
    Unpriced(String),
    /// An option that acts on model traffic was set, with no upstream.
    #[error("{0} needs the model's traffic to pass through the gateway")]
    NoUpstream(&'static str),
    /// The file of extra certificate authorities cannot be used.
    #[error("cannot use the certificates in {}: {cause}", path.display())]
    CaFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The proxy settings cannot be followed, and dialling directly would go round them.
    #[error(transparent)]
    Proxy(agentcore_model::net::NetworkError),
    /// A recording cannot be written.
    #[error("cannot record to {}: {cause}", path.display())]
    Record {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A recording cannot be replayed.
    #[error("cannot replay {}: {cause}", path.display())]
    Replay {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The system gave no random bytes for the session token.
    #[error("cannot make a session token: {0}")]
    Random(io::Error),
}

impl Error {
    /// What the user can do about it.
    pub fn remedy(&self) -> Option<String> {
        let advice = match self {
            Self::BaseUrl(_) => "give --base-url a URL such as https://api.example.com/v1",
            Self::Unpriced(_) => {
                "give its price with --price IN,OUT, in dollars per million tokens"
            }
            Self::NoUpstream(_) => "use an API key or a subscription token, or drop that option",
            Self::CaFile { .. } => "give --ca-file a file of PEM certificates",
            Self::Record { .. } => "give --record a new file, in a directory that you can write to",
            Self::Replay { .. } => "record it again with --record, using the same agent",
            Self::Proxy(error) => return error.remedy(),
            Self::Random(_) => return None,
        };
        Some(advice.to_owned())
    }
}
