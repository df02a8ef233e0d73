//! TLS settings, from the variables that Nomad's own CLI reads.

use std::path::{Path, PathBuf};

use inspan_core::{Environment, UserError};
use inspan_sys::files;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, ClientBuilder, Identity, Url};

/// `default_roots` apply if Nomad's variables name none, and the system's if those are empty too.
/// `url` is changed to the one that requests must use.
pub(crate) fn configure(
    mut builder: ClientBuilder,
    url: &mut Url,
    default_roots: Vec<Certificate>,
    environment: &Environment,
) -> Result<ClientBuilder, UserError> {
    if let Some(roots) = roots(environment)? {
        builder = builder.tls_certs_only(roots);
    } else if !default_roots.is_empty() {
        builder = builder.tls_certs_only(default_roots);
    }
    let skip_verify = environment.text("NOMAD_SKIP_VERIFY").unwrap_or_default();
    if matches!(skip_verify.to_ascii_lowercase().as_str(), "1" | "t" | "true") {
        builder = builder.tls_danger_accept_invalid_certs(true);
    }
    if let Some(chain) = environment.text("NOMAD_CLIENT_CERT").map(Path::new)
        && let Some(key) = environment.text("NOMAD_CLIENT_KEY").map(Path::new)
    {
        let pem = [read(chain)?, read(key)?].join(&b'\n');
        builder =
            builder.identity(Identity::from_pem(&pem).map_err(|error| unusable(key, &error))?);
    }
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    if let Some(name) = environment.text("NOMAD_TLS_SERVER_NAME").filter(|name| *name != host) {
        // reqwest verifies the URL's host. So the URL gets the name, which resolves to the real host.
        // An IP address would not be resolved, and a proxy would look the name up itself.
        if url.set_host(Some(name)).is_err() || url.domain().is_none() {
            return Err(UserError::bad_input(
                format!("`{name}` is not a host name"),
                "set NOMAD_TLS_SERVER_NAME to a name in the certificate, such as server.global.nomad",
            ));
        }
        builder = builder.dns_resolver(FixedHostResolver(host)).no_proxy();
    }
    Ok(builder)
}

/// Resolves every name to the addresses of one host.
struct FixedHostResolver(String);

impl Resolve for FixedHostResolver {
    fn resolve(&self, _: Name) -> Resolving {
        let lookup = tokio::net::lookup_host((self.0.clone(), 0));
        Box::pin(async { Ok(Box::new(lookup.await?) as Addrs) })
    }
}

/// `None` if the variables name no file.
fn roots(environment: &Environment) -> Result<Option<Vec<Certificate>>, UserError> {
    let files: Vec<PathBuf> =
        match (environment.text("NOMAD_CACERT"), environment.text("NOMAD_CAPATH")) {
            (Some(file), _) => vec![file.into()],
            (None, Some(dir)) => files::children(dir.as_ref()).collect(),
            (None, None) => Vec::new(),
        };
    let mut roots = Vec::new();
    for file in &files {
        let bundle = Certificate::from_pem_bundle(&read(file)?);
        roots.extend(bundle.map_err(|error| unusable(file, &error))?);
    }
    Ok((!files.is_empty()).then_some(roots))
}

fn read(file: &Path) -> Result<Vec<u8>, UserError> {
    std::fs::read(file).map_err(|error| unusable(file, &error))
}

fn unusable(file: &Path, error: &(dyn std::error::Error + 'static)) -> UserError {
    UserError::bad_input(
        format!("cannot use {} for TLS: {}", file.display(), inspan_http::cause(error)),
        "give the NOMAD_ variable the full path of a PEM file",
    )
}
