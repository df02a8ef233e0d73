//! Starting an agent so that its own file tools, which are outside the sandbox, follow no symlink out
//! of the directories that its commands can write.

use std::io;
use std::process::Child;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use inspan_core::sandbox::SandboxSpec;

use crate::{Error, SandboxDir};

type SpawnFn = Box<dyn FnOnce() -> io::Result<Child> + Send>;

/// A thread that waits to start one program. The guard applies to that thread and all that it starts.
pub struct GuardedAgentSpawner {
    start: Sender<SpawnFn>,
    child: Receiver<io::Result<Child>>,
}

impl GuardedAgentSpawner {
    /// What has one of `hidden_names`, in those directories, seems to the agent not to exist.
    pub fn new(
        spec: &SandboxSpec,
        dir: &SandboxDir,
        hidden_names: Vec<String>,
    ) -> Result<Self, Error> {
        let (result_sender, result) = mpsc::channel();
        let (start, starts) = mpsc::channel::<SpawnFn>();
        let (child_sender, child) = mpsc::channel();
        let spec = spec.clone();
        let dir = dir.clone();
        thread::spawn(move || {
            if result_sender.send(guard_this_thread(&spec, &dir, hidden_names)).is_ok()
                && let Ok(start) = starts.recv()
            {
                let _ = child_sender.send(start());
            }
        });
        result.recv().map_err(|_| Error::Killed)??;
        Ok(Self { start, child })
    }

    pub fn spawn(
        self,
        start: impl FnOnce() -> io::Result<Child> + Send + 'static,
    ) -> io::Result<Child> {
        self.start.send(Box::new(start)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        self.child.recv().map_err(io::Error::other)?
    }
}

#[cfg(target_os = "linux")]
fn guard_this_thread(
    spec: &SandboxSpec,
    dir: &SandboxDir,
    hidden_names: Vec<String>,
) -> Result<(), Error> {
    use inspan_sys::{IoContext, faults, files};

    use crate::os_backends::syscall_guards::{self, PathResolver, SymlinkGuard};

    if faults::setting("no-file-tool-guard").is_some() {
        return Err(Error::Unsupported("a test has turned it off".to_owned()));
    }
    let own = [&spec.workspace, &dir.tmp(), &dir.mounts(), &spec.state, &spec.shared];
    let writable = own.into_iter().map(|dir| files::resolve(dir)).collect();
    rustix::thread::set_no_new_privs(true).at("guard the file tools in", &spec.workspace)?;
    let worktrees = spec.repos.iter().map(|repo| files::resolve(&repo.worktree)).collect();
    let started_at = files::next_timestamp(&spec.workspace).at("write to", &spec.workspace)?;
    let dot_git_targets = files::resolve(&inspan_git::DotGitSymlink::targets_dir(spec));
    let resolver = PathResolver { writable, hidden_names, worktrees, dot_git_targets, started_at };
    syscall_guards::apply(vec![Box::new(SymlinkGuard::new(resolver))])
}

#[cfg(not(target_os = "linux"))]
fn guard_this_thread(_: &SandboxSpec, _: &SandboxDir, _: Vec<String>) -> Result<(), Error> {
    Err(Error::Unsupported("only Linux lets inspan check system calls".to_owned()))
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::path::Path;
    use std::process::{Command, Stdio};

    use inspan_core::sandbox::{SandboxAllowances, SandboxPurpose, SandboxWorktree, Tier};
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use tempfile::TempDir;

    use super::*;

    /// `work` has a directory `in`, and symlinks to that, to its `.git` and to `secret` beside it.
    fn directories() -> TempDir {
        let root = tempfile::tempdir().unwrap();
        for (dir, text) in [("work/in", "plain"), ("work/.git", "git"), ("secret", "DECOY")] {
            fs::create_dir_all(root.path().join(dir)).unwrap();
            fs::write(root.path().join(dir).join("file"), text).unwrap();
        }
        for (link, target) in [("near", "in"), ("git", ".git"), ("out", "../secret")] {
            symlink(target, root.path().join("work").join(link)).unwrap();
        }
        root
    }

    fn start(root: &Path, script: &str) -> Child {
        let spec = SandboxSpec {
            tier: Tier::Full,
            purpose: SandboxPurpose::Work,
            settings: SandboxAllowances::default(),
            workspace: root.join("work"),
            repos: vec![SandboxWorktree {
                worktree: root.join("work"),
                checkout: root.join("checkout"),
                git_dir: root.join("checkout/.git"),
                added_from: None,
                token: inspan_sys::random_token(),
                entry: None,
                base: "main".to_owned(),
            }],
            is_read_only: false,
            port: 0,
            state: root.join("state"),
            shared: root.join("shared"),
            private: Vec::new(),
            readable: Vec::new(),
            named: Vec::new(),
            daemon_socket: None,
        };
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", script])
            .current_dir(&spec.workspace)
            .env_clear()
            .stdout(Stdio::piped());
        command.env("PATH", "/usr/bin:/bin").stderr(Stdio::null());
        let guard =
            GuardedAgentSpawner::new(&spec, &SandboxDir(root.join("run")), Vec::new()).unwrap();
        guard.spawn(move || command.spawn()).unwrap()
    }

    fn output(child: Child) -> String {
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    }

    /// Prints the name of each use of the directory `$d` that works.
    const USES: &str = r#"
        for use in 'cat $d/file' 'ls $d/' 'env -C $d cat file' 'cat /proc/self/cwd/$d/file' \
            'chmod 600 $d/file' 'touch -d 2001-01-01 $d/file' 'truncate -s 1 $d/file' 'ln $d/file $d/second' \
            'mkdir $d/dir' 'mv $d/file $d/moved' 'cp /dev/null $d/file' 'rm $d/file'; do
            if eval "$use" >/dev/null; then printf '%s ' "${use%% *}"; fi
        done"#;

    #[test]
    fn a_symlink_is_followed_only_if_it_stays_in_the_workspace() {
        let all = "cat ls env cat chmod touch truncate ln mkdir mv cp rm ";
        for (dir, allowed) in [("in", all), ("near", all), ("out", ""), ("git", "")] {
            let root = directories();
            assert_eq!(output(start(root.path(), &format!("d={dir}; {USES}"))), allowed, "{dir}");
        }
    }

    #[test]
    fn a_symlinks_text_is_never_changed_and_is_refused_if_a_command_could_have_made_it_lead_out() {
        let root = directories();
        let script = "ln -s ../near in/up; ln -s ../secret new; ln -s near/../in unsure
            for link in near in/up new unsure near/up; do readlink $link || echo refused; done";
        assert_eq!(output(start(root.path(), script)), "in\n../near\nrefused\nrefused\nrefused\n");
    }

    #[test]
    fn a_symlink_that_led_out_from_the_start_can_be_read_until_it_is_moved() {
        let root = directories();
        symlink("../../secret", root.path().join("work/in/out")).unwrap();
        let script = "readlink out in/out; mv in moved; readlink moved/out || echo refused";
        assert_eq!(output(start(root.path(), script)), "../secret\n../../secret\nrefused\n");
    }

    #[test]
    fn the_symlink_that_stands_for_dot_git_is_followed_only_by_that_name() {
        let root = directories();
        let target = root.path().join("state/dot-git/target");
        fs::create_dir_all(target.with_file_name("")).unwrap();
        fs::write(&target, "gitdir").unwrap();
        symlink(&target, root.path().join("work/in/.git")).unwrap();
        let script = "cat in/.git; ln -s in/.git other; cat other || echo ' refused'";
        assert_eq!(output(start(root.path(), script)), "gitdir refused\n");
    }

    #[test]
    fn a_new_file_has_the_callers_umask() {
        let root = directories();
        let script = "umask 077; : >file; mkdir dir; stat -c %a file dir";
        assert_eq!(output(start(root.path(), script)), "600\n700\n");
    }

    #[test]
    fn a_file_outside_can_be_used_by_its_own_name() {
        let root = directories();
        let script = "cat ../secret/file; mv in/file ../secret/moved; cd ../secret; cat moved";
        assert_eq!(output(start(root.path(), script)), "DECOYplain");
    }

    #[test]
    fn a_directory_that_keeps_turning_into_a_symlink_never_leads_out() {
        let root = directories();
        let script =
            "for _ in $(seq 150); do cat in/file; env -C in cat file; cp /dev/null in/new; done";
        let mut child = start(root.path(), script);
        let [dir, link] = ["work/in", "work/out"].map(|name| root.path().join(name));
        while child.try_wait().unwrap().is_none() {
            renameat_with(CWD, &dir, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
        assert!(!output(child).contains("DECOY"));
        assert!(!root.path().join("secret/new").exists());
    }
}
