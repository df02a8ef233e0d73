//! The full tier: mount, network, PID and IPC namespaces.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use inspan_core::sandbox::SandboxSpec;
use inspan_sys::{IoContext, IoError, faults, files, namespace_syscalls};
use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind,
    mount_change, mount_remount, move_mount, open_tree,
};
use rustix::process::{WaitOptions, getegid, geteuid, waitpid};

use crate::package_caches::Overlay;
use crate::path_rules::{Access, PathRules, TMP};
use crate::{Error, SandboxDir};

const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("ptmx", "pts/ptmx"),
    ("stderr", "/proc/self/fd/2"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
];
/// Root can change the whole machine through these, with no capability.
const KERNEL_SETTINGS: [&str; 4] = ["/proc/bus", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];
const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// A read-only mount does not keep a command from connecting, so every socket is hidden.
pub(crate) fn hide_sockets(path_rules: &mut PathRules, spec: &SandboxSpec) {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let opened: Vec<PathBuf> =
        spec.settings.paths.iter().map(|path| files::resolve(path)).collect();
    // Each connection that a server has accepted is listed under its path too.
    let paths: BTreeSet<&str> =
        table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..])).collect();
    for path in paths.into_iter().map(Path::new) {
        if *path_rules.access_to(path) != Access::Hidden
            && let Ok(path) = path.canonicalize()
            && path.metadata().is_ok_and(|found| found.file_type().is_socket())
            && !opened.iter().any(|open| path.starts_with(open))
        {
            path_rules.entries.insert(path, Access::Hidden);
        }
    }
}

/// Returns in the first process of the new namespaces. This one only waits for that, and exits.
pub(crate) fn enter() -> Result<(), Error> {
    let user = geteuid();
    let group = getegid();
    let with_user = || {
        namespace_syscalls::unshare(true)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))
    };
    let entered = match faults::setting("no-namespaces") {
        Some(_) => Err(io::ErrorKind::PermissionDenied.into()),
        // Root needs no user namespace, in which it would lose its rights over other users' files.
        None if user.is_root() => namespace_syscalls::unshare(false).or_else(|_| with_user()),
        None => with_user(),
    };
    entered.map_err(forbidden("make namespaces"))?;
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    mount_change("/", private).map_err(forbidden("change mounts"))?;
    if let Some(first) = namespace_syscalls::fork().at("start the first process in", "/")? {
        let _ = waitpid(Some(first), WaitOptions::empty());
        std::process::exit(0);
    }
    namespace_syscalls::bring_up_loopback().map_err(forbidden("set up a network"))
}

fn forbidden<E: Into<io::Error>>(action: &str) -> impl FnOnce(E) -> Error {
    move |error| {
        Error::Unsupported(format!("this system does not let inspan {action}: {}", error.into()))
    }
}

/// Whether it could be mounted. Some file systems cannot hold one.
pub(crate) fn mount_overlay(Overlay { at, upper, lower }: Overlay, dir: &SandboxDir) -> bool {
    let work = dir.mounts().join(inspan_sys::digest(at.as_os_str().as_encoded_bytes()));
    let escaped = |path: &Path| {
        path.to_string_lossy().replace('\\', "\\\\").replace(',', "\\,").replace(':', "\\:")
    };
    let lower: Vec<String> = lower.iter().map(|path| escaped(path)).collect();
    // `volatile` keeps the end of the run from flushing the whole disk.
    let options = format!(
        "lowerdir={},upperdir={},workdir={},userxattr,volatile",
        lower.join(":"),
        escaped(upper),
        escaped(&work)
    );
    faults::setting("no-overlays").is_none()
        && files::private_dir(&work).is_ok()
        && CString::new(options)
            .is_ok_and(|options| mount("overlay", at, "overlay", PLAIN, &*options).is_ok())
}

/// What is to be put at a path.
enum MountSource<'a> {
    Tree(OwnedFd),
    /// Only over what is there.
    Cover(OwnedFd),
    EmptyDir,
    EmptyFile,
    Link(&'a Path),
}

/// Makes everything read-only, and then mounts each entry over that.
pub(crate) fn apply(path_rules: &PathRules, dir: &SandboxDir) -> Result<(), Error> {
    let own_tmp = dir.mounts().join("tmp");
    files::private_dir(&own_tmp)?;
    fs::set_permissions(&own_tmp, fs::Permissions::from_mode(0o1777)).at("open", &own_tmp)?;
    // Every source is taken first, as one mount may cover the source of the next.
    let mut mounts = Vec::new();
    for (index, (path, access)) in path_rules.entries.iter().enumerate() {
        let mount = match access {
            Access::Hidden if path == Path::new(TMP) => MountSource::Tree(copy_of(&own_tmp)?),
            Access::Write => MountSource::Tree(copy_of(path)?),
            Access::Read => MountSource::Tree(read_only(path)?),
            Access::Hidden if path.is_dir() => MountSource::EmptyDir,
            Access::Hidden => MountSource::EmptyFile,
            Access::Link(target) => MountSource::Link(target),
            Access::Replaced { text, .. } => {
                let file = dir.mounts().join(index.to_string());
                fs::write(&file, text).at("write", &file)?;
                MountSource::Cover(read_only(&file)?)
            }
        };
        mounts.push((path, mount));
    }
    // A mount point cannot be renamed. These mounts are then covered, so files can be moved across.
    for dir in path_rules.dirs_above_dot_gits() {
        mount_bind(dir, dir).at("mount", dir)?;
    }
    let root = fs::File::open("/").at("open", "/")?;
    namespace_syscalls::set_read_only(root.as_fd()).map_err(forbidden("make mounts read-only"))?;
    mount_devices()?;
    mount_proc()?;
    let mut emptied = Vec::new();
    for (path, what) in mounts {
        match what {
            MountSource::Tree(tree) => attach(&tree, path)?,
            MountSource::Cover(file) if path.is_file() => attach(&file, path)?,
            // Below a hidden directory it must be made, for the links that go in it.
            MountSource::EmptyDir if path.is_dir() || fs::create_dir_all(path).is_ok() => {
                mount("tmpfs", path, "tmpfs", PLAIN, c"mode=755").at("hide", path)?;
                emptied.push(path);
            }
            // A device on a mount that allows none cannot be opened, even by root.
            MountSource::EmptyFile if path.exists() => {
                mount_bind("/dev/null", path).and_then(|()| lock(path)).at("hide", path)?;
            }
            MountSource::Link(target) => {
                let _ = symlink(target, path);
            }
            MountSource::Cover(_) | MountSource::EmptyDir | MountSource::EmptyFile => {}
        }
    }
    Ok(emptied.into_iter().try_for_each(|path| lock(path).at("hide", path))?)
}

fn lock(path: &Path) -> rustix::io::Result<()> {
    mount_remount(path, MountFlags::BIND | MountFlags::RDONLY | PLAIN, "")
}

fn copy_of(path: &Path) -> Result<OwnedFd, Error> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    match open_tree(CWD, path, flags) {
        Err(error @ (rustix::io::Errno::NOSYS | rustix::io::Errno::PERM)) => {
            Err(forbidden("copy mounts")(error))
        }
        copied => Ok(copied.at("mount", path)?),
    }
}

fn read_only(path: &Path) -> Result<OwnedFd, Error> {
    let tree = copy_of(path)?;
    namespace_syscalls::set_read_only(tree.as_fd()).map_err(forbidden("make mounts read-only"))?;
    Ok(tree)
}

/// Below a hidden directory, the place to mount on has to be made first.
fn attach(tree: &OwnedFd, path: &Path) -> Result<(), IoError> {
    if !path.exists() {
        let mode = rustix::fs::fstat(tree).at("mount", path)?.st_mode;
        let made = match rustix::fs::FileType::from_raw_mode(mode) {
            rustix::fs::FileType::Directory => fs::create_dir_all(path),
            _ => fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, "")),
        };
        made.at("mount", path)?;
    }
    move_mount(tree, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).at("mount", path)
}

/// A `/dev` without disks, and without the user's terminals.
fn mount_devices() -> Result<(), Error> {
    let dev = Path::new("/dev");
    let present = DEVICES.map(|name| dev.join(name)).into_iter().filter(|path| path.exists());
    let devices: Vec<_> =
        present.map(|path| Ok((copy_of(&path)?, path))).collect::<Result<_, Error>>()?;
    mount("tmpfs", dev, "tmpfs", MountFlags::NOSUID, c"mode=755")
        .map_err(forbidden("mount /dev"))?;
    devices.iter().try_for_each(|(device, path)| attach(device, path))?;
    for (name, target) in DEVICE_LINKS {
        symlink(target, dev.join(name)).at("create", dev.join(name))?;
    }
    ["pts", "shm"]
        .into_iter()
        .try_for_each(|name| fs::create_dir(dev.join(name)).at("write in", dev))?;
    fs::set_permissions("/dev/shm", fs::Permissions::from_mode(0o1777)).at("write in", dev)?;
    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=0666,mode=620")
        .map_err(forbidden("mount /dev/pts"))
}

fn mount_proc() -> Result<(), Error> {
    mount("proc", "/proc", "proc", PLAIN | MountFlags::NOEXEC, None)
        .map_err(forbidden("mount /proc"))?;
    // For other users it is left whole, as a sandbox inside this one needs.
    for path in KERNEL_SETTINGS
        .map(Path::new)
        .into_iter()
        .filter(|path| geteuid().is_root() && path.exists())
    {
        attach(&read_only(path)?, path)?;
    }
    Ok(())
}
