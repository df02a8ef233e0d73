//! A person's terminal while it is attached to a run: painting it, and the detach key. Both
//! `attach` and the host use this, since either may hold the terminal.

use inspan_protocol::host::TerminalState;

pub const DETACH_KEY_NAME: &str = "Ctrl-]";
/// The key's plain form, and its forms in the two extended keyboard modes.
const DETACH_KEYS: [&str; 3] = ["\x1d", "\x1b[93;5u", "\x1b[27;5;93~"];

/// Undoes what a program may have set, and leaves the cursor at the foot of the screen.
pub const RESET: &str = "\x1b[<u\x1b[>4m\x1b[?1;6;9;1000;1002;1003;1004;1005;1006;1015;1047;2004;2026l\x1b>\x1b(B\
                         \x1b[4l\x1b[?7;25h\x1b[m\x1b[r\x1b[999H\r\n";

/// Scrolls away what the terminal shows, and paints `state` in its place.
pub fn painting(state: &TerminalState) -> String {
    format!("{RESET}{}\x1b[H{}", "\n".repeat(state.rows.into()), state.paint)
}

/// Truncates `keys` at the detach key. Returns whether there was one.
pub fn cut_at_detach(keys: &mut String) -> bool {
    let Some(at) = DETACH_KEYS.iter().filter_map(|key| keys.find(key)).min() else { return false };
    keys.truncate(at);
    true
}
