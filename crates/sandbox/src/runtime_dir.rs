//! The files of one sandbox, which go when it ends.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use inspan_core::sandbox::SandboxBlock;
use inspan_sys::{IoContext, IoError, files};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct SandboxDir(pub PathBuf);

impl SandboxDir {
    /// Has `confined`, which runs its arguments inside.
    pub fn bin(&self) -> PathBuf {
        self.0.join("bin")
    }

    /// Writable inside, under the same path.
    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    /// Where clients send their commands.
    pub(crate) fn socket(&self) -> PathBuf {
        self.0.join("run")
    }

    /// Readable inside. It has the socket that leads to the daemon.
    pub(crate) fn public(&self) -> PathBuf {
        self.0.join("public")
    }

    pub(crate) fn daemon_socket(&self) -> PathBuf {
        self.public().join("daemon")
    }

    /// A script that sends a git-crypt filter's work to the socket beside it.
    pub(crate) fn git_crypt(&self) -> PathBuf {
        self.public().join("git-crypt")
    }

    pub(crate) fn git_crypt_socket(&self) -> PathBuf {
        self.public().join("filters")
    }

    /// For what mounts need: stand-in files, the sandbox's own `/tmp`, and overlays' work.
    #[cfg(target_os = "linux")]
    pub(crate) fn mounts(&self) -> PathBuf {
        self.0.join("mounts")
    }

    /// The hosts that the proxy has refused.
    pub(crate) fn refused(&self) -> BlockedAccessLog {
        BlockedAccessLog::at_end(self.0.join("refused.jsonl"))
    }

    /// The blocks that commands have failed on.
    pub(crate) fn failures(&self) -> BlockedAccessLog {
        BlockedAccessLog::at_end(self.0.join("failures.jsonl"))
    }
}

/// Writes a script that runs `words`, followed by its own arguments.
pub(crate) fn write_script(path: &Path, words: &[String]) -> Result<(), IoError> {
    let start = shlex::try_join(words.iter().map(String::as_str)).map_err(io::Error::other);
    let script = format!("#!/bin/sh\nexec {} \"$@\"\n", start.at("write", path)?);
    let file = fs::File::options().write(true).create(true).truncate(true).mode(0o700).open(path);
    file.and_then(|mut file| file.write_all(script.as_bytes())).at("write", path)
}

/// A list of blocks that several processes append to. It is outside the sandbox.
pub(crate) struct BlockedAccessLog {
    path: PathBuf,
    read: u64,
}

impl BlockedAccessLog {
    fn at_end(path: PathBuf) -> Self {
        Self { read: length(&path), path }
    }

    /// A block that cannot be written down is still refused, so there is no error.
    pub(crate) fn append(&self, blocks: &[SandboxBlock]) {
        let line = |block| serde_json::to_string(block).unwrap_or_default() + "\n";
        let lines: String = blocks.iter().map(line).collect();
        if let Ok(mut file) = files::append(&self.path) {
            let _ = file.write_all(lines.as_bytes());
        }
    }

    /// Those that were added since the last call, each once.
    pub(crate) fn take_new(&mut self) -> Vec<SandboxBlock> {
        let mut text = String::new();
        let _ = fs::File::open(&self.path).and_then(|mut file| {
            file.seek(SeekFrom::Start(self.read))?;
            file.read_to_string(&mut text)
        });
        self.read += text.len() as u64;
        let mut blocks: Vec<SandboxBlock> =
            text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        blocks.sort();
        blocks.dedup();
        blocks
    }
}

fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |found| found.len())
}
