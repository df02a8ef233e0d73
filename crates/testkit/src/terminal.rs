//! A command on a pseudo-terminal, as a person runs it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use inspan_sys::process::{self, Signal};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::{TIMEOUT, until};

pub struct Terminal {
    child: Child,
    keyboard: File,
    output: Arc<Mutex<Vec<u8>>>,
    /// How much of the output has been waited for.
    seen: usize,
    emulator: avt::Terminal,
    /// How much of the output the emulator has been given.
    painted: usize,
}

impl Terminal {
    /// The command leads a process group, as a shell's job does.
    pub fn run(mut command: Command, columns: u16) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device =
            rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        tcsetwinsize(&device, Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        command
            .stdin(device.try_clone().unwrap())
            .stdout(device.try_clone().unwrap())
            .stderr(device);
        inspan_sys::process::with_default_signals(&mut command);
        let child = command.env("TERM", "xterm").process_group(0).spawn().unwrap();

        let keyboard = File::from(master);
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let mut source = keyboard.try_clone().unwrap();
        let shown = Arc::clone(&output);
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = source.read(&mut piece) {
                shown.lock().unwrap().extend_from_slice(&piece[..length]);
            }
        });
        let emulator = avt::Terminal::new(columns.into(), 24).unwrap();
        Self { child, keyboard, output, seen: 0, emulator, painted: 0 }
    }

    /// Waits for `text` to be printed, and returns all that was since the last wait.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        until(text, || self.printed(text))
    }

    /// Waits for `text` to be on the screen, however it was painted. It polls often enough for benchmarks.
    #[track_caller]
    pub fn shows(&mut self, text: &str) {
        let start = Instant::now();
        loop {
            let output = self.output.lock().unwrap();
            if let Some(new) = output[self.painted..].utf8_chunks().next() {
                self.emulator.feed(new.valid());
                self.painted += new.valid().len();
            }
            drop(output);
            if self.emulator.screen().visible_rows().any(|line| line.text().contains(text)) {
                return;
            }
            assert!(start.elapsed() < TIMEOUT, "gave up waiting for {text}");
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    fn printed(&mut self, text: &str) -> Option<String> {
        let output = self.output.lock().unwrap();
        let start =
            output[self.seen..].windows(text.len()).position(|window| window == text.as_bytes())?;
        let new = &output[self.seen..][..start + text.len()];
        self.seen += new.len();
        Some(String::from_utf8_lossy(new).into_owned())
    }

    /// Reads no output while `meanwhile` runs, like a slow terminal.
    pub fn while_unread(&self, meanwhile: impl FnOnce()) {
        let _held = self.output.lock().unwrap();
        meanwhile();
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.keyboard, "{line}").unwrap();
    }

    /// Signals the whole job, as Ctrl-C or a closing terminal does.
    pub fn signal(&self, signal: Signal) {
        let group = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process_group(group, signal).unwrap();
    }

    /// `None` if a signal ended it.
    pub fn exit_code(&mut self) -> Option<i32> {
        until("the command to end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.output.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            eprintln!("The terminal:\n{}", String::from_utf8_lossy(&output));
        }
        if let (Ok(None), Ok(Some(child))) = (self.child.try_wait(), process::find(self.child.id()))
        {
            child.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
