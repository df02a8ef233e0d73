//! Starting pi. It has no permission prompts, so an extension puts each tool call to inspan. Other
//! extensions are not looked for, since a repository's would run unasked.

use inspan_protocol::host::Launch;
use serde_json::Value;

use super::{Invocation, add};

impl Invocation<'_> {
    pub(super) fn pi(&self, launch: &mut Launch) {
        let wrapper = Value::from(self.wrapper().unwrap_or_default());
        let gate = include_str!("../pi/gate.js").replace("\"WRAPPER\"", &wrapper.to_string());
        let gate = self.add_file(launch, "inspan-gate.js", gate);
        add(&mut launch.argv, "--mode rpc --no-extensions");
        let briefing = self.briefing();
        let options = [
            ("--extension", Some(gate.as_str())),
            ("--append-system-prompt", Some(briefing.as_str())),
            ("--model", self.session.model.as_deref()),
            ("--thinking", self.effort),
            ("--session", self.session.resumes.as_deref()),
        ];
        let given = options.into_iter().filter_map(|(flag, value)| Some([flag, value?]));
        launch.argv.extend(given.flatten().map(str::to_owned));
    }
}
