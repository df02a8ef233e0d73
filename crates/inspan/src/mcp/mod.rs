//! `mcp`: inspan's tools, served over standard input and output.

mod tools;

use inspan_core::UserError;
use inspan_core::allow_rules::MCP_SERVER;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use self::tools::ToolEntry;
use crate::client::Client;
use crate::{Exit, ExitResult};

struct Server {
    client: Client,
    tools: Vec<ToolEntry>,
}

/// Listing the tools needs no daemon, so an agent that starts while it is down still gets them.
pub(crate) async fn serve(client: Client, answers: bool) -> ExitResult {
    let server = match client.own_task() {
        Some(_) => Server { tools: tools::for_agent(answers), client },
        None => Server { tools: tools::for_assistant(), client: client.for_assistant() },
    };
    let failed = |why: String| {
        UserError::failure(
            format!("the MCP session failed: {why}"),
            "have an MCP client start `inspan mcp`",
        )
    };
    match server.serve(rmcp::transport::stdio()).await {
        Ok(session) => {
            session.waiting().await.map_err(|error| failed(error.to_string()))?;
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(failed(error.to_string())),
    }
    Ok(Exit::Success)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(MCP_SERVER, inspan_sys::version()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.tools.iter().map(|entry| entry.tool.clone()).collect(),
        ))
    }

    /// An error is returned as the tool's result, so that the model can read it.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let entry = self.tools.iter().find(|entry| entry.tool.name == request.name);
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None);
        let call = entry.ok_or_else(unknown)?.call;
        let result = match call(request.arguments.unwrap_or_default().into(), &self.client).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(UserError { message, remedy, .. }) => {
                let text = format!("Refused: {message}.\nWhat to do: {remedy}.");
                CallToolResult::error(vec![ContentBlock::text(text)])
            }
        };
        Ok(result.into())
    }
}
