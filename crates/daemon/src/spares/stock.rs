//! Keeping each repository's spares at their number.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use inspan_config::Config;
use inspan_core::{CommitId, Environment, MARK_VARIABLE, RUN_HOME_VARIABLE, Refusal, Source, Tree};
use inspan_git::{Git, GitError, Worktree};
use inspan_sys::sweep::Sweep;
use inspan_sys::{At, faults, files, random_token};

use super::{PREFIX, Recipe, Spare, record};
use crate::base::Resolved;
use crate::jobs::worktree_name;
use crate::ports::free_ports;
use crate::scratch::usual_order;
use crate::state::{Daemon, lock};

/// For the task that has just taken a spare to start its agent first.
const COURTESY: Duration = Duration::from_millis(200);
const GRACE: Duration = Duration::from_secs(2);

/// Looks at the start, when the config is edited or a command trusted, and after a task has started.
pub(crate) async fn run(daemon: Arc<Daemon>) {
    loop {
        let (shared, mut world) = (Arc::clone(&daemon), daemon.world.clone());
        let grants = daemon.world().grants.clone();
        let _ = tokio::task::spawn_blocking(move || shared.restock()).await;
        tokio::select! {
            () = daemon.spares.due.notified() => {}
            Ok(()) = world.wait_for(|it| it.grants != grants).map(|it| it.map(drop)) => {}
        }
        tokio::time::sleep(COURTESY).await;
    }
}

impl Daemon {
    fn restock(&self) {
        let (config, mut sources) = (self.config.in_force(), BTreeMap::new());
        lock(&self.spares.errors).clear();
        let mut unusable = Vec::new();
        for path in config.repos_with_spares() {
            match self.usual_source(&config, &path) {
                Some(it) => drop(sources.insert(it.path.clone(), (it, self.environment.clone()))),
                None => unusable.push(path),
            }
        }
        sources.extend(
            self.spares().map(|it| (it.source.path.clone(), (it.source, self.environment.clone()))),
        );
        sources.extend(lock(&self.spares.used).clone());
        for path in unusable.iter().filter(|path| !sources.contains_key(*path)) {
            let cause = "it is no repository, or its base has no commit";
            self.spares
                .fail(path, Refusal::failure(cause, "check its path and `base` in the config"));
        }
        for (path, (mut source, environment)) in sources {
            // The last task's base may have been a branch of no lasting use.
            if let Ok(None) = Git::new(environment.clone()).repo(&source).tip(&source.base) {
                source = self.usual_source(&config, &path).unwrap_or(source);
            }
            if let Err(error) = self.restock_repo(&config, &source, &environment) {
                self.spares.fail(&path, error);
            }
        }
    }

    fn usual_source(&self, config: &Config, path: &Path) -> Option<Source> {
        let git = Git::new(self.environment.clone());
        let base = config.base(path).map(str::to_owned).or_else(|| git.branch_at(path).ok()?)?;
        git.discover(path).ok()?.source(&base).ok()
    }

    fn restock_repo(
        &self,
        config: &Config,
        source: &Source,
        environment: &Environment,
    ) -> Result<(), Refusal> {
        let (wanted, mut kept) = (config.spare_workspaces(&source.path), 0);
        let plan = (wanted > 0).then(|| self.recipe(config, source, environment)).transpose();
        let recipe = plan.as_ref().ok().and_then(Option::as_ref).map(|(recipe, _)| recipe);
        for spare in self.spares().filter(|it| it.source.path == source.path) {
            if spare.is_ready && Some(&spare.recipe) == recipe && kept < wanted {
                kept += 1;
            } else {
                self.throw_away(&spare, environment)?;
            }
        }
        let Some((recipe, commit)) = plan? else { return Ok(()) };
        for made in kept..wanted {
            // A setup may take long, and fewer may be wanted by its end.
            if made >= self.config.in_force().spare_workspaces(&source.path) {
                break;
            }
            if let Some(reason) = self.lack_of_room(0) {
                return Err(Refusal::failure(reason, "free some disk space"));
            }
            let mut spare = self.new_spare(config, source, &recipe, &commit)?;
            if let Err(refusal) = self.make_spare(&mut spare, environment) {
                return self.throw_away(&spare, environment).and(Err(refusal));
            }
        }
        Ok(())
    }

    /// What a task with no flags would have, and the tip of its base.
    fn recipe(
        &self,
        config: &Config,
        source: &Source,
        environment: &Environment,
    ) -> Result<(Recipe, CommitId), Refusal> {
        let order = usual_order(config, source, environment);
        let Resolved { settings, mut tips, .. } =
            self.resolve(config, &order, None, environment)?;
        if !settings.needs.iter().all(|need| self.world().grants.contains(need)) {
            return Err(Refusal::failure("its commands are not trusted yet", "run `inspan trust`"));
        }
        Ok((Recipe::of(&settings), tips.swap_remove(0)))
    }

    fn new_spare(
        &self,
        config: &Config,
        source: &Source,
        recipe: &Recipe,
        commit: &CommitId,
    ) -> Result<Spare, Refusal> {
        let (token, next_task) = (random_token(), self.world().counters.task + 1);
        let dir = self.home.workspaces().join(format!("{PREFIX}{token}"));
        Ok(Spare {
            worktree: dir.join(worktree_name(&source.path)),
            port: free_ports(config.first_port, next_task, &self.taken_ports())?,
            source: source.clone(),
            recipe: recipe.clone(),
            commit: commit.clone(),
            copied: Vec::new(),
            is_ready: false,
            token,
            dir,
        })
    }

    /// Its record comes first, so that whatever a kill leaves of it is found and thrown away.
    fn make_spare(&self, spare: &mut Spare, environment: &Environment) -> Result<(), Refusal> {
        self.keep_record(spare)?;
        let worktree = spare.worktree(self.marked(spare, environment));
        worktree.make_spare()?;
        faults::point("spare-before-setup");
        spare.copied = worktree.copy_in(spare.recipe.copy.first().map_or(&[], Vec::as_slice))?;
        spare
            .recipe
            .setup
            .iter()
            .try_for_each(|script| self.run_script(spare, script, "setup", environment))?;
        worktree.seal_spare().map_err(|error| match error {
            GitError::Unfit(why) => Refusal::failure(
                format!("once one is set up, {why}"),
                "have git ignore what `setup` writes, or turn spares off",
            ),
            other => other.into(),
        })?;
        spare.is_ready = true;
        self.keep_record(spare)
    }

    fn throw_away(&self, spare: &Spare, environment: &Environment) -> Result<(), Refusal> {
        let Some(_hands) = self.hold_spare(&spare.token.0) else { return Ok(()) };
        let world = self.world();
        let mut workspaces = world.tasks.values().filter_map(|task| task.workspace.as_ref());
        if workspaces.any(|workspace| workspace.dir == spare.dir) {
            return Ok(());
        }
        self.keep_record(&Spare { is_ready: false, ..spare.clone() })?;
        if !Sweep::marked(&spare.mark()).end(GRACE) {
            return Err(Refusal::failure("a process of its setup would not die", "end it"));
        }
        for script in spare.recipe.teardown.iter().filter(|_| spare.is_ready) {
            // A broken teardown must not make it impossible to remove.
            let _ = self.run_script(spare, script, "teardown", environment);
        }
        spare.worktree(environment.clone()).remove_spare()?;
        files::remove(&spare.dir)?;
        Ok(files::remove(&self.home.spares().join(&spare.token.0))?)
    }

    fn keep_record(&self, spare: &Spare) -> Result<(), Refusal> {
        let dir = self.home.spares().join(&spare.token.0);
        files::private_dir(&dir)?;
        Ok(files::replace(&record(&dir), &serde_json::to_vec(spare).at("write in", &dir)?)?)
    }

    pub(super) fn marked(&self, spare: &Spare, environment: &Environment) -> Environment {
        let mut environment = environment.clone();
        environment.set(MARK_VARIABLE, spare.mark());
        environment.set(RUN_HOME_VARIABLE, self.home.dir());
        environment
    }
}

impl Spare {
    fn mark(&self) -> String {
        format!("{}-spare", self.token)
    }

    fn worktree(&self, environment: Environment) -> Worktree {
        let tree = Tree::new(self.worktree.clone(), self.commit.clone(), self.commit.clone());
        Git::new(environment).repo(&self.source).worktree(&self.source.base, "", &tree, &self.token)
    }
}
