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
        self.record_findings(step, remarks);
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
        self.record_findings(None, comments);
        self.post_from_person(&letter);
    }

    /// A review resolves what it no longer names of its own findings, and of people's.
    fn record_findings(&mut self, step: Option<String>, remarks: Vec<Remark>) {
        let (heads, findings) = (self.task.heads(), &mut self.task.findings);
        let mut named = Vec::new();
        for remark in remarks {
            let same = |it: &&mut Finding| {
                !it.resolved && !named.contains(&it.id) && it.remark.is_same_as(&remark)
            };
            let id = match findings.iter_mut().find(same) {
                Some(finding) => {
                    (finding.remark, finding.heads) = (remark, heads.clone());
                    finding.rounds += 1;
                    finding.id
                }
                None => {
                    let id = findings.last().map_or(1, |last| last.id + 1);
                    let (step, heads, raised_at) = (step.clone(), heads.clone(), self.now);
                    findings.push(Finding {
                        id,
                        remark,
                        step,
                        heads,
                        raised_at,
                        rounds: 1,
                        resolved: false,
                    });
                    id
                }
            };
            named.push(id);
        }
        for finding in findings.iter_mut().filter(|it| it.step.is_none() || it.step == step) {
            finding.resolved |= !named.contains(&finding.id);
        }
        findings.drain(..findings.len().saturating_sub(FINDINGS_KEPT));
    }
}
