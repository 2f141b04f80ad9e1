//! The command line. `docs/cli.md` describes it, and a test keeps the two in step.

mod goals;
mod servers;
mod values;

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::Value;

pub(crate) use goals::*;
pub(crate) use servers::*;
use values::duration;

pub(crate) const DEFAULT_NAMESPACE: &str = "muster";
pub(crate) const DEFAULT_SLOTS: u32 = 256;
pub(crate) const DEFAULT_OPEN_GOALS: u32 = 20_000;

/// Runs teams of AI agents on NATS: durable, within budget, and asking before they change the world.
#[derive(Parser)]
#[command(name = "muster", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) options: Options,
}

impl Cli {
    pub(crate) fn read() -> Self {
        let matches = without_empty_variables(Self::command()).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

/// Many launchers pass on an unset variable as an empty one.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |arg: &clap::Arg| arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    command.mut_args(|arg| if is_empty(&arg) { arg.env(None) } else { arg }).mut_subcommands(without_empty_variables)
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Options {
    /// The project file [default: muster.toml]
    #[arg(long, global = true, env = "MUSTER_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Where local mode keeps its goals [default: .muster beside the project file]
    #[arg(long, global = true, env = "MUSTER_DATA_DIR", value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Use this NATS server, or these with commas between, and start none
    #[arg(long, global = true, env = "MUSTER_NATS", hide_env_values = true, value_name = "URL")]
    pub(crate) nats: Option<String>,
    #[command(flatten)]
    pub(crate) nats_files: NatsFileArgs,
    /// At the start, keep trying for this long to connect to NATS
    #[arg(long, global = true, env = "MUSTER_WAIT_FOR_NATS", value_name = "TIME", value_parser = duration)]
    pub(crate) wait_for_nats: Option<Duration>,
    /// Keeps apart the deployments that share a NATS
    #[arg(long, global = true, env = "MUSTER_NAMESPACE", default_value = DEFAULT_NAMESPACE, value_name = "NAME")]
    pub(crate) namespace: String,
    /// Be only a client of the coordinator at this address
    #[arg(long, global = true, env = "MUSTER_URL", hide_env_values = true)]
    pub(crate) url: Option<String>,
    /// With no project file: the address of a server that speaks Chat Completions
    #[arg(long, global = true, env = "MUSTER_BASE_URL", hide_env_values = true, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// With no project file: the model to use. For `fork`: another of the project's models
    #[arg(long, global = true, env = "MUSTER_MODEL", value_name = "NAME")]
    pub(crate) model: Option<String>,
    /// Print JSON on stdout, and ask nothing
    #[arg(long, global = true, env = "MUSTER_JSON", value_parser = clap::builder::FalseyValueParser::new())]
    pub(crate) json: bool,
}

#[derive(Args, Clone)]
pub(crate) struct NatsFileArgs {
    /// Use TLS with NATS, and trust only the authorities in this file
    #[arg(long, global = true, env = "MUSTER_NATS_CA", value_name = "FILE", hide_short_help = true)]
    pub(crate) nats_ca: Option<PathBuf>,
    /// A certificate to show to NATS
    #[arg(long, global = true, env = "MUSTER_NATS_CERT", value_name = "FILE", hide_short_help = true)]
    pub(crate) nats_cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long, global = true, env = "MUSTER_NATS_KEY", value_name = "FILE", hide_short_help = true)]
    pub(crate) nats_key: Option<PathBuf>,
    /// A NATS credentials file
    #[arg(long, global = true, env = "MUSTER_NATS_CREDS", value_name = "FILE", hide_short_help = true)]
    pub(crate) nats_creds: Option<PathBuf>,
    /// A file with a NATS user's NKey seed
    #[arg(long, global = true, env = "MUSTER_NATS_NKEY", value_name = "FILE", hide_short_help = true)]
    pub(crate) nats_nkey: Option<PathBuf>,
}

impl Options {
    pub(crate) fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(muster_config::FILE_NAME))
    }

    pub(crate) fn data_path(&self) -> PathBuf {
        self.data_dir.clone().unwrap_or_else(|| self.config_path().with_file_name(".muster"))
    }

    pub(crate) fn has_no_goals_yet(&self) -> bool {
        self.url.is_none() && self.nats.is_none() && !self.data_path().is_dir()
    }

    /// The data folder. With `--nats` there is one only if it is named, or is there already.
    pub(crate) fn data_folder(&self) -> Option<PathBuf> {
        Some(self.data_path()).filter(|path| self.nats.is_none() || self.data_dir.is_some() || path.is_dir())
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Add up support-ticket exports on two workers, with no key or set-up
    Demo(crate::demo::DemoArgs),
    /// Write a small project that works
    Init {
        /// Write this worked example instead
        #[arg(long, value_name = "NAME", value_parser = crate::examples::names())]
        example: Option<String>,
    },
    /// Check the project, and say what it means
    Check,
    /// Run a goal, and print its answer
    Run {
        #[command(flatten)]
        goal: GoalArgs,
        #[command(flatten)]
        out: OutArgs,
        #[command(flatten)]
        listen: ListenArgs,
    },
    /// Talk with an agent
    Chat {
        /// A saved conversation to reopen
        id: Option<String>,
        #[command(flatten)]
        start: StartArgs,
        #[command(flatten)]
        listen: ListenArgs,
    },
    /// Serve the project: NATS, a coordinator and a worker
    Up {
        #[command(flatten)]
        coordinator: CoordinatorArgs,
        #[command(flatten)]
        worker: WorkerArgs,
        #[command(flatten)]
        drain: DrainArgs,
    },
    /// Serve the HTTP API and drive goals
    Coordinator {
        #[command(flatten)]
        coordinator: CoordinatorArgs,
        #[command(flatten)]
        drain: DrainArgs,
    },
    /// Run tool calls and the turns of sub-agents
    Worker {
        #[command(flatten)]
        worker: WorkerArgs,
        #[command(flatten)]
        drain: DrainArgs,
    },
    /// Store a goal, and print its id
    Submit(GoalArgs),
    /// List goals
    Goals(ListArgs),
    /// Print a goal's whole state
    Show {
        /// The goal
        id: String,
        /// Print this task's whole result instead
        #[arg(long, value_name = "TASK", conflicts_with = "out")]
        result: Option<u32>,
        /// Print the request that this turn sent to its model; for an agent, its latest [default: the latest turn]
        #[arg(long, value_name = "TASK", conflicts_with_all = ["out", "result"])]
        prompt: Option<Option<u32>>,
        #[command(flatten)]
        out: OutArgs,
    },
    /// Follow a goal as `run` does, and resume it if need be
    Watch {
        /// The goal
        id: String,
        #[command(flatten)]
        out: OutArgs,
    },
    /// Let a call be made
    Approve {
        #[command(flatten)]
        target: RequestArgs,
        /// Make the call with these arguments instead
        #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
        arguments: Option<Value>,
        /// A remark for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Refuse a call, or decline a question
    Deny {
        #[command(flatten)]
        target: RequestArgs,
        /// What the agent is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Answer a question, or settle an unknown outcome
    Answer {
        #[command(flatten)]
        target: RequestArgs,
        /// The answer or the real result: text, JSON for a form, or - for stdin
        #[arg(long, required_unless_present = "retry", allow_negative_numbers = true)]
        value: Option<String>,
        /// Make the call again
        #[arg(long, conflicts_with = "value")]
        retry: bool,
    },
    /// Steer a goal, raise its limits, or continue it
    Send {
        /// The goal
        id: String,
        /// What to say, or - for stdin
        message: Option<String>,
        #[command(flatten)]
        extras: Extras,
        #[command(flatten)]
        follow: FollowArgs,
    },
    /// Stop a goal's whole tree
    Cancel {
        /// The goal
        id: String,
        /// Return only when it has ended
        #[arg(long)]
        wait: bool,
    },
    /// Start a new goal from one of a goal's steps, with a change
    Fork(ForkArgs),
    /// Run exported goals against today's project, and show where they first differ
    Replay(ReplayArgs),
    /// Serve the project's agents as MCP tools, on stdin and stdout
    Mcp,
    /// Print a whole goal as JSON
    Export {
        /// The goal
        id: String,
    },
    /// Delete an ended goal, with its files
    Delete {
        /// The goal
        id: String,
    },
    /// List the tools, with their rules and the workers that serve them
    Tools {
        #[command(subcommand)]
        call: Option<ToolsCommand>,
    },
    /// Save every goal and long-term memory in a file
    Backup {
        /// The file to write
        file: PathBuf,
    },
    /// Bring back what a backup or an export holds
    Restore {
        /// The file to read
        file: PathBuf,
    },
    /// Check NATS, models, tools, workers and the collector, and say how to fix each fault
    Doctor(DoctorArgs),
    /// Print the least NATS permissions that a coordinator needs, or a worker
    Permissions {
        /// For a worker of this pool; may be repeated
        #[arg(long = "pool", env = "MUSTER_POOL", value_delimiter = ',', value_name = "NAME")]
        pools: Vec<String>,
        /// For a worker of every pool of the project
        #[arg(long)]
        all_pools: bool,
    },
    /// Print the JSON Schema of muster.toml, for editors
    Schema,
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Subcommand)]
pub(crate) enum ToolsCommand {
    /// Call one tool, under the same checks, guards and approval as for an agent
    Call(CallArgs),
}

impl Command {
    /// The service's name in traces, and the default log filter.
    pub(crate) fn logging(&self) -> (&'static str, &'static str) {
        const SERVER: &str = "warn,muster=info";
        match self {
            Self::Coordinator { .. } => ("muster-coordinator", SERVER),
            Self::Worker { .. } => ("muster-worker", SERVER),
            Self::Up { .. } => ("muster", SERVER),
            Self::Doctor(_) => ("muster", "error"),
            // Log lines would tear the live tree, which shows the same faults.
            _ if crate::terminal::screen::can_draw() => ("muster", "error"),
            _ => ("muster", "warn"),
        }
    }
}

#[cfg(test)]
mod tests;
