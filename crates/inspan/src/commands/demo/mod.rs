//! `demo`: the real pipeline, with a scripted agent, in a scratch repository and home.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::signals::Signals;
use inspan_board::is_redundant;
use inspan_core::ask::AskKind;
use inspan_core::event::{Event, EventKind};
use inspan_core::spec::CheckFlag;
use inspan_core::task::State;
use inspan_core::{Environment, TaskId, UserError};
use inspan_protocol::api::{Action, ActionResult, DaemonStatus, EventsQuery, TaskRequest};
use inspan_protocol::board::WebRequest;
use inspan_sys::process::{self, Signal};
use inspan_sys::{Home, IoContext, files};
use serde_json::json;
use tokio::signal::unix::SignalKind;

use super::{board, web};
use crate::client::{Client, url};
use crate::printer::{BOLD, DIM, PLAIN, Printer, paint};
use crate::render::log::describe_event;
use crate::{Exit, ExitResult};

const PROMPTS: [&str; 4] =
    ["Add a farewell", "Greet in French", "Greet in German", "Write a README"];

const FILES: [(&str, &str); 3] = [
    ("languages.txt", "English\n"),
    ("greet.sh", "echo Hello\n"),
    (
        "check.sh",
        "for script in *.sh; do sh -n \"$script\" || exit 1; done\necho 'Every script parses.'\n",
    ),
];

struct Demo {
    root: PathBuf,
    client: Client,
    out: Printer,
}

/// Where the user answers the asks. With none, the demo answers them itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DemoInterface {
    Board,
    Web,
}

pub(crate) async fn demo(
    user_environment: Environment,
    demo_board: Option<DemoInterface>,
    out: Printer,
) -> ExitResult {
    if demo_board == Some(DemoInterface::Board) && !board::has_terminal() {
        return Err(UserError::bad_input(
            "the board needs a terminal",
            "run it in one, or use --web",
        ));
    }
    let mut stop_signals = Signals::watch([SignalKind::hangup(), SignalKind::terminate()])?;
    let mut interrupt = Signals::watch([SignalKind::interrupt()])?;
    let scratch = tempfile::Builder::new()
        .prefix("inspan-demo-")
        .tempdir()
        .at("write in", std::env::temp_dir())?;
    let root = files::resolve(scratch.path());
    let mut environment = Environment::default();
    environment.set("PATH", user_environment.get("PATH").unwrap_or_default());
    environment.set("HOME", &root);
    environment.set("GIT_CONFIG_NOSYSTEM", "1");
    let demo = Demo { client: Client::new(Home::at(&root.join("home")), environment), root, out };

    // In an interactive demo, Ctrl-C is the normal way to end.
    let interrupted = if demo_board.is_some() { Exit::Success } else { Exit::Detached };
    let outcome = tokio::select! {
        shown = demo.show(demo_board, &user_environment) => shown.map(|()| Exit::Success),
        // The board has its own key for quitting, and may be running a shell that uses Ctrl-C.
        _ = interrupt.recv(), if demo_board != Some(DemoInterface::Board) => Ok(interrupted),
        () = stop_signals.recv() => Ok(Exit::Detached),
    };
    // Only a daemon can stop the runs, and the demo may have killed it. So start one.
    if demo.client.home.database().exists() {
        demo.client.get::<DaemonStatus>("/v1/daemon").await?;
        demo.client.stop(true).await?;
    }
    demo.client.home.forget_alias();
    scratch.close().at("remove", &demo.root)?;
    demo.say(
        "The scratch repository and home are gone. For a real task: inspan run PROMPT --check CMD",
    );
    outcome
}

impl Demo {
    async fn show(
        &self,
        demo_board: Option<DemoInterface>,
        user_environment: &Environment,
    ) -> Result<(), UserError> {
        self.say(
            "The agent here is a scripted stand-in, with no model, account or network.\n\
             The daemon, hosts, worktrees, checks and landings are real.",
        );
        self.set_up()?;
        let mut ids = Vec::new();
        for prompt in PROMPTS {
            let mut request = TaskRequest {
                prompt: Some(prompt.into()),
                repos: vec![self.repo()],
                ..TaskRequest::default()
            };
            request.flags.check = Some(CheckFlag::Command("sh check.sh".into()));
            let acted: ActionResult = self.client.post("/v1/tasks", request).await?;
            ids.extend(acted.tasks.iter().map(|task| task.row.id));
        }
        if demo_board.is_none() {
            return self.autoplay(ids).await;
        }
        self.end_long_turn()?;
        if demo_board == Some(DemoInterface::Board) {
            board::open(&self.client, Some(self.repo())).await?;
            return Ok(());
        }
        let request =
            WebRequest { listen: Some((Ipv4Addr::LOCALHOST, 0).into()), ..WebRequest::default() };
        let desktop = if self.out.json { None } else { Some(user_environment) };
        web::open(&self.client, request, desktop, self.out).await?;
        self.say("Ctrl-C ends the demo.");
        std::future::pending().await
    }

    /// Approves the tasks in the user's place, and follows them until they land.
    async fn autoplay(&self, ids: Vec<TaskId>) -> Result<(), UserError> {
        for id in &ids[..3] {
            self.client.wait_for_task(*id, |task| !task.asks.is_empty()).await?;
        }
        self.client
            .wait_for_task(ids[3], |task| !task.runs.is_empty() || !task.asks.is_empty())
            .await?;
        let seen = self.print_events(0, None).await?;

        let DaemonStatus { pid, .. } = self.client.get("/v1/daemon").await?;
        self.say(&format!(
            "Task {} is in mid-turn. The demo now kills the daemon (pid {pid}) with SIGKILL.",
            ids[3]
        ));
        if let Ok(Some(daemon)) = process::identify(pid) {
            process::signal(&daemon, Signal::KILL);
        }
        self.end_long_turn()?;
        self.say("The next command starts a new daemon. The demo approves in your place; two of the tasks conflict.");
        self.client
            .act(Action::Approve {
                tasks: ids[..3].to_vec(),
                commit: None,
                confirm: false,
                waive: Vec::new(),
                message: None,
            })
            .await?;
        self.print_events(seen, Some(ids.clone())).await?;

        let mut tasks = Vec::new();
        for id in ids {
            tasks.push(self.client.wait_for_task(id, |task| task.settled).await?);
        }
        let log = self.git(&["log", "--format=%h %s"])?;
        self.say("Each task landed as one checked commit on main:");
        let report = json!({"agent": "scripted", "tasks": tasks, "commits": log.lines().collect::<Vec<_>>()});
        self.out.data(&report, |_| paint(PLAIN, log.trim_end()));
        Ok(())
    }

    /// Prints the events after `seq`. Given `open` tasks, it follows until they are done.
    async fn print_events(
        &self,
        seq: u64,
        mut open: Option<Vec<TaskId>>,
    ) -> Result<u64, UserError> {
        let mut query = EventsQuery { after: seq, task: None, follow: open.is_some() };
        let mut stream = self.client.stream();
        while open.as_ref().is_none_or(|open| !open.is_empty())
            && let Some(Event { seq, task, kind: what, .. }) =
                stream.next(|| url("/v1/events", &query)).await?
        {
            query.after = seq;
            if !is_redundant(&what)
                && !matches!(what, EventKind::Committed { .. } | EventKind::Cleaned { .. })
            {
                let label = paint(DIM, format!("task {task}:"));
                self.out.line(&format!("  {label} {}", describe_event(&what, "")));
            }
            match (what, &mut open) {
                (EventKind::AskOpened { kind: AskKind::Approval, .. }, Some(_)) => {
                    self.client
                        .act(Action::Approve {
                            tasks: vec![task],
                            commit: None,
                            confirm: false,
                            waive: Vec::new(),
                            message: None,
                        })
                        .await?;
                }
                (EventKind::AskOpened { kind, question, .. }, _) if kind != AskKind::Approval => {
                    return Err(UserError::failure(
                        format!("the demo is stuck: {question}"),
                        "run `inspan doctor`",
                    ));
                }
                (EventKind::State { state: State::Done, .. }, Some(open)) => {
                    open.retain(|id| *id != task)
                }
                _ => {}
            }
        }
        Ok(query.after)
    }

    fn set_up(&self) -> Result<(), UserError> {
        inspan_git::Git::new(self.client.environment.clone()).version()?;
        let write = |path: &Path, text: &str| fs::write(path, text).at("write", path);
        files::private_dir(&self.repo())?;
        self.client.home.create()?;
        write(&self.root.join("agent.sh"), include_str!("agent.sh"))?;
        write(self.client.home.config(), include_str!("config.toml"))?;
        write(
            &self.root.join(".gitconfig"),
            "[user]\nname = inspan demo\nemail = demo@example.com\n",
        )?;
        FILES.iter().try_for_each(|(name, text)| write(&self.repo().join(name), text))?;
        self.git(&["init", "--initial-branch=main"])?;
        self.git(&["add", "."])?;
        self.git(&["commit", "-m", "Say hello"])?;
        Ok(())
    }

    /// The agent of the last task waits for this file.
    fn end_long_turn(&self) -> Result<(), UserError> {
        Ok(fs::write(self.root.join("go-on"), "").at("write in", &self.root)?)
    }

    fn repo(&self) -> PathBuf {
        self.root.join("greetings")
    }

    fn git(&self, args: &[&str]) -> Result<String, UserError> {
        let mut git = Command::new("git");
        git.args(args).current_dir(self.repo()).env_clear().envs(self.client.environment.iter());
        let output = git.output().at("run git in", self.repo())?;
        if !output.status.success() {
            let message = String::from_utf8_lossy(&output.stderr);
            return Err(UserError::failure(message, "run `inspan doctor`"));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn say(&self, text: &str) {
        self.out.line(&format!("\n{}", paint(BOLD, text)));
    }
}
