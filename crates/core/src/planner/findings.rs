//! What follows from a review, an agent's or a person's.

use super::editor::Editor;
use super::letters;
use crate::{Cause, Finding, Happening, Purpose, Remark, Review, Ruling, text};

/// A blocking finding that this many reviews in a row have named is not going to be mended unaided.
const STUBBORN: u32 = 3;
const FINDINGS_KEPT: usize = 300;
const WORDS_BYTES: usize = 8 << 10;

impl Editor<'_> {
    pub(super) fn reviewed(&mut self, Review { ruling, remarks, words }: Review) {
        let (step, words) =
            (self.task.step_name().map(str::to_owned), text::head(&words, WORDS_BYTES));
        let (heads, findings) = (self.task.heads(), remarks.len());
        self.emit(Happening::Reviewed { verdict: ruling, heads, findings });
        let listed = text::bullets(remarks.iter().map(Remark::describe));
        let account = format!("{words}\n\n{listed}").trim().to_owned();
        self.record_review(step, remarks);
        match ruling {
            Ruling::Approve => {
                self.hand_on(Some(account));
                self.pass_review();
            }
            // More work is coming, and will be reviewed in its turn.
            Ruling::Escalate if self.task.is_sent_back() => {}
            Ruling::Escalate => {
                let heads = text::commits(&self.task.heads());
                let question = format!("The reviewer leaves {heads} to you. Approve it?");
                self.ask(Cause::Escalated, question, Some(account));
            }
            Ruling::Changes => {
                let letter = letters::changes_wanted(&words, &listed);
                let mut open = self.task.findings.iter().filter(|it| !it.resolved);
                let Some(stubborn) = open.find(|it| it.remark.blocking && it.rounds >= STUBBORN)
                else {
                    return self.send_back("The reviewer asks for changes", &letter, Some(account));
                };
                let question = format!(
                    "The reviewer has now asked {} times for this: {}",
                    stubborn.rounds,
                    text::head(&text::one_line(&stubborn.remark.describe()), 300)
                );
                self.post(Purpose::Repair, &letter);
                self.ask(Cause::Disputed, question, Some(account));
            }
        }
    }

    pub(super) fn pass_review(&mut self) {
        self.task.evidence.reviewed.insert(self.task.step, self.task.heads());
        self.task.evidence.is_overruled = false;
    }

    /// A person lets the work past a reviewer who would not.
    pub(super) fn overrule(&mut self) {
        self.task.mail.retain(|message| message.purpose != Purpose::Repair);
        self.pass_review();
        self.task.evidence.is_overruled = true;
    }

    pub(super) fn resolve_findings(&mut self) {
        self.task.findings.iter_mut().for_each(|finding| finding.resolved = true);
    }

    pub(super) fn rejected(&mut self, note: Option<&str>, comments: Vec<Remark>) {
        let listed = text::bullets(comments.iter().map(Remark::describe));
        let letter = match self.task.has_changes() || !comments.is_empty() {
            true => letters::rejection(note, &listed),
            false => letters::proposal_rejected(note),
        };
        for comment in comments {
            self.add_finding(None, comment);
        }
        self.post_from_person(&letter);
    }

    /// A review resolves what it no longer names of its own findings. A person's comment stays as
    /// it was written, and open, until a person approves.
    fn record_review(&mut self, step: Option<String>, remarks: Vec<Remark>) {
        let heads = self.task.heads();
        let mut named = Vec::new();
        for remark in remarks {
            let is_same = |earlier: &&mut Finding| {
                !earlier.resolved
                    && !named.contains(&earlier.id)
                    && earlier.remark.is_same_as(&remark)
            };
            let id = match self.task.findings.iter_mut().find(is_same) {
                Some(finding) => {
                    if finding.step.is_some() {
                        finding.remark = remark;
                        finding.heads.clone_from(&heads);
                    }
                    finding.rounds += 1;
                    finding.id
                }
                None => self.add_finding(step.clone(), remark),
            };
            named.push(id);
        }
        for finding in self.task.findings.iter_mut().filter(|finding| !named.contains(&finding.id))
        {
            if finding.step.is_none() {
                finding.rounds = 0;
            } else if finding.step == step {
                finding.resolved = true;
            }
        }
    }

    /// Returns its id. If too many are kept, a resolved one goes before an open one does.
    fn add_finding(&mut self, step: Option<String>, remark: Remark) -> u32 {
        let heads = self.task.heads();
        let findings = &mut self.task.findings;
        let id = findings.last().map_or(1, |last| last.id + 1);
        if findings.len() >= FINDINGS_KEPT {
            findings.remove(findings.iter().position(|finding| finding.resolved).unwrap_or(0));
        }
        let raised_at = self.now;
        findings.push(Finding { id, remark, step, heads, raised_at, rounds: 1, resolved: false });
        id
    }
}
