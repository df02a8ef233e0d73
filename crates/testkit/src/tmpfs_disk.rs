//! Disks that really fill. They need a mount namespace of the test's own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use crate::TestHome;

/// A small file system in memory.
pub struct TmpfsDisk(PathBuf);

impl TmpfsDisk {
    /// Its name in the table of mounts.
    pub const SOURCE: &str = "test-disk";

    /// Moves a directory of the test home onto a disk of its own.
    pub fn under(home: &TestHome, dir: &str, mebibytes: u32) -> Self {
        home.sh(&format!("cd $ROOT; mv {dir} moved; mkdir {dir}"));
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={mebibytes}m,mode=700"), Self::SOURCE]);
        assert!(mount.arg(home.path(dir)).status().unwrap().success());
        home.sh(&format!("cd $ROOT; cp -a moved/. {dir}; rm -r moved"));
        Self(home.path(dir))
    }

    /// Takes up all but `free` bytes.
    pub fn fill(&self, free: u64) {
        let mut filler = File::create(self.filler()).unwrap();
        std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err();
        filler.set_len(filler.metadata().unwrap().len() - free).unwrap();
    }

    pub fn free(&self) {
        fs::remove_file(self.filler()).unwrap();
    }

    fn filler(&self) -> PathBuf {
        self.0.join("filler.ignored")
    }
}

impl Drop for TmpfsDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
