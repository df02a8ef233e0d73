//! How a request to a forge or a tracker fails.

use inspan_core::UserError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ForgeError {
    /// An outage, a rate limit or a response that cannot be read. A retry may work.
    #[error("{0}")]
    Transient(String),
    #[error("{message}")]
    Refused { status: u16, message: String },
}

/// The status of a request that was not sent, because the server's certificate is not trusted.
pub(crate) const BAD_CERTIFICATE: u16 = 495;

pub type Result<T, E = ForgeError> = std::result::Result<T, E>;

impl ForgeError {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Transient(_) => None,
            Self::Refused { status, .. } => Some(*status),
        }
    }

    pub(crate) fn mentions(&self, words: &str) -> bool {
        self.to_string().contains(words)
    }
}

impl From<ForgeError> for UserError {
    fn from(error: ForgeError) -> Self {
        match error.status() {
            None => Self::failure(error.to_string(), "try again later"),
            Some(404) => {
                Self::bad_input(error.to_string(), "check the name, and that the token can see it")
            }
            Some(400) => Self::bad_input(error.to_string(), "check the query or the address"),
            Some(BAD_CERTIFICATE) => {
                Self::failure(error.to_string(), "check its address, and SSL_CERT_FILE")
            }
            Some(_) => Self::failure(error.to_string(), "check the token and its permissions"),
        }
    }
}

/// `None` if the server is too old to have the route, or the token may not use it.
pub(crate) fn optional<T>(response: Result<T>) -> Result<Option<T>> {
    match response {
        Err(error) if matches!(error.status(), Some(403 | 404 | 410)) => Ok(None),
        response => response.map(Some),
    }
}
