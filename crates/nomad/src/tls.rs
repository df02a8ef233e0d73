//! TLS, by the variables that Nomad's own CLI reads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inspan_core::Refusal;
use inspan_sys::files;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

pub(crate) struct Tls {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl Tls {
    pub(crate) fn new(
        host: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Refusal> {
        let roots = roots(&variable)?;
        let provider = Arc::new(aws_lc_rs::default_provider());
        let credulous = Arc::new(Credulous(provider.signature_verification_algorithms));
        let config =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.map_err(|error| Refusal::failure(error.to_string(), "report this"))?;
        let config =
            match variable("NOMAD_SKIP_VERIFY").map(|it| it.to_ascii_lowercase()).as_deref() {
                Some("1" | "t" | "true") => {
                    config.dangerous().with_custom_certificate_verifier(credulous)
                }
                _ => config.with_root_certificates(roots),
            };
        let config = match (variable("NOMAD_CLIENT_CERT"), variable("NOMAD_CLIENT_KEY")) {
            (Some(chain), Some(file)) => {
                let key = PrivateKeyDer::from_pem_file(&file)
                    .map_err(|it| unusable(file.as_ref(), &it))?;
                let config = config.with_client_auth_cert(certificates(chain.as_ref())?, key);
                config.map_err(|error| unusable(file.as_ref(), &error))?
            }
            _ => config.with_no_client_auth(),
        };
        let name = variable("NOMAD_TLS_SERVER_NAME").unwrap_or_else(|| host.to_owned());
        let name = name.clone().try_into().map_err(|_| {
            Refusal::bad_input(
                format!("`{name}` cannot name a server"),
                "check NOMAD_TLS_SERVER_NAME",
            )
        })?;
        Ok(Self { connector: Arc::new(config).into(), name })
    }

    pub(crate) async fn connect(&self, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        self.connector.connect(self.name.clone(), socket).await
    }
}

/// The authorities that the variables name, or else the public ones.
fn roots(variable: &impl Fn(&str) -> Option<String>) -> Result<RootCertStore, Refusal> {
    let authorities: Vec<PathBuf> = match (variable("NOMAD_CACERT"), variable("NOMAD_CAPATH")) {
        (Some(file), _) => vec![file.into()],
        (None, dir) => dir.iter().flat_map(|dir| files::children(dir.as_ref())).collect(),
    };
    let mut roots = RootCertStore::empty();
    if authorities.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    for file in &authorities {
        roots.add_parsable_certificates(certificates(file)?);
    }
    Ok(roots)
}

/// Takes any certificate for the server's, as NOMAD_SKIP_VERIFY asks.
#[derive(Debug)]
struct Credulous(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Refusal> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|it| unusable(file, &it))
}

fn unusable(file: &Path, error: &dyn std::error::Error) -> Refusal {
    Refusal::bad_input(
        format!("cannot use {} for TLS: {error}", file.display()),
        "give the NOMAD_ variable the full path of a PEM file",
    )
}
