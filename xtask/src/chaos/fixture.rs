//! What the chaos run works on: a home and a repository on small disks, and a second repository
//! that lands through pull requests.

use std::cell::Cell;
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use inspan_testkit::{GiteaServer, TestHome, TmpfsDisk, eventually};

const CONFIG: &str = r#"
agent = "chaos"
auto_land = true
crash_retries = 100000
retry_delay = "0s"
check_rounds = 100
review_rounds = 100
check = 'sh "$ROOT/run.sh" check'
[notify]
command = ["sh", "-c", 'echo "$INSPAN_STATE $INSPAN_TEXT" >>"$ROOT/records/notified"']
[agents.chaos]
kind = "command"
command = ["sh", "-c", 'exec sh "$ROOT/run.sh" work']
"#;

/// The keys that an earlier release lacks, or has another meaning for.
const NEWER_CONFIG: &str = r#"
sandbox = true
min_free_disk = "0B"
poll_every = "500ms"
ci_wait = "0s"
ci_settle = "0s"
"#;

const ROUTED: &str = r#"
[[steps]]
kind = "choose"
paths = { look = "look", skip = "best-of" }

[[steps]]
name = "look"
kind = "work"
mode = "read-only"

[[steps]]
flow = "best-of"
"#;

pub(super) struct ChaosFixture {
    disks: [TmpfsDisk; 2],
    home: TestHome,
    /// It has a test home of its own, so that no kill reaches it.
    gitea: Option<(GiteaServer, TestHome)>,
    inspan: PathBuf,
    has_earlier_release: Cell<bool>,
}

impl ChaosFixture {
    pub(super) fn new(inspan: &Path, earlier: Option<&Path>, has_gitea: bool) -> Result<Self> {
        let mut home = TestHome::new(inspan);
        ensure!(home.path("bin/flock").exists(), "the chaos run needs `flock`, from util-linux");
        let gitea = has_gitea.then(|| start_gitea(inspan, &mut home)).transpose()?;
        home.program("repo/.git/hooks/pre-commit", "git diff --cached --stat");
        home.write("home/flows/routed.toml", ROUTED);
        home.write("user/.config/git/ignore", "*.tmp\n");
        home.write("run.sh", include_str!("run.sh"));
        home.sh("mkdir ../records; echo staged >a; git add a; echo unstaged >>a; rm b; echo mine >untracked");
        let fixture = Self {
            disks: ["home", "repo"].map(|dir| TmpfsDisk::under(&home, dir, 256)),
            home,
            gitea,
            inspan: inspan.to_owned(),
            has_earlier_release: Cell::new(true),
        };
        match earlier {
            Some(earlier) => fixture.install(earlier, CONFIG)?,
            None => fixture.upgrade()?,
        }
        Ok(fixture)
    }

    /// Installs the binary that is being tested.
    pub(super) fn upgrade(&self) -> Result<()> {
        let mut config = format!("sandbox_caches = [{:?}]", self.path("records"));
        config += NEWER_CONFIG;
        config += CONFIG;
        if let Some((server, _)) = &self.gitea {
            config += &format!("[forges.'{}']\nkind = 'gitea'", server.host);
        }
        self.has_earlier_release.set(false);
        self.install(&self.inspan, &config)
    }

    /// The binary is copied, so that a build during a long run does not replace it.
    fn install(&self, binary: &Path, config: &str) -> Result<()> {
        fs::copy(binary, self.path("bin/inspan.new"))?;
        fs::rename(self.path("bin/inspan.new"), self.path("bin/inspan"))?;
        self.configure(config);
        Ok(())
    }

    pub(super) fn has_earlier_release(&self) -> bool {
        self.has_earlier_release.get()
    }

    pub(super) fn has_forge(&self) -> bool {
        self.gitea.is_some()
    }

    pub(super) fn disk(&self, choice: usize) -> &TmpfsDisk {
        &self.disks[choice % self.disks.len()]
    }

    /// A schedule and a goal, which both fire every minute. The goal has its first round now.
    pub(super) fn add_schedules(&self) {
        self.sh("inspan schedule add '* * * * *' scheduled
                 echo goal >../goal
                 inspan goal add goal --file ../goal --cron '* * * * *' \\
                     --metric 'ls | grep -c ^step-' --better higher
                 inspan goal run goal || test $? = 5");
    }

    pub(super) fn pause_schedules(&self) {
        self.sh("inspan schedule pause 1; inspan goal pause goal");
    }
}

impl Deref for ChaosFixture {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
    }
}

/// Gives `sandbox` the repository `pulls`, whose remote is on the new server.
fn start_gitea(inspan: &Path, home: &mut TestHome) -> Result<(GiteaServer, TestHome)> {
    let machine = TestHome::new(inspan);
    let programs = PathBuf::from(std::env::var("INSPAN_E2E_PROGRAMS")?);
    for name in ["gitea", "unshare"] {
        machine.link(name, &programs.join(name).canonicalize()?);
    }
    let server = GiteaServer::start(&machine, &["owner"]);
    let token = &server.tokens[0].1;
    home.set("GITEA_TOKEN", token);
    home.new_repo("pulls");
    let remote = format!("{}/owner/pulls.git", server.host);
    home.sh(&format!(
        "cd ../pulls; git remote add origin http://{remote}
         git push -q http://owner:{token}@{remote} main"
    ));
    let clone = format!("git clone -q --mirror http://owner:{token}@{remote} ../mirror");
    eventually("the push", || home.try_sh(&clone).code == 0);
    Ok((server, machine))
}
