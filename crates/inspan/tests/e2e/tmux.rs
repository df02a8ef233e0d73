//! A real terminal: a window of tmux.

use inspan_testkit::eventually;

use crate::agent_fixture::AgentFixture;

/// A command in a window of tmux.
pub(crate) struct Window<'a>(&'a AgentFixture, &'static str);

impl<'a> Window<'a> {
    pub(crate) fn open(s: &'a AgentFixture, name: &'static str, command: &str) -> Self {
        s.sh(&format!("tmux -f /dev/null new-session -d -s {name} -x 120 -y 36 '{command}; echo EXIT=$?; sleep 999'"));
        Self(s, name)
    }

    pub(crate) fn tmux(&self, command: &str, args: &str) -> String {
        self.0.sh(&format!("tmux {command} -t {} {args}", self.1))
    }

    #[track_caller]
    pub(crate) fn shows(&self, text: &str) {
        eventually(text, || self.tmux("capture-pane", "-pJ -S -").contains(text));
    }

    /// The same, leaving out what has scrolled away.
    #[track_caller]
    pub(crate) fn shows_now(&self, text: &str) {
        eventually(text, || self.tmux("capture-pane", "-p").contains(text));
    }

    pub(crate) fn enter(&self, text: &str) {
        self.0.sh(&format!("tmux set-buffer -- '{text}'"));
        self.tmux("paste-buffer", "-p");
        self.shows(text);
        self.tmux("send-keys", "Enter");
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "The window:\n{}",
                self.0.try_sh(&format!("tmux capture-pane -p -t {}", self.1)).out
            );
        }
    }
}
