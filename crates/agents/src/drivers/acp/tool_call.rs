//! An ACP tool call, put together from its updates.

use std::path::PathBuf;

use agent_client_protocol_schema::{
    Content, ContentBlock, Diff, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use inspan_core::allow_rules::{MCP_SERVER, ToolUse};
use serde_json::{Value, json};

use crate::adapter::acp_dialect::{AcpDialect, ToolCallInput};
use crate::adapter::permission_requests::{self, PermissionPolicy, ToolAccess};
use crate::untyped_json::{items, str_of};

#[derive(Clone, Default)]
pub(super) struct ToolCall {
    pub(super) is_pending: bool,
    pub(super) is_logged: bool,
    kind: ToolKind,
    title: String,
    input: Value,
    locations: Vec<PathBuf>,
    content: Vec<ToolCallContent>,
    meta: Value,
}

impl ToolCall {
    pub(super) fn apply(&mut self, ToolCallUpdate { fields, meta, .. }: ToolCallUpdate) {
        if let Some(status) = fields.status {
            self.is_pending = status == ToolCallStatus::Pending;
        }
        // When OpenCode asks about the directories that a command names, it says the kind is `other`.
        if self.kind != ToolKind::Execute {
            self.kind = fields.kind.unwrap_or(self.kind);
        }
        if let Some(title) = fields.title {
            self.title = title;
        }
        // Empty values are ignored. OpenCode's request to read a file has them, although an
        // earlier update gave the real ones.
        if let Some(input) = fields.raw_input.filter(|input| *input != json!({})) {
            self.input = input;
        }
        if let Some(locations) = fields.locations.filter(|list| !list.is_empty()) {
            self.locations = locations.into_iter().map(|location| location.path).collect();
        }
        if let Some(content) = fields.content.filter(|list| !list.is_empty()) {
            self.content = content;
        }
        if let Some(meta) = meta.filter(|meta| !meta.is_empty()) {
            self.meta = meta.into();
        }
    }

    pub(super) fn describe(
        &self,
        permissions: &PermissionPolicy,
        dialect: AcpDialect,
    ) -> (ToolUse, ToolAccess<'_>) {
        let mcp = &self.meta["gemini-cli"]["mcp"];
        let named = |tool: &str| ToolUse { tool: tool.to_owned(), subject: self.title.clone() };
        let (kind, paths) = match (dialect.read_input)(self.kind, &self.input) {
            Some(ToolCallInput::Command(command)) => {
                return (ToolUse::shell(&command), ToolAccess::Run);
            }
            Some(ToolCallInput::Opaque) => return (named("Tool"), ToolAccess::Opaque),
            Some(ToolCallInput::Read(paths)) => (ToolKind::Read, paths),
            Some(ToolCallInput::Edit(paths)) => (ToolKind::Edit, paths),
            None => (self.kind, self.paths()),
        };
        match kind {
            ToolKind::Execute => (
                ToolUse::shell(self.input["command"].as_str().unwrap_or(&self.title)),
                ToolAccess::Run,
            ),
            ToolKind::Edit | ToolKind::Delete | ToolKind::Move if !paths.is_empty() => {
                (permissions.file_tool_use("Edit", &paths), ToolAccess::Edit(paths))
            }
            ToolKind::Read | ToolKind::Search if !paths.is_empty() => {
                (permissions.file_tool_use("Read", &paths), ToolAccess::Read(paths))
            }
            ToolKind::Fetch => (named("WebFetch"), ToolAccess::Other),
            _ if mcp["server_name"] == MCP_SERVER => (
                named(&format!("mcp__{MCP_SERVER}__{}", str_of(&mcp["tool_name"]))),
                ToolAccess::Other,
            ),
            _ => (named("Tool"), ToolAccess::Other),
        }
    }

    /// The edits that it would make.
    pub(super) fn diff(&self) -> String {
        permission_requests::edits(
            self.diffs()
                .map(|diff| (diff.old_text.as_deref().unwrap_or_default(), diff.new_text.as_str())),
        )
    }

    fn diffs(&self) -> impl Iterator<Item = &Diff> {
        self.content.iter().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(diff),
            _ => None,
        })
    }

    fn paths(&self) -> Vec<&str> {
        let declared = self.locations.iter().chain(self.diffs().map(|diff| &diff.path));
        let in_input = ["filepath", "filePath", "path"].map(|key| self.input[key].as_str());
        let mut paths: Vec<&str> =
            declared.map(|path| path.to_str()).chain(in_input).flatten().collect();
        paths.dedup();
        if paths.is_empty() && self.kind == ToolKind::Search && self.input["pattern"].is_string() {
            paths.push(".");
        }
        // Qwen Code follows a pattern out of the directory that is searched.
        paths.extend(self.input["pattern"].as_str().filter(|_| self.meta["toolName"] == "glob"));
        paths
    }
}

/// The text that an update carries.
pub(super) fn output(update: &ToolCallUpdate) -> String {
    let content_text = update.fields.content.iter().flatten().filter_map(|content| match content {
        ToolCallContent::Content(Content { content: ContentBlock::Text(block), .. }) => {
            Some(block.text.as_str())
        }
        _ => None,
    });
    // Cline gives only its own list of results.
    let results = update.fields.raw_output.iter().flat_map(items);
    let raw_text = results.filter_map(|one| one["error"].as_str().or(one["result"].as_str()));
    content_text.chain(raw_text).collect::<Vec<_>>().join("\n")
}
