//! Refuses a role whose privileges would let a query do more than the tool's settings say.

use muster_config::SqlSettings;
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::Fault;

const MOST_REMEDIES: usize = 20;

pub(super) async fn check(client: &Client, settings: &SqlSettings, functions: &[String]) -> Result<(), Fault> {
    let rows = client
        .query_typed(
            include_str!("privileges.sql"),
            &[(&settings.tables, Type::TEXT_ARRAY), (&functions, Type::TEXT_ARRAY), (&settings.write, Type::BOOL)],
        )
        .await?;
    let Some(first) = rows.first() else { return Ok(()) };
    // What is wrong with the role itself brings a flood of lesser faults with it.
    let gravest = rows.iter().take_while(|row| row.get::<_, i32>(0) == first.get::<_, i32>(0));
    let mut remedies: Vec<String> = gravest.map(|row| row.get(1)).collect();
    if remedies.len() > MOST_REMEDIES {
        let more = remedies.drain(MOST_REMEDIES..).count();
        remedies.push(format!("-- and {more} more; it may be simpler to make a new role for this tool"));
    }
    Err(Fault::Refused(format!(
        "the query was not run, as PostgreSQL could not hold this role to the tool's settings. An administrator can \
         fix that:\n{}",
        remedies.join("\n")
    )))
}
