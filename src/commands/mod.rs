//! What each command does.

mod backup;
mod chat;
mod doctor;
pub(crate) mod goal;
mod init;
mod mcp;
mod records;
mod replay;
mod serve;
mod setup;
mod steer;
mod tools;

use anyhow::Result;
use muster_proto::api::Answer;

use crate::args::{Cli, Command, ListenArgs, ToolsCommand};
use crate::client::{Need, Server};
use crate::exit::Exit;

pub(crate) async fn dispatch(Cli { command, options }: Cli) -> Result<Exit> {
    let options = &options;
    let server = |ListenArgs { listen }| Server::new(options, Need::Work).listening_on(listen);
    match command {
        Command::Demo(args) => crate::demo::demo(options, args).await,
        Command::Init { example } => init::init(options, example.as_deref()),
        Command::Schema => setup::schema(),
        Command::Completions { shell } => setup::completions(shell),
        Command::Check => setup::check(options),
        Command::Run { goal, out, listen } => goal::run(server(listen), goal, out.out.as_deref()).await,
        Command::Chat { id, start, listen } => chat::chat(server(listen), id, start).await,
        Command::Submit(goal) => goal::submit(options, goal).await,
        Command::Watch { id, out } => goal::watch(options, &id, out.out.as_deref()).await,
        Command::Goals(list) => records::goals(options, list).await,
        Command::Show { id, prompt: Some(task), .. } => records::prompt(options, &id, task).await,
        Command::Show { id, result, out, prompt: None } => {
            records::show(options, &id, result, out.out.as_deref()).await
        }
        Command::Fork(args) => steer::fork(options, args).await,
        Command::Replay(args) => replay::replay(options, args).await,
        Command::Mcp => mcp::mcp(options).await,
        Command::Export { id } => records::export(options, &id).await,
        Command::Delete { id } => records::delete(options, &id).await,
        Command::Approve { target, arguments, reason } => {
            steer::decide(options, target, Answer { approve: Some(true), arguments, reason, ..Answer::default() }).await
        }
        Command::Deny { target, reason } => {
            steer::decide(options, target, Answer { approve: Some(false), reason, ..Answer::default() }).await
        }
        Command::Answer { target, value, retry } => steer::answer(options, target, value.filter(|_| !retry)).await,
        Command::Send { id, message, extras, follow } => steer::send(options, &id, message, extras, follow).await,
        Command::Cancel { id, wait } => steer::cancel(options, &id, wait).await,
        Command::Tools { call: None } => tools::list(options).await,
        Command::Tools { call: Some(ToolsCommand::Call(args)) } => tools::call(options, args).await,
        Command::Backup { file } => backup::backup(options, &file).await,
        Command::Restore { file } => backup::restore(options, &file).await,
        Command::Doctor(args) => doctor::doctor(options, args).await,
        Command::Permissions { pools, all_pools } => setup::permissions(options, pools, all_pools),
        Command::Up { coordinator, worker, drain } => {
            serve::serve(options, Some(coordinator), Some(worker), drain).await
        }
        Command::Coordinator { coordinator, drain } => serve::serve(options, Some(coordinator), None, drain).await,
        Command::Worker { worker, drain } => serve::serve(options, None, Some(worker), drain).await,
    }
}
