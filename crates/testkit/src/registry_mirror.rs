//! A mirror of the registries of pip, npm and cargo, on loopback.

use std::fs;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use inspan_sys::files;
use serde_json::{Value, json};

use crate::mock_model::read_request;
use crate::{CommandOutput, TestHome};

/// A placeholder for the mirror's address in its files.
const ADDRESS: &str = "{mirror}";

/// A directory of packages.
#[derive(Clone)]
pub struct RegistryMirror(pub PathBuf);

impl RegistryMirror {
    /// Where wheels go.
    pub fn wheels(&self) -> PathBuf {
        fs::create_dir_all(self.0.join("wheels")).unwrap();
        self.0.join("wheels")
    }

    /// `manifest` needs a `name` and a `version`.
    pub fn add_npm_package(&self, mut manifest: Value, tarball: &Path) {
        let [name, version] =
            ["name", "version"].map(|key| manifest[key].as_str().unwrap().to_owned());
        let file = format!("tarballs/{name}-{version}.tgz");
        self.write(&file, &fs::read(tarball).unwrap());
        manifest["dist"] = json!({"tarball": format!("{ADDRESS}/{file}")});
        let index = format!("npm/{name}");
        let known = fs::read(self.0.join(&index)).ok();
        let mut all =
            known.map_or(json!({"name": name}), |text| serde_json::from_slice(&text).unwrap());
        all["versions"][&version] = manifest;
        self.write(&index, all.to_string().as_bytes());
    }

    /// `entry` is a line of cargo's index, which needs no checksum.
    pub fn add_crate(&self, mut entry: Value, archive: &Path) {
        let [name, version] = ["name", "vers"].map(|key| entry[key].as_str().unwrap().to_owned());
        self.write(&format!("crates/{name}/{version}/download"), &fs::read(archive).unwrap());
        entry["cksum"] =
            json!(CommandOutput::of(Command::new("sha256sum").arg(archive)).ends(0).out[..64]);
        let index = format!("index/{}", name.to_lowercase());
        let known = fs::read_to_string(self.0.join(&index)).unwrap_or_default();
        self.write(&index, format!("{known}{entry}\n").as_bytes());
    }

    fn write(&self, path: &str, contents: &[u8]) {
        fs::create_dir_all(self.0.join(path).parent().unwrap()).unwrap();
        fs::write(self.0.join(path), contents).unwrap();
    }

    /// Serves it until the process ends, and names it in the settings of the test home's user.
    pub fn serve(&self, home: &TestHome) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        home.write("user/.config/pip/pip.conf", format!("[global]\nindex-url = {url}/simple\n"));
        home.write(
            "user/.npmrc",
            format!("registry={url}/npm/\nupdate-notifier=false\naudit=false\n"),
        );
        home.write(
            "user/.cargo/config.toml",
            format!(
                "[source.crates-io]\nreplace-with = 'mirror'\n[source.mirror]\nregistry = 'sparse+{url}/index/'\n"
            ),
        );
        let mirror = self.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mirror = mirror.clone();
                let url = url.clone();
                std::thread::spawn(move || mirror.answer(&stream, &url));
            }
        });
    }

    fn answer(&self, mut stream: &TcpStream, url: &str) -> io::Result<()> {
        let target =
            read_request(stream)?.0.replace("%2f", "/").replace("%2F", "/").replace("%2B", "+");
        let found = if target.contains("..") {
            None
        } else {
            self.find(target.trim_start_matches('/'), url)
        };
        let status = if found.is_some() { 200 } else { 404 };
        let (kind, body) = found.unwrap_or(("text/plain", Vec::new()));
        let length = body.len();
        let head = format!("content-type: {kind}\r\ncontent-length: {length}\r\nconnection: close");
        write!(stream, "HTTP/1.1 {status} Mirror\r\n{head}\r\n\r\n")?;
        stream.write_all(&body)
    }

    /// The content type and the body of the response.
    fn find(&self, path: &str, url: &str) -> Option<(&'static str, Vec<u8>)> {
        let read = |path: &str| fs::read(self.0.join(path)).ok();
        Some(match path.split_once('/')? {
            // pip skips the files of other projects.
            ("simple", _) => {
                let link = |wheel: PathBuf| {
                    let name = wheel.file_name().unwrap().display();
                    format!("<a href='/wheels/{name}'>{name}</a>\n")
                };
                (
                    "text/html",
                    files::children(&self.0.join("wheels")).map(link).collect::<String>().into(),
                )
            }
            ("npm", _) => (
                "application/json",
                String::from_utf8(read(path)?).ok()?.replace(ADDRESS, url).into(),
            ),
            ("index", "config.json") => {
                ("application/json", json!({"dl": format!("{url}/crates")}).to_string().into())
            }
            ("index", rest) => {
                ("text/plain", read(&format!("index/{}", rest.rsplit('/').next()?))?)
            }
            _ => ("application/octet-stream", read(path)?),
        })
    }
}
