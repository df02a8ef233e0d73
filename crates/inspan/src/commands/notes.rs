//! `notes`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use inspan_core::UserError;
use inspan_core::delegation::{NoteEdit, NotesOwner};
use inspan_protocol::api::{Action, Notes, RepoQuery};
use inspan_protocol::view::TaskView;
use inspan_sys::IoContext;

use super::goal;
use super::read_prompt::read;
use crate::args::NotesArgs;
use crate::client::{Client, url};
use crate::printer::{PLAIN, paint};
use crate::{Context, Exit, ExitResult};

pub(super) async fn notes(args: NotesArgs, cx: &Context) -> ExitResult {
    let own_task = if args.repo.is_none() { cx.client.own_task() } else { None };
    let notebook = match args.id.or(own_task) {
        _ if let Some(name) = &args.goal => {
            NotesOwner::Goal(goal::find(name, &cx.client).await?.0.id)
        }
        Some(id) => NotesOwner::Task(id),
        None => NotesOwner::Repo(match cx.client.own_task() {
            Some(id) => own_repo(&cx.client.task(id).await?, args.repo.as_deref(), cx)?,
            None => cx.repo(args.repo.as_deref())?.0.path,
        }),
    };
    let append = args.append.is_some();
    // If the daemon rejects an edit, the draft file is kept so that nothing is lost.
    let (text, was, draft) = if args.edit {
        let was = fetch(&notebook, &cx.client).await?;
        let draft = edit(&was)?;
        (Some(read("note", &draft)?), Some(was), Some(draft))
    } else if let Some(path) = args.file {
        (Some(not_empty(read("note", &path)?)?), None, None)
    } else {
        (args.set.or(args.append), None, None)
    };
    if let Some(text) = text {
        let edit = NoteEdit { notebook: notebook.clone(), text, append, was };
        if let Err(mut error) = cx.client.act(Action::Notes(edit)).await {
            let kept = draft.and_then(|draft| draft.keep().ok());
            error.remedy.extend(kept.map(|path| format!("; yours are in {}", path.display())));
            return Err(error);
        }
    }
    let notes = Notes { text: fetch(&notebook, &cx.client).await? };
    if notes.text.is_empty() {
        cx.out.info("No notes.");
    }
    cx.out.data(&notes, |notes| paint(PLAIN, &notes.text));
    Ok(Exit::Success)
}

/// An accidentally empty file or pipe must not wipe the notes.
fn not_empty(text: String) -> Result<String, UserError> {
    if text.trim().is_empty() {
        return Err(UserError::bad_input("the file is empty", "to clear the notes, give --set ''"));
    }
    Ok(text)
}

pub(crate) async fn fetch(notebook: &NotesOwner, client: &Client) -> Result<String, UserError> {
    Ok(match notebook {
        NotesOwner::Task(id) => client.task(*id).await?.notes,
        NotesOwner::Goal(id) => {
            let goal =
                goal::all(client).await?.into_iter().find(|(schedule, _)| schedule.id == *id);
            goal.map(|(_, goal)| goal.memory).unwrap_or_default()
        }
        NotesOwner::Repo(path) => {
            let query = RepoQuery { repo: Some(path.clone()) };
            client.get::<Notes>(&url("/v1/notes", query)).await?.text
        }
    })
}

fn edit(notes: &str) -> Result<tempfile::TempPath, UserError> {
    let file = tempfile::Builder::new().prefix("inspan-notes-").suffix(".md").tempfile();
    let path = file.at("make a file in", std::env::temp_dir())?.into_temp_path();
    fs::write(&path, format!("{notes}\n")).at("write", &path)?;
    // The variable may hold arguments too, as git allows.
    let script = r#"eval "exec ${VISUAL:-${EDITOR:-vi}} \"\$0\"""#;
    let status = Command::new("/bin/sh")
        .args(["-c", script])
        .arg(&path)
        .status()
        .at("run an editor on", &path)?;
    if !status.success() {
        return Err(UserError::failure(
            format!("the editor failed ({status}), so nothing was changed"),
            "set EDITOR to one that is installed, or use --set, --append or --file",
        ));
    }
    Ok(path)
}

/// Maps an agent's `dir` to one of its task's repositories.
fn own_repo(task: &TaskView, dir: Option<&Path>, cx: &Context) -> Result<PathBuf, UserError> {
    let repos = &task.row.repos;
    let found = cx.repo(dir).map(|(repo, _)| repo.path);
    let matching = match &found {
        // On a worker, a repository's copy has the name of its worktree.
        Ok(copy) if task.row.pool.is_some() => repos
            .iter()
            .find(|repo| repo.worktree.as_deref().and_then(Path::file_name) == copy.file_name()),
        // An agent with several repositories starts in their parent directory.
        Err(_) if dir == Some(Path::new(".")) => repos.first(),
        _ => None,
    };
    matching.map_or(found, |repo| Ok(repo.path.clone()))
}
