//! A person's terminal while it is attached to a run's: what is written to it, and the key that
//! detaches it. `attach` and the host agree on these, since either may be the one that holds it.

use inspan_protocol::host::TerminalState;

pub const DETACH_KEY_NAME: &str = "Ctrl-]";
/// As it is sent plainly, and in the two extended keyboard modes that a program may have set.
const DETACH_KEYS: [&str; 3] = ["\x1d", "\x1b[93;5u", "\x1b[27;5;93~"];

/// Undoes what a program may have set, and leaves the cursor at the foot of the screen.
pub const RESET: &str = "\x1b[<u\x1b[>4m\x1b[?1;6;9;1000;1002;1003;1004;1005;1006;1015;1047;2004;2026l\x1b>\x1b(B\
                         \x1b[4l\x1b[?7;25h\x1b[m\x1b[r\x1b[999H\r\n";

/// Scrolls away what the terminal shows, and paints `state` in its place.
pub fn painting(state: &TerminalState) -> String {
    format!("{RESET}{}\x1b[H{}", "\n".repeat(state.rows.into()), state.paint)
}

/// Whether `keys` has the detach key. If so, only what came before it is left.
pub fn cut_at_detach(keys: &mut String) -> bool {
    let detach = DETACH_KEYS.iter().filter_map(|key| keys.find(key)).min();
    detach.inspect(|at| keys.truncate(*at)).is_some()
}
