//! Completing a launch for an agent: its command line, its first messages and its driver.

use inspan_core::agent::{AgentKind, Mode};
use inspan_protocol::host::{LaunchRequest, ProcessProtocol, SymlinkGuardRequest};

use crate::adapter::message_formatting::{escape_command, join_messages};
use crate::launch_inputs::AgentLaunchInputs;
use crate::programs::program_of;
use crate::repo_config::LeftOutSettings;

/// Linux rejects a single argument of 128 KiB.
const ARGUMENT_BYTES: usize = 100 << 10;
/// Marks where the first messages go among the arguments of a terminal agent.
const PLACEHOLDER: &str = "{prompt}";

/// Completes `launch`, which so far has the profile's command and the task's environment and messages.
pub fn prepare_launch(mut run: AgentLaunchInputs, launch: &mut LaunchRequest) {
    let program = program_of(run.agent);
    if let Some(sandbox) = run.sandbox {
        run.session.runs_unasked = run.session.mode >= Mode::Edit;
        run.session.sandbox_tmp = Some(sandbox.tmp.to_owned());
        let needs_guard = run.session.mode != Mode::Bypass
            && program.is_some_and(|program| !program.has_safe_file_tools);
        launch.file_guard = needs_guard.then(SymlinkGuardRequest::default);
        run.add_common_scripts(launch, &sandbox);
    }
    if let Some(program) = program {
        let mut left_out = LeftOutSettings::default();
        (program.prepare)(&mut run, launch, &mut left_out);
        launch.notices.extend(left_out.notices());
    }
    let in_terminal = run.in_terminal();
    let has_prompt = launch.argv.iter().any(|word| word == PLACEHOLDER);
    if in_terminal && (has_prompt || program.is_some()) && !launch.messages.is_empty() {
        add_prompt_argument(&run, launch);
    }
    let AgentLaunchInputs { agent, mut session, by_person, .. } = run;
    launch.driver = match program {
        Some(_) if in_terminal => ProcessProtocol::HookedTerminal { session, by_person },
        Some(program) if program.adapter.is_some() => {
            ProcessProtocol::Native { program: program.info.name.to_owned(), session }
        }
        Some(program) => {
            session.program = Some(program.info.name.to_owned());
            ProcessProtocol::Acp(session)
        }
        None if agent.kind == AgentKind::Terminal => ProcessProtocol::Terminal { has_prompt },
        None if agent.kind == AgentKind::Command => ProcessProtocol::Command,
        None => ProcessProtocol::Acp(session),
    };
}

/// Passes the first messages as one argument, because typing them in could answer a dialog.
fn add_prompt_argument(run: &AgentLaunchInputs, launch: &mut LaunchRequest) {
    let mut prompt = join_messages(&launch.messages);
    if prompt.len() > ARGUMENT_BYTES || prompt.contains('\0') {
        let file = run.add_file(launch, "message.md", prompt);
        prompt = format!("Your message is in {file}. Read it and do as it says.");
    }
    match launch.argv.iter_mut().find(|word| *word == PLACEHOLDER) {
        Some(placeholder) => *placeholder = prompt,
        None => launch.argv.extend(["--".to_owned(), escape_command(&prompt)]),
    }
}
