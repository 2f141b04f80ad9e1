//! One statement on PostgreSQL, in a transaction and a connection of its own, so that no call inherits anything.
//!
//! The query is never read here. The server takes it as the body of a cursor, or for a writer of a prepared statement,
//! whose grammar has no room for a second statement, `SET`, `COPY`, `DO`, `COMMIT` or a change of schema.

mod connection;
mod privileges;

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use muster_config::{PostgresSettings, SqlSettings};
use muster_proto::{Failure, FailureKind, ToolOutput, ToolWork};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Error, SimpleQueryMessage};

use super::rows::Rows;
use super::{Arguments, GRACE, in_doubt, too_slow, undone};
use crate::secrets::Secrets;
use crate::tools::Tool;
use connection::{Server, Session};

/// For each tool in each worker. A server takes 100 by default.
const MAX_CONNECTIONS: usize = 8;

pub(super) struct Postgres {
    server: Server,
    settings: SqlSettings,
    functions: Vec<String>,
    timeout: Duration,
    connections: Semaphore,
}

enum Fault {
    Refused(String),
    Server(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Server(error)
    }
}

#[async_trait]
impl Tool for Postgres {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let (query, deadline) = (Arguments::of(&work)?.query, Instant::now() + self.timeout);
        let all_busy = |_| Failure::new(FailureKind::Unavailable, "all of the tool's connections are in use");
        let _turn = timeout_at(deadline, self.connections.acquire()).await.map_err(all_busy)?;
        let mut session = self.server.connect(deadline).await?;
        let text = match timeout_at(deadline, self.run(&session.client, &query)).await {
            Ok(Ok(text)) => text,
            Ok(Err(Fault::Server(error))) => return Err(self.rolled_back(&error)),
            Ok(Err(Fault::Refused(message))) => return Err(self.undone(FailureKind::Permanent, message)),
            Err(_) => return Err(self.undone(FailureKind::Permanent, too_slow(self.timeout))),
        };
        if self.settings.write {
            self.commit(&session, deadline + GRACE).await?;
        }
        session.is_idle = true;
        Ok(ToolOutput { text, ..ToolOutput::default() })
    }
}

impl Postgres {
    pub(super) fn new(
        settings: &SqlSettings,
        postgres: &PostgresSettings,
        timeout: Duration,
        secrets: &Secrets<'_>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            server: Server::new(postgres, secrets)?,
            settings: settings.clone(),
            functions: postgres.functions.clone(),
            timeout,
            connections: Semaphore::new(MAX_CONNECTIONS),
        })
    }

    /// Leaves the transaction open.
    async fn run(&self, client: &Client, query: &str) -> Result<String, Fault> {
        let SqlSettings { write, max_rows, .. } = self.settings;
        // The server's own limits are for a worker that dies. Compiling would slow the check of privileges fivefold.
        let limit_ms = (self.timeout + GRACE).as_millis().min(i32::MAX as u128);
        let mode = if write { "read write" } else { "read only" };
        let begin = format!(
            "begin {mode}; set local statement_timeout = {limit_ms};
             set local idle_in_transaction_session_timeout = {limit_ms}; set local cursor_tuple_fraction = 1;
             set local extra_float_digits = 3; set local datestyle = iso; set local bytea_output = hex;
             set local jit = off"
        );
        client.batch_execute(&begin).await?;
        privileges::check(client, &self.settings, &self.functions).await?;

        let (declare, fetch) = match write {
            true => ("prepare muster as", "execute muster".to_owned()),
            false => ("declare muster no scroll cursor for", format!("fetch {} muster", max_rows.min(1 << 30) + 1)),
        };
        // Unlike `batch_execute`, this uses the protocol in which the server refuses several statements.
        client.execute_typed(&format!("{declare}\n{query}"), &[]).await.map_err(|error| self.explain(error))?;
        let described = client.prepare(&fetch).await?;
        let columns = described.columns();
        let (mut rows, mut count) = (Rows::new(columns.iter().map(|column| column.name()), max_rows), 0);
        // The simple protocol gives each value as the server's own text, whatever its type.
        let mut messages = pin!(client.simple_query_raw(&fetch).await?);
        while let Some(message) = messages.try_next().await? {
            match message {
                SimpleQueryMessage::Row(row) => {
                    let text = |index: usize| row.try_get(index).ok().flatten();
                    let cell =
                        |index: usize| text(index).map_or(Value::Null, |text| value(columns[index].type_(), text));
                    rows.push(cell).map_err(Fault::Refused)?;
                }
                SimpleQueryMessage::CommandComplete(rows) => count = rows,
                _ => {}
            }
        }
        Ok(rows.finish(write.then_some(count)))
    }

    /// To the server, a statement of another kind is only a syntax error.
    fn explain(&self, error: Error) -> Fault {
        if !matches!(error.code(), Some(&SqlState::SYNTAX_ERROR | &SqlState::FEATURE_NOT_SUPPORTED)) {
            return Fault::Server(error);
        }
        let rule = match self.settings.write {
            true => "Send one SELECT, INSERT, UPDATE, DELETE or MERGE statement",
            false => "This tool only reads: send one SELECT statement",
        };
        Fault::Refused(format!("{}. {rule}", self.server.words(&error)))
    }

    async fn commit(&self, session: &Session, deadline: Instant) -> Result<(), Failure> {
        match timeout_at(deadline, session.client.batch_execute("commit")).await {
            Ok(Ok(())) => Ok(()),
            // After a graver error the server hangs up, which it can also do just after the commit.
            Ok(Err(error))
                if error.as_db_error().and_then(|error| error.parsed_severity()) == Some(Severity::Error) =>
            {
                Err(self.rolled_back(&error))
            }
            Ok(Err(error)) => Err(in_doubt(self.server.words(&error))),
            Err(_) => Err(in_doubt("the server did not answer in time")),
        }
    }

    fn rolled_back(&self, error: &Error) -> Failure {
        let kind = if connection::may_pass(error) { FailureKind::Unavailable } else { FailureKind::Permanent };
        self.undone(kind, self.server.words(error))
    }

    fn undone(&self, kind: FailureKind, message: String) -> Failure {
        Failure::new(kind, undone(message, self.settings.write))
    }
}

/// What JSON's readers could round, such as `numeric`, stays text.
fn value(kind: &Type, text: &str) -> Value {
    let typed = match *kind {
        Type::BOOL => Some((text == "t").into()),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => text.parse::<i64>().ok().map(Value::from),
        Type::FLOAT4 | Type::FLOAT8 => text.parse::<f64>().ok().filter(|real| real.is_finite()).map(Value::from),
        Type::BYTEA => text.strip_prefix("\\x").map(Value::from),
        _ => None,
    };
    typed.unwrap_or_else(|| text.into())
}
