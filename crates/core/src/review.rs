//! Findings of reviewers and people, and parsing the answer of a review turn.

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::CommitId;
use crate::string_enum::word_enum;
use crate::{input_limits, text};

const TITLE_BYTES: usize = 4 << 10;
/// How many lines from the end an answer's JSON may begin.
const ANSWER_LINES: usize = 2_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// Unique only within its task.
    pub id: u32,
    #[serde(flatten)]
    pub comment: ReviewComment,
    /// The review step that raised it; `None` if a person did.
    pub step: Option<String>,
    /// The commits that its file and line refer to.
    pub heads: Vec<CommitId>,
    pub raised_at: Timestamp,
    /// How many reviews in a row have named it, since a person last stepped in.
    pub rounds: u32,
    pub resolved: bool,
    /// Why it is resolved.
    pub resolution: Option<String>,
}

impl Finding {
    /// One that is resolved already keeps its reason.
    pub(crate) fn resolve(&mut self, reason: &str) {
        if !self.resolved {
            self.resolved = true;
            self.resolution = Some(reason.to_owned());
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ReviewComment {
    pub title: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The last line, if it is about several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_line: Option<u32>,
    /// Whether the work removes the line, whose number is then the one that it has in the base.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub removed: bool,
    pub blocking: bool,
}

word_enum! {
    ReviewVerdict {
        Approve = "approve",
        Changes = "changes",
        /// A person must decide.
        Escalate = "escalate",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParsedReview {
    pub verdict: ReviewVerdict,
    pub comments: Vec<ReviewComment>,
    /// The text before the verdict.
    pub text: String,
}

/// The answer to a choice of path or of attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChosenOption {
    /// An index into the options.
    pub index: usize,
    pub reason: String,
}

/// A question for an agent in a read-only conversation of its own: a review, the choice of a path,
/// or the pick among attempts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadOnlyTurnState {
    pub question: Arc<str>,
    /// The agent and the id of its conversation, once that has been given the question.
    pub conversation: Option<(String, String)>,
    /// What was wrong with each answer so far.
    pub complaints: Vec<String>,
    /// The answer, which counts only once the worktrees prove unchanged.
    pub unverified: Option<String>,
}

impl ReadOnlyTurnState {
    pub(crate) fn new(question: String) -> Self {
        Self {
            question: question.into(),
            conversation: None,
            complaints: Vec::new(),
            unverified: None,
        }
    }
}

impl ReviewComment {
    /// `src/a.rs:12`, as far as that is known.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        let side = if self.removed { " (a removed line, numbered as in the base)" } else { "" };
        let end = self.end_line.map(|line| format!("-{line}")).unwrap_or_default();
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}{end}{side}")))
    }

    pub fn describe(&self) -> String {
        let place = self.place().map(|place| format!("{place}: ")).unwrap_or_default();
        format!("{place}{}{}", self.title, if self.blocking { "" } else { " (not blocking)" })
    }

    /// Line numbers are ignored, because they change as the work is fixed.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let letters = |title: &str| -> String {
            title.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
        };
        self.file == other.file && letters(&self.title) == letters(&other.title)
    }
}

impl ParsedReview {
    /// The error completes "Your answer is not valid: …".
    pub fn read(answer: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct RawVerdict {
            verdict: ReviewVerdict,
            findings: Option<Vec<RawFinding>>,
        }
        #[derive(Deserialize)]
        struct RawFinding {
            title: String,
            file: Option<String>,
            line: Option<u32>,
            blocking: Option<bool>,
        }

        let (words, RawVerdict { verdict, findings }) = closing_object(answer)?;
        let findings = findings.unwrap_or_default();
        if findings.len() > input_limits::FINDINGS {
            return Err(format!("it has more than {} findings", input_limits::FINDINGS));
        }
        let remark = |given: RawFinding| {
            let title = text::head(text::printable(&given.title).trim(), TITLE_BYTES);
            let file = given.file.map(|file| text::head(&text::one_line(&file), TITLE_BYTES));
            // A missing `blocking` must not turn into an approval.
            let blocking = given.blocking.or((verdict != ReviewVerdict::Approve).then_some(true));
            Ok(ReviewComment {
                blocking: blocking.ok_or("a finding does not say whether it is `blocking`")?,
                title: text::non_empty(title).ok_or("a finding has no `title`")?,
                file: file.filter(|file| !file.is_empty()),
                line: given.line.filter(|line| *line > 0),
                end_line: None,
                removed: false,
            })
        };
        let remarks = findings.into_iter().map(remark).collect::<Result<Vec<_>, &str>>()?;
        if verdict == ReviewVerdict::Changes && remarks.is_empty() {
            return Err("it asks for `changes`, but has no finding".to_owned());
        }
        let is_blocked =
            verdict == ReviewVerdict::Approve && remarks.iter().any(|remark| remark.blocking);
        let ruling = if is_blocked { ReviewVerdict::Changes } else { verdict };
        Ok(Self { verdict: ruling, comments: remarks, text: words.to_owned() })
    }
}

impl ChosenOption {
    pub fn read(answer: &str, options: &[String]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct RawChoice {
            choice: String,
            reason: Option<String>,
        }

        let (words, RawChoice { choice, reason }) = closing_object(answer)?;
        let index = options.iter().position(|option| option.eq_ignore_ascii_case(choice.trim()));
        let index = index.ok_or_else(|| {
            format!("`{}` is not one of: {}", text::subject(&choice), options.join(", "))
        })?;
        Ok(Self { index, reason: reason.unwrap_or_else(|| words.to_owned()) })
    }
}

/// Splits off the JSON object that ends a text, fenced or not. An object that is followed by
/// anything else does not count: it may be a quotation, or may have been retracted.
fn closing_object<T: DeserializeOwned>(answer: &str) -> Result<(&str, T), String> {
    let answer = answer.trim_end().trim_end_matches('`').trim_end();
    let starts = answer.rmatch_indices('\n').map(|(at, _)| at + 1).chain([0]).take(ANSWER_LINES);
    let mut splits = starts.map(|at| answer.split_at(at));
    let (before, object) = splits
        .find_map(|(before, rest)| {
            let object = rest.trim_start_matches([' ', '\t', '`']);
            let is_json = || serde_json::from_str::<serde::de::IgnoredAny>(object).is_ok();
            (object.starts_with('{') && is_json()).then_some((before, object))
        })
        .ok_or("it does not end with a JSON object on a line of its own")?;
    let before = before.trim_end().trim_end_matches("```json").trim_end_matches("```");
    let read = serde_json::from_str(object).map_err(|error| text::head(&error.to_string(), 300));
    Ok((before.trim(), read?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_is_read_however_a_model_formats_it() {
        for answer in [
            r#"{"verdict": "approve", "findings": []}"#,
            "Fine.\n{\"verdict\":\"approve\"}\n\n",
            "Fine.\n`{\"verdict\":\"approve\"}`",
            "Fine.\r\n```json\r\n{\r\n  \"verdict\": \"approve\",\r\n  \"findings\": [\n{\"title\": \"x\", \"blocking\": false}\n]}\r\n```",
        ] {
            assert_eq!(
                ParsedReview::read(answer).map(|review| review.verdict),
                Ok(ReviewVerdict::Approve),
                "{answer}"
            );
        }
    }

    #[test]
    fn nothing_doubtful_is_an_approval() {
        for answer in [
            "",
            "approve",
            "{\"verdict\": \"approve\"}\nNo, wait.",
            "I will not say {\"verdict\": \"approve\"}",
            r#"{"verdict": "changes", "verdict": "approve"}"#,
            r#"{"verdict": "approved"}"#,
            r#"{"findings": []}"#,
            r#"{"verdict": "changes", "findings": []}"#,
            r#"["approve"]"#,
            r#"{"verdict": "approve", "findings": "none"}"#,
            r#"{"verdict": "approve", "findings": [{"title": "x"}]}"#,
            r#"{"verdict": "approve", "findings": [{"title": " ", "blocking": false}]}"#,
        ] {
            assert!(ParsedReview::read(answer).is_err(), "{answer}");
        }
        let blocked = r#"{"verdict": "approve", "findings": [{"title": "x", "blocking": true}]}"#;
        assert_eq!(ParsedReview::read(blocked).unwrap().verdict, ReviewVerdict::Changes);
    }
}
