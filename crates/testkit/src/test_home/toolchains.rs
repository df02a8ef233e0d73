//! Puts this machine's Python, Node.js and Rust on a test home's `PATH`.

use std::path::PathBuf;
use std::process::Command;

use inspan_sys::files;

use super::{CommandOutput, TestHome};

/// The programs that can be linked straight from `PATH`, as no version manager wraps them.
const PROGRAMS: [&str; 7] = ["as", "cc", "gzip", "ld", "npm", "sha256sum", "tar"];

impl TestHome {
    /// Links the real programs, as a version manager's shims would not work with another `HOME`.
    pub fn link_toolchains(&self) {
        let ask = |program: &str, args: &[&str]| {
            PathBuf::from(
                CommandOutput::of(Command::new(program).args(args)).ends(0).out.trim_end(),
            )
        };
        let rust = ask("rustc", &["--print", "sysroot"]).join("bin");
        let managed = [
            (
                "python3",
                files::resolve(&ask("python3", &["-c", "import sys; print(sys.executable)"])),
            ),
            ("node", ask("node", &["--print", "process.execPath"])),
            ("cargo", rust.join("cargo")),
            ("rustc", rust.join("rustc")),
            ("rustdoc", rust.join("rustdoc")),
        ];
        let path = std::env::var_os("PATH");
        let plain =
            PROGRAMS.map(|name| (name, files::find_program(name, path.as_deref()).expect(name)));
        for (name, program) in managed.into_iter().chain(plain) {
            if !self.path("bin").join(name).exists() {
                self.link(name, &program);
            }
        }
    }
}
