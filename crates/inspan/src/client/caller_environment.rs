//! Adding what only the caller knows to a request: its environment, and absolute paths.

use std::io::Read;
use std::path::{Path, PathBuf};

use hyper::Method;
use inspan_core::{Environment, UserError, input_limits};
use inspan_protocol::api::TaskRequest;
use inspan_protocol::board::{Upload, UploadQuery};
use inspan_sys::IoContext;

use super::{Client, IdempotentRequest, url};

impl Client {
    /// This shell's environment for a task, unless the daemon is on another machine.
    pub(crate) fn task_environment(&self) -> Option<Environment> {
        self.ssh.is_none().then(|| self.environment.clone())
    }

    /// Rewrites a request's paths so that they are valid for the daemon. Attachments are always on
    /// this machine, and repositories on the daemon's.
    pub(crate) async fn resolve_paths(
        &self,
        mut request: TaskRequest,
    ) -> Result<TaskRequest, UserError> {
        for path in &mut request.repos {
            *path = match &self.ssh {
                Some(_) if path.starts_with("~") => continue,
                Some(_) => Path::new("~").join(&path),
                None => absolute(path)?,
            };
        }
        for path in &mut request.attachments {
            *path = if self.ssh.is_some() { self.upload(path).await? } else { absolute(path)? };
        }
        Ok(request)
    }

    async fn upload(&self, path: &Path) -> Result<PathBuf, UserError> {
        let mut contents = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| {
            file.take(input_limits::ATTACHMENT_BYTES + 1).read_to_end(&mut contents)
        });
        read.map_err(|error| {
            UserError::bad_input(
                format!("cannot attach {}: {error}", path.display()),
                "check the path",
            )
        })?;
        let name = path.file_name().unwrap_or_default().display().to_string();
        let route = url("/v1/uploads", UploadQuery { name });
        let call = IdempotentRequest {
            method: Method::POST,
            body: contents.into(),
            ..IdempotentRequest::get(&route)
        };
        Ok(self.fetch::<Upload>(&call).await?.path)
    }
}

/// The daemon does not share this process's directory.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf, UserError> {
    let found = std::path::absolute(path).at("find", path);
    found.map_err(|error| {
        UserError::bad_input(error.to_string(), "check the path, and the current directory")
    })
}
