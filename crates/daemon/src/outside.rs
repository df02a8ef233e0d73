//! Reading a task's open pull requests and blockers, and writing to its issue. It reports what it
//! sees, and chooses nothing.

use std::sync::Arc;

use inspan_core::{Environment, Observation, OutsideNews, Refusal, Task, Tiding, Trouble};
use inspan_forge::ForgeError;
use inspan_git::Git;
use inspan_sys::faults;

use crate::executor::Watched;
use crate::state::Daemon;

/// Lasts for as long as the task has such business.
pub(crate) async fn tend(daemon: Arc<Daemon>, mut watched: Watched) {
    // What makes it worth another look at once.
    let agenda = |task: &Task| {
        let heads: Vec<_> = task.pulls().map(|pull| pull.pushed.clone()).collect();
        (heads, task.tidings().count() + task.outside.told.len(), task.environment.clone())
    };
    loop {
        let task = Arc::clone(&watched.borrow_and_update());
        let (id, before) = (task.id, agenda(&task));
        let news = daemon.offload(move |daemon| daemon.go_outside(&task)).await;
        let news = news.unwrap_or_else(|refusal| {
            let trouble = Some(Trouble::from(Failure::Setup(refusal)));
            let is_new = trouble != watched.borrow().outside.trouble;
            Vec::from_iter(is_new.then_some(OutsideNews::Trouble(trouble)))
        });
        for news in news {
            daemon.engine.observe(id, Observation::Outside(news)).await;
        }
        let change = watched.wait_for(|task| agenda(task) != before);
        let pause = daemon.config.in_force().poll_every;
        if tokio::time::timeout(pause, change).await.is_ok_and(|change| change.is_err()) {
            return;
        }
    }
}

/// Why a forge or a tracker did not do what was asked.
pub(crate) enum Failure {
    /// Its address or its token is not known.
    Setup(Refusal),
    Service(ForgeError),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Setup(refusal)
    }
}

impl From<ForgeError> for Failure {
    fn from(error: ForgeError) -> Self {
        Self::Service(error)
    }
}

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Setup(it) => {
                Self { message: format!("{it}: {}", it.remedy), needs_person: true }
            }
            Failure::Service(it) => {
                Self { message: it.to_string(), needs_person: it.status().is_some() }
            }
        }
    }
}

impl Daemon {
    fn go_outside(&self, task: &Task) -> Result<Vec<OutsideNews>, Refusal> {
        let (environment, mut news) = (self.environment_of(task)?, Vec::new());
        let unread = self.read_outside(task, &environment, &mut news).err();
        // A tracker that is down holds up no pull request.
        let untold = self.tell_issue(task, &environment, &mut news).err();
        let trouble = unread.map(Trouble::from).or(untold.filter(|_| task.is_final()));
        news.extend((trouble != task.outside.trouble).then_some(OutsideNews::Trouble(trouble)));
        Ok(news)
    }

    fn read_outside(
        &self,
        task: &Task,
        environment: &Environment,
        news: &mut Vec<OutsideNews>,
    ) -> Result<(), Failure> {
        for (index, pull) in task.open_pulls() {
            let source = &task.order.repos[index];
            let repo = Git::new(environment.clone()).repo(source);
            let project =
                self.project(&repo, source.remote.as_deref().unwrap_or_default(), environment)?;
            let sight = Box::new(project.read_pull(pull, &source.base)?);
            if pull.sight.as_ref() != Some(&sight) {
                news.push(OutsideNews::Sight { url: pull.url.clone(), sight });
            }
        }
        let blockers = &task.order.blockers;
        if let Some(issue) =
            task.order.issue.as_ref().filter(|_| !blockers.is_empty() && !task.is_final())
        {
            let open = self.services(environment).tracker_of(issue)?.blockers(&issue.name)?;
            let gone = blockers.iter().filter(|it| open.iter().all(|open| open.key() != it.key()));
            let gone: Vec<_> = gone.cloned().collect();
            if !gone.is_empty() {
                news.push(OutsideNews::Unblocked(gone));
            }
        }
        Ok(())
    }

    fn tell_issue(
        &self,
        task: &Task,
        environment: &Environment,
        news: &mut Vec<OutsideNews>,
    ) -> Result<(), Trouble> {
        let Some(issue) = &task.order.issue else { return Ok(()) };
        for tiding in task.tidings() {
            let tell = || {
                Ok::<_, Failure>(
                    self.services(environment).tracker_of(issue)?.update(&issue.name, &tiding)?,
                )
            };
            let refusal = match tell().map_err(Trouble::from) {
                Err(trouble) if !trouble.needs_person => return Err(trouble),
                told => told.err().map(|trouble| trouble.message),
            };
            if tiding != Tiding::Started {
                faults::point("issue-after-telling");
            }
            news.push(OutsideNews::Told { tiding, refusal });
        }
        Ok(())
    }
}
