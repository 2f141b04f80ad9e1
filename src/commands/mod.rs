//! What each command does.

mod serve;

use anyhow::Result;

use crate::args::{Cli, Command};
use crate::exit::Exit;

pub(crate) async fn dispatch(Cli { command, options }: Cli) -> Result<Exit> {
    let options = &options;
    match command {
        Command::Up { coordinator, worker, drain } => {
            serve::serve(options, Some(coordinator), Some(worker), drain).await
        }
        Command::Coordinator { coordinator, drain } => serve::serve(options, Some(coordinator), None, drain).await,
        Command::Worker { worker, drain } => serve::serve(options, None, Some(worker), drain).await,
    }
}
