//! The file that keeps the terminal board's unsent text.

use std::io::Write;
use std::path::PathBuf;

use inspan_board::tui::UnsentText;
use inspan_core::text;
use inspan_sys::files;

use crate::client::Client;

pub(super) struct UnsentTextFile {
    path: PathBuf,
    /// What this board last read or wrote.
    known: UnsentText,
}

impl UnsentTextFile {
    /// Each machine has its own, because the ids of tasks differ.
    pub(super) fn open(client: &Client) -> (Self, UnsentText) {
        let machine = client.ssh.as_ref().map(|ssh| format!("-{}", text::slug(&ssh.destination)));
        let path = client.home.dir().join(format!("drafts{}.json", machine.unwrap_or_default()));
        let mut file = Self { path, known: UnsentText::default() };
        file.known = file.read();
        let unsent = file.known.clone();
        (file, unsent)
    }

    fn read(&self) -> UnsentText {
        let text = std::fs::read(&self.path).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    /// This is called as a person types, so it does not wait for the disk. If it fails, the drafts
    /// last only while the board is open.
    pub(super) fn save(&mut self, unsent: &UnsentText) {
        if *unsent == self.known {
            return;
        }
        let mut all = self.read();
        all.merge(&std::mem::replace(&mut self.known, unsent.clone()), unsent);
        let _ = files::private_dir(&self.path.with_file_name(""));
        if let Ok(mut file) = files::append(&self.path) {
            let _ = file.set_len(0).and_then(|()| file.write_all(&serde_json::to_vec(&all)?));
        }
    }
}
