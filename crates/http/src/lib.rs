//! Builds every client that sends HTTP over the network, so that all honour the same proxy and CA
//! settings. They come from an [`Environment`], because a task's may differ from the daemon's.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use inspan_core::{Environment, UserError};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, blocking};

/// Never reached through a proxy, whatever `NO_PROXY` says.
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// What an environment says about reaching other machines.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct NetworkSettings {
    proxies: Option<Proxies>,
    /// Replaces the system's CA store.
    ca_file: Option<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Proxies {
    http: Option<String>,
    https: Option<String>,
    exceptions: String,
}

impl NetworkSettings {
    /// Reads `SSL_CERT_FILE`, and `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy` in either
    /// case.
    pub fn new(environment: &Environment) -> Self {
        Self {
            proxies: Proxies::new(environment),
            ca_file: environment.path("SSL_CERT_FILE").map(Path::to_owned),
        }
    }

    /// Takes the proxies or the CA file from `fallback` if this has none.
    pub fn or(self, fallback: &Self) -> Self {
        Self {
            proxies: self.proxies.or_else(|| fallback.proxies.clone()),
            ca_file: self.ca_file.or_else(|| fallback.ca_file.clone()),
        }
    }

    /// `timeout` is for a whole request, including the body of its response.
    pub fn client(&self, timeout: Duration) -> reqwest::Result<Client> {
        self.build(|builder| builder.timeout(timeout).build())
    }

    /// Keeps a thread until it is dropped. It must not be made or used in async code.
    pub fn blocking_client(&self, timeout: Duration) -> reqwest::Result<blocking::Client> {
        self.build(|builder| blocking::ClientBuilder::from(builder.timeout(timeout)).build())
    }

    /// Has the proxies, and leaves the root certificates to the caller.
    pub fn builder(&self) -> reqwest::Result<ClientBuilder> {
        // `no_proxy` keeps reqwest from reading this process's own variables.
        let mut builder =
            Client::builder().user_agent(concat!("inspan/", env!("CARGO_PKG_VERSION"))).no_proxy();
        let Some(proxies) = &self.proxies else { return Ok(builder) };
        let exceptions = NoProxy::from_string(&format!("{LOOPBACK},{}", proxies.exceptions));
        if let Some(url) = &proxies.http {
            builder = builder.proxy(Proxy::http(url)?.no_proxy(exceptions.clone()));
        }
        if let Some(url) = &proxies.https {
            builder = builder.proxy(Proxy::https(url)?.no_proxy(exceptions));
        }
        Ok(builder)
    }

    /// The certificates of `SSL_CERT_FILE`. Empty if it is unset or cannot be read.
    pub fn custom_roots(&self) -> Vec<Certificate> {
        let pem = self.ca_file.as_ref().and_then(|file| std::fs::read(file).ok());
        pem.and_then(|pem| Certificate::from_pem_bundle(&pem).ok()).unwrap_or_default()
    }

    fn build<T>(&self, finish: impl Fn(ClientBuilder) -> reqwest::Result<T>) -> reqwest::Result<T> {
        let roots = self.custom_roots();
        if roots.is_empty()
            && let Ok(client) = finish(self.builder()?)
        {
            return Ok(client);
        }
        // A system with no CA store also gets here, and can still use plain HTTP.
        finish(self.builder()?.tls_certs_only(roots))
    }
}

impl Proxies {
    /// `None` if the environment names no proxy.
    fn new(environment: &Environment) -> Option<Self> {
        let variable = |name: &str| {
            let value = environment.text(name).or(environment.text(&name.to_ascii_uppercase()));
            value.map(str::to_owned)
        };
        let http = variable("http_proxy").or_else(|| variable("all_proxy"));
        let https = variable("https_proxy").or_else(|| variable("all_proxy"));
        if http.is_none() && https.is_none() {
            return None;
        }
        Some(Self { http, https, exceptions: variable("no_proxy").unwrap_or_default() })
    }
}

/// The error to show if a client cannot be built.
pub fn bad_settings(error: reqwest::Error) -> UserError {
    UserError::bad_input(
        format!("the proxy or CA settings cannot be used ({})", cause(&error)),
        "check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE",
    )
}

/// Why a request failed, such as "Connection refused". reqwest's own message leaves that out, and
/// has the URL, which may hold a secret.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    match cause.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::status) {
        Some(status) => format!("the server answered {status}"),
        None => cause.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// Answers each request with `status`, and with its first line as the body.
    fn server(status: u16) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = stream.unwrap();
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{}", head[0])
                    .unwrap();
            }
        });
        url
    }

    fn network(variables: &[(&str, &str)]) -> NetworkSettings {
        NetworkSettings::new(
            &variables.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        )
    }

    fn get(network: &NetworkSettings, url: &str) -> Result<String, String> {
        let response = network.blocking_client(Duration::from_secs(30)).unwrap().get(url).send();
        let body = response.and_then(|response| response.error_for_status()?.text());
        body.map_err(|error| cause(&error))
    }

    #[test]
    fn requests_go_through_the_proxy_except_to_loopback() {
        let network = network(&[("HTTP_PROXY", &server(200))]);
        let proxied = get(&network, "http://forge.invalid/a").unwrap();
        assert_eq!(proxied, "GET http://forge.invalid/a HTTP/1.1");
        assert_eq!(get(&network, &server(200)).unwrap(), "GET / HTTP/1.1");
    }

    #[test]
    fn the_fallback_proxy_is_used_only_if_none_is_named() {
        let fallback = network(&[("all_proxy", &server(200))]);
        assert!(get(&network(&[]).or(&fallback), "http://forge.invalid").is_ok());
        let own = network(&[("http_proxy", &server(502))]).or(&fallback);
        assert!(get(&own, "http://forge.invalid").is_err());
    }

    #[test]
    fn the_cause_of_a_failure_leaves_out_the_url() {
        let url = format!("{}/secret", server(503));
        let error = get(&network(&[]), &url).unwrap_err();
        assert_eq!(error, "the server answered 503 Service Unavailable");
    }
}
