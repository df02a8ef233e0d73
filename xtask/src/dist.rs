//! The release archive: the binary, completions, man pages and licences.

use std::fs;
use std::process::Command;

use anyhow::Result;
use inspan_sys::files;

use crate::{host, output};

/// Each shell, and where it looks below a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/inspan"),
    ("fish", "share/fish/vendor_completions.d/inspan.fish"),
    ("zsh", "share/zsh/site-functions/_inspan"),
];
const DOCUMENTS: [&str; 3] = ["LICENSE-APACHE", "LICENSE-MIT", "README.md"];

/// It is laid out as a prefix, so that unpacking it into one installs it.
pub(crate) fn run() -> Result<()> {
    let inspan = crate::release()?;
    let platform = host()?;
    let dist = crate::target_dir().join("dist");
    let name = format!("inspan-{}-{platform}", env!("CARGO_PKG_VERSION"));
    let prefix = dist.join(&name);
    files::remove(&prefix)?;
    let place = |path: &str| {
        let path = prefix.join(path);
        fs::create_dir_all(path.with_file_name("")).map(|()| path)
    };
    fs::copy(&inspan, place("bin/inspan")?)?;
    for (shell, path) in COMPLETIONS {
        fs::write(
            place(path)?,
            output(Command::new(&inspan).env_clear().args(["completions", shell]))?,
        )?;
    }
    output(Command::new(&inspan).env_clear().arg("man").arg(prefix.join("share/man/man1")))?;
    for document in DOCUMENTS {
        fs::copy(crate::root().join(document), place(&format!("share/doc/inspan/{document}"))?)?;
    }
    let archive = format!("{name}.tar.gz");
    output(Command::new("tar").args(["-czf", &archive, &name]).current_dir(&dist))?;
    files::remove(&prefix)?;
    println!("{}", files::resolve(&dist.join(archive)).display());
    Ok(())
}
