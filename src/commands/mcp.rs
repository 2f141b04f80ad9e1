//! `mcp`: passes messages between an MCP client on stdio and the server's MCP front.

use anyhow::Result;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, Transport};
use rmcp::{ErrorData, model::JsonRpcMessage};
use tokio::task::JoinSet;

use crate::args::Options;
use crate::client::{Need, Server};
use crate::exit::Exit;
use crate::session::Session;

pub(super) async fn mcp(options: &Options) -> Result<Exit> {
    Session::hold(Server::new(options, Need::Work), async |session| {
        let (url, token, http) = session.client.mcp_front().await?;
        let mut server = StreamableHttpClientTransport::with_client(http, StreamableHttpClientTransportConfig::with_uri(url).auth_header(token));
        let (mut client, mut sending) = (AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()), JoinSet::new());
        loop {
            tokio::select! {
                message = client.receive() => {
                    let Some(message) = message else { return Ok(Exit::Success) };
                    let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
                    let sent = server.send(message);
                    sending.spawn(async move { sent.await.err().zip(id) });
                }
                Some(sent) = sending.join_next() => {
                    if let Some((fault, id)) = sent? {
                        client.send(JsonRpcMessage::error(ErrorData::internal_error(fault.to_string(), None), Some(id))).await?;
                    }
                }
                message = server.receive() => match message {
                    Some(message) => client.send(message).await?,
                    None => anyhow::bail!("The connection to the coordinator has ended. Its goals are stored."),
                },
            }
        }
    })
    .await
}
