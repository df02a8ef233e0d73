//! Parses one line of JSON Lines into a task.

use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use inspan_core::{UserError, text};
use inspan_protocol::api::TaskRequest;
use inspan_protocol::import::BatchEntry;
use inspan_sys::files;
use serde_json::Value;

use crate::args::{self, TaskArgs};
use crate::commands::add;

/// The keys of `show --json` that are not spelled as their flags are.
const SYNONYMS: [(&str, &str); 5] = [
    ("attachments", "attach"),
    ("bases", "base"),
    ("criteria", "accept"),
    ("labels", "label"),
    ("repos", "repo"),
];

/// A line of JSON is turned into the flags of `add`, so that it supports all of them.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
// As a flag, `prompt` is suggested for a misspelt key.
#[command(mut_arg("prompt", |prompt| prompt.long("prompt")))]
struct AddFlagsParser {
    #[command(flatten)]
    task: TaskArgs,
}

/// Returns the task, and the indexes of the earlier entries whose keys its `after` names.
pub(super) fn read(
    line: &str,
    earlier: &[BatchEntry],
) -> Result<(TaskRequest, Vec<usize>), UserError> {
    let fields: serde_json::Map<String, Value> = serde_json::from_str(line).map_err(|error| {
        let why = error.to_string().replace(" at line 1 column", " at column");
        UserError::bad_input(why, r#"write one object a line, such as {"prompt": "PROMPT"}"#)
    })?;
    let mut flags = Vec::new();
    let mut prompt = None;
    let mut after = Vec::new();
    for (key, value) in fields {
        let synonym = SYNONYMS.iter().find(|(name, _)| *name == key);
        let flag = synonym.map_or_else(|| key.replace('_', "-"), |(_, flag)| (*flag).to_owned());
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        for value in values {
            match (flag.as_str(), value) {
                (_, Value::Null) => {}
                ("prompt", Value::String(text)) if prompt.is_none() => prompt = Some(text),
                ("after", Value::String(key)) => after.push(index_of_key(&key, earlier)?),
                ("auto-land", Value::Bool(false)) => flags.push("--no-auto-land".to_owned()),
                ("sandbox", Value::Bool(false)) => flags.push("--no-sandbox".to_owned()),
                ("paused" | "draft" | "merge" | "no-check" | "no-sandbox", Value::Bool(false)) => {}
                (_, Value::Bool(true)) if flag != "prompt" => flags.push(format!("--{flag}")),
                (_, Value::String(text)) if flag != "prompt" => {
                    flags.push(format!("--{flag}={text}"))
                }
                (_, Value::Number(number)) if flag != "prompt" => {
                    flags.push(format!("--{flag}={number}"))
                }
                _ => return Err(value_error(&key, &flag)),
            }
        }
    }
    let AddFlagsParser { mut task } =
        AddFlagsParser::try_parse_from(flags).map_err(|error| json_error(&error))?;
    let setting = &mut task.setting;
    let home = std::env::home_dir();
    for path in
        setting.repos.iter_mut().chain(&mut setting.options.attachments).chain(&mut task.file)
    {
        *path = files::under_home(path, home.as_deref());
    }
    let request = add::request(task)?;
    if prompt.is_some() && request.prompt.is_some() {
        return Err(UserError::bad_input("the line has both `prompt` and `file`", "leave one out"));
    }
    Ok((TaskRequest { prompt: prompt.or(request.prompt), ..request }, after))
}

fn index_of_key(key: &str, earlier: &[BatchEntry]) -> Result<usize, UserError> {
    earlier.iter().rposition(|entry| entry.task.key.as_deref() == Some(key)).ok_or_else(|| {
        UserError::bad_input(
            format!("no earlier line has the key `{}`", text::subject(key)),
            "give `after` the `key` of an earlier line, or a task's id as a number",
        )
    })
}

/// For a value that no flag could take. The key may be at fault too.
fn value_error(key: &str, flag: &str) -> UserError {
    match AddFlagsParser::try_parse_from([format!("--{flag}")]) {
        Err(error) if error.kind() == ErrorKind::UnknownArgument => json_error(&error),
        _ => {
            let message = format!("`{}` cannot have that value", text::subject(key));
            UserError::bad_input(message, "see `inspan add --help`")
        }
    }
}

fn json_error(error: &clap::Error) -> UserError {
    let key = |kind| {
        let word = error.get(kind)?.to_string();
        Some(text::subject(word.trim_start_matches('-').split(['=', ' ']).next()?))
    };
    let message = match error.kind() {
        ErrorKind::UnknownArgument => {
            format!("there is no key `{}`", key(ContextKind::InvalidArg).unwrap_or_default())
        }
        _ => args::error_summary(error),
    };
    let nearest = key(ContextKind::SuggestedArg).map(|key| format!("did you mean `{key}`? "));
    UserError::bad_input(
        message,
        nearest.unwrap_or_default() + "the keys are `prompt` and the flags of `inspan add`",
    )
}
