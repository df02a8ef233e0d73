//! What a host reads: frames, a journal, and a terminal's output.

use inspan_host::Screen;
use inspan_host::journal::{self, JournalReplica};
use inspan_protocol::host::{FromHost, LaunchRequest, ToHost};

use crate::assert_round_trips;

pub(crate) fn run(input: &[u8]) {
    let mut screen = Screen::new((20, 4)).expect("a screen");
    for line in input.split_inclusive(|byte| *byte == b'\n') {
        let frame = serde_json::from_slice::<ToHost>(line);
        frame.iter().for_each(assert_round_trips);
        serde_json::from_slice::<FromHost>(line).iter().for_each(assert_round_trips);
        serde_json::from_slice::<LaunchRequest>(line).iter().for_each(assert_round_trips);
        match frame {
            Ok(ToHost::Resize { cols, rows }) => screen.resize((cols % 64 + 2, rows % 16 + 1)),
            _ if line[0] == b'{' => {}
            _ => {
                let _ = screen.feed(&String::from_utf8_lossy(line));
            }
        }
    }
    let state = screen.state();
    assert_eq!(screen.cells().lines.len(), usize::from(state.rows));
    Screen::new((state.cols, state.rows)).expect("a screen").feed(&state.paint);

    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, input).expect("disk space");
    let (seq, _) = journal::before_last(file.path(), 100);
    assert!(journal::read(file.path(), seq).all(|entry| entry.is_ok_and(|entry| entry.seq > seq)));
    JournalReplica::open(file.path()).expect("any journal opens");
}
