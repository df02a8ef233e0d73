//! Terminal agents, beside the same programs in tmux: memory, echo and throughput.

use std::io::{Read, Write};
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pty_process::Size;
use pty_process::blocking::{Command, Pty};

use super::fixture::{AGENT, BenchFixture};
use super::report::{Figure, Target, growth, median, row};
use super::resource_usage::{pss, timed};

const TMUX: &str = "tmux -S $ROOT/tmux -f $ROOT/tmux.conf";
/// Each fills a row of 120 columns.
const LINE_BYTES: usize = 120;
const ECHO: &str = "stty raw -echo; echo READY; exec cat";
/// Prints the file each time that it is given a line.
const DRAIN: &str =
    "stty -echo; echo READY; while read -r file; do cat $ROOT/$file; echo DRAINED; done";

pub(super) fn run(inspan: &Path) -> Result<()> {
    let (ours, theirs) = memory(inspan, 100)?;
    let (few, _) = memory(inspan, 10)?;
    let each = |total: f64| Figure::Bytes(total / 100.0);
    let beside = |figure: Option<Figure>| figure.map(|figure| ("tmux", figure));
    row(
        "Memory: each of 100 terminal hosts, with 2000 full lines",
        each(ours),
        beside(theirs.map(each)),
        Target::Ratio(1.0),
    );
    growth("memory of 100 terminal hosts", Figure::Bytes(ours), Figure::Bytes(few));

    let (ours, theirs) = both(inspan, ECHO, 501, |viewer| viewer.until_shown("x", "x"))?;
    row("Key echo, attached", ours, beside(theirs), Target::Ratio(1.2));
    let drain = |file: &'static str| {
        both(inspan, DRAIN, 3, move |viewer| viewer.until_shown(file, "DRAINED"))
    };
    let (ours, theirs) = drain("100\r")?;
    let (tenth, _) = drain("10\r")?;
    row("Draining 100 MB, attached", ours, beside(theirs), Target::Ratio(0.75));
    growth("draining 100 MB", ours, tenth);
    Ok(())
}

/// A fixture whose terminal agent is `program`, and whether tmux is installed.
fn fixture(inspan: &Path, program: &str) -> Result<(BenchFixture, bool)> {
    let profile = "[agents.shown]\nkind = 'terminal'\nquiet_after = '1h'\ncommand = ['sh', '-c', 'exec sh $ROOT/program', '{prompt}']";
    let fixture = BenchFixture::new(inspan, 3, profile)?;
    fixture.write("program", program);
    fixture.write("tmux.conf", "set -g status off\nset -g default-shell /bin/sh\n");
    let has_tmux = fixture.link_if_installed("tmux");
    Ok((fixture, has_tmux))
}

fn lines(count: usize) -> String {
    (0..count).map(|n| format!("{n:08} {}\n", "lorem ipsum".repeat(10))).collect()
}

/// The memory of all the hosts, and that of tmux's server.
fn memory(inspan: &Path, count: usize) -> Result<(f64, Option<f64>)> {
    let (fixture, has_tmux) = fixture(inspan, &format!("cat $ROOT/lines; {AGENT}"))?;
    fixture.write("lines", lines(2_036));
    fixture.start_many(count, "--agent shown")?;
    if has_tmux {
        for _ in 0..count {
            fixture.sh(&format!("{TMUX} new-session -d -x 120 -y 36 sh $ROOT/program"));
            fixture.await_starts(1)?;
        }
    }
    let hosts = fixture.hosts(count)?;
    let server = has_tmux.then(|| fixture.sh(&format!("{TMUX} display -p '#{{pid}}'")));
    // Let the last of the output be read.
    std::thread::sleep(Duration::from_secs(1));
    Ok((pss(&hosts), server.map(|pid| pid.parse()).transpose()?.map(|pid| pss(&[pid]))))
}

/// The median time of `work` through `inspan attach`, and through tmux, in turn.
fn both(
    inspan: &Path,
    program: &str,
    repeats: usize,
    work: impl Fn(&mut NullTerminal) -> Result<()>,
) -> Result<(Figure, Option<Figure>)> {
    let (fixture, has_tmux) = fixture(inspan, program)?;
    if program == DRAIN {
        for megabytes in [10, 100] {
            fixture.write(&megabytes.to_string(), lines(megabytes * 1_000_000 / LINE_BYTES));
        }
    }
    fixture.live_run(fixture.add("a task", "--agent shown"));
    let mut viewers = vec![NullTerminal::open(&fixture, "inspan attach 1")?];
    if has_tmux {
        viewers
            .push(NullTerminal::open(&fixture, &format!("{TMUX} new-session sh $ROOT/program"))?);
    }
    let mut times = vec![Vec::new(); viewers.len()];
    for _ in 0..repeats {
        for (viewer, times) in viewers.iter_mut().zip(&mut times) {
            viewer.rest()?;
            times.push(timed(|| work(viewer))?);
        }
    }
    let mut figures = times.into_iter().map(median);
    Ok((figures.next().context("nothing was measured")?, figures.next()))
}

/// A terminal that draws nothing, and so keeps up with anything.
struct NullTerminal {
    pty: Pty,
    child: Child,
}

impl NullTerminal {
    fn open(fixture: &BenchFixture, script: &str) -> Result<Self> {
        let (pty, device) = pty_process::blocking::open()?;
        let model = fixture.command("sh");
        pty.resize(Size::new(36, 120))?;
        let variables = model.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let command = Command::new("/bin/sh")
            .args(["-c", &format!("exec {script}")])
            .env_clear()
            .envs(variables);
        let child = command
            .env("TERM", "xterm-256color")
            .current_dir(fixture.path("repo"))
            .spawn(device)?;
        let mut viewer = Self { pty, child };
        viewer.until_shown("", "READY")?;
        std::thread::sleep(Duration::from_secs(1));
        Ok(viewer)
    }

    /// Pauses as a typist does, and discards whatever has been drawn meanwhile.
    fn rest(&mut self) -> Result<()> {
        std::thread::sleep(Duration::from_millis(5));
        while rustix::io::ioctl_fionread(&self.pty)? > 0 {
            self.pty.read(&mut [0; 4096]).map(drop)?;
        }
        Ok(())
    }

    fn until_shown(&mut self, keys: &str, text: &str) -> Result<()> {
        self.pty.write_all(keys.as_bytes())?;
        let mut seen = String::new();
        let mut piece = [0; 4096];
        while !seen.contains(text) {
            let length = self.pty.read(&mut piece)?;
            ensure!(length > 0, "the terminal has closed");
            seen.drain(..seen.floor_char_boundary(seen.len().saturating_sub(text.len())));
            seen += &String::from_utf8_lossy(&piece[..length]);
        }
        Ok(())
    }
}

impl Drop for NullTerminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
