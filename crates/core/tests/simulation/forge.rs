//! A forge and its team, reduced to one pull request for each task.

use inspan_core::*;

use crate::Sim;
use crate::site::{Site, commit, files_of, repos};

/// The truth about a task's newest pull request.
pub(crate) struct Hosted {
    number: u64,
    sight: Sight,
    /// Whether its head is not the task's own.
    is_overtaken: bool,
}

fn feedback(id: u32) -> Feedback {
    Feedback { id: id.to_string(), source: "ci".to_owned(), text: String::new() }
}

impl Hosted {
    fn at(number: u64, head: CommitId) -> Self {
        let (pending, failed, comments) = (vec!["ci".to_owned()], Vec::new(), Vec::new());
        let (fate, fit, base) = (Fate::Open, Fit::Fits, commit((0, [0; 2])));
        let sight = Sight {
            fate,
            head,
            base,
            moved_to: None,
            fit,
            hold: None,
            approvals: 0,
            passed: Vec::new(),
            pending,
            failed,
            comments,
        };
        Self { number, sight, is_overtaken: false }
    }
}

impl Site {
    fn merge(&mut self, task: &Task) {
        let sight = &mut self.pull.as_mut().unwrap().sight;
        sight.fate = Fate::Merged(None);
        repos(task).into_iter().for_each(|repo| self.landings[repo].push(files_of(&sight.head).0));
    }
}

impl Sim {
    pub(crate) fn publish(&mut self, task: &Task, site: &mut Site) -> Outcome {
        site.assert_has_evidence(task, None);
        let (head, known) = (task.heads().remove(0), task.pulls().next().is_some());
        let is_left = |it: &Hosted| task.outside.former_pulls.contains(&it.number.to_string());
        match site.pull.as_mut().filter(|it| !is_left(it)) {
            Some(it) if it.is_overtaken && known => return Outcome::Overtaken(0),
            Some(it) if it.sight.fate != Fate::Open || it.sight.head == head => {}
            Some(it) => *it = Hosted::at(it.number, head),
            None => site.pull = Some(Hosted::at(self.rng.u64(..), head)),
        }
        let found = site.pull.as_ref().map(|it| (it.number, it.number.to_string()));
        Outcome::Published([found].into_iter().chain(task.trees().skip(1).map(|_| None)).collect())
    }

    pub(crate) fn take_in(site: &mut Site) -> Outcome {
        let hosted = site.pull.as_mut().unwrap();
        (hosted.is_overtaken, site.files) = (false, Some(files_of(&hosted.sight.head)));
        Outcome::TookIn { theirs: hosted.sight.head.clone(), conflicts: Vec::new() }
    }

    pub(crate) fn merge(&mut self, task: &Task, site: &mut Site) -> Outcome {
        let head = task.heads().remove(0);
        assert!(task.settings.pull.merge.is_some() && task.pulls().all(|it| it.pushed == head));
        if self.mishap(4) {
            return Outcome::Merging(Merging::Refused("protected".into()));
        }
        let mut sight = site.pull.as_ref().unwrap().sight.clone();
        sight.comments.retain(|comment| task.pulls().all(|it| !it.heard.contains(&comment.id)));
        if sight.is_green(&head) {
            site.merge(task);
            sight.fate = Fate::Merged(None);
        }
        Outcome::Merging(Merging::Seen(Box::new(sight)))
    }

    /// Something happens on the forge, and is seen. In calm weather, it is what lets the task end.
    pub(crate) fn stir_forge(&mut self, id: TaskId) {
        let (task, luck) = (self.world.tasks[&id].clone(), self.rng.u32(..16));
        let site = self.sites.get_mut(&id).unwrap();
        let Some(hosted) = site.pull.as_mut().filter(|_| task.open_pulls().next().is_some()) else {
            return;
        };
        self.works += 1;
        let (sight, is_left_to_team) = (&mut hosted.sight, task.settings.pull.merge.is_none());
        match if self.is_stormy { luck } else { 15 } {
            _ if sight.fate != Fate::Open => {}
            0..3 => (sight.pending, sight.failed) = (Vec::new(), vec![feedback(self.works)]),
            3..6 => sight.comments.push(feedback(self.works)),
            6..8 => {
                let head = commit((self.works, files_of(&sight.head).1));
                *hosted = Hosted { is_overtaken: true, ..Hosted::at(hosted.number, head) };
            }
            8 => sight.fit = Fit::Conflicts,
            9 => sight.fate = Fate::Closed,
            10 => site.merge(&task),
            _ if !sight.passed.is_empty() && sight.failed.is_empty() && is_left_to_team => {
                site.merge(&task)
            }
            _ => {
                (sight.passed, sight.fit, sight.pending, sight.failed) =
                    (vec!["ci".to_owned()], Fit::Fits, Vec::new(), Vec::new())
            }
        }
        let hosted = site.pull.as_ref().unwrap();
        let news = OutsideNews::Sight {
            url: hosted.number.to_string(),
            sight: Box::new(hosted.sight.clone()),
        };
        self.feed(Input::Observation(id, Observation::Outside(news)));
    }
}
