//! `mcp`: inspan's tools, served over standard input and output.

mod tools;

use inspan_core::{MCP_SERVER, Refusal};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use self::tools::Offer;
use crate::client::Client;
use crate::{Exit, Outcome};

struct Server {
    client: Client,
    offers: Vec<Offer>,
}

/// The tools are known without a daemon, so an agent that starts while there is none still has them.
pub(crate) async fn serve(client: Client, answers: bool) -> Outcome {
    let server = match client.own_task() {
        Some(_) => Server { offers: tools::for_agent(answers), client },
        None => Server { offers: tools::for_assistant(), client: client.for_assistant() },
    };
    let failed = |why: String| {
        Refusal::failure(
            format!("the MCP session failed: {why}"),
            "have an MCP client start `inspan mcp`",
        )
    };
    match server.serve(rmcp::transport::stdio()).await {
        Ok(session) => drop(session.waiting().await.map_err(|error| failed(error.to_string()))?),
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
        Ok(ListToolsResult::with_all_items(self.offers.iter().map(|it| it.tool.clone()).collect()))
    }

    /// A refusal is a result, so that the model reads it.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let offer = self.offers.iter().find(|offer| offer.tool.name == request.name);
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None);
        let call = offer.ok_or_else(unknown)?.call;
        let result = match call(request.arguments.unwrap_or_default().into(), &self.client).await {
            Ok(said) => CallToolResult::success(vec![ContentBlock::text(said)]),
            Err(Refusal { message, remedy, .. }) => {
                CallToolResult::error(vec![ContentBlock::text(format!(
                    "Refused: {message}.\nWhat to do: {remedy}."
                ))])
            }
        };
        Ok(result.into())
    }
}
