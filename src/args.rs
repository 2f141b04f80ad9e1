//! The command line. `docs/cli.md` describes it, and a test keeps the two in step.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use muster_proto::api::Limits;
use serde_json::Value;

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
    /// With no project file: the model to use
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
    Init,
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
}

#[derive(Args)]
pub(crate) struct DoctorArgs {
    /// Check this machine as a worker of this pool, and not as a coordinator; may be repeated
    #[arg(long = "pool", env = "MUSTER_POOL", value_delimiter = ',', value_name = "NAME")]
    pub(crate) pools: Vec<String>,
    /// Each NATS server's monitoring address, which alone shows fsync and disk space; may be repeated
    #[arg(long = "nats-monitor", env = "MUSTER_NATS_MONITOR", value_delimiter = ',', value_name = "URL")]
    pub(crate) monitors: Vec<muster_config::Url>,
}

#[derive(Subcommand)]
pub(crate) enum ToolsCommand {
    /// Call one tool, under the same checks, guards and approval as for an agent
    Call(CallArgs),
}

#[derive(Args)]
pub(crate) struct CallArgs {
    /// The tool
    pub(crate) tool: String,
    /// A JSON object, or - for stdin
    #[arg(default_value = "{}")]
    pub(crate) arguments: String,
    /// Call it as this agent, whose list of tools and guards then apply
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// Attach a file; may be repeated
    #[arg(long = "file", value_name = "PATH")]
    pub(crate) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) out: OutArgs,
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

#[derive(Args)]
pub(crate) struct CoordinatorArgs {
    /// The address of the HTTP API; port 0 takes a free one
    #[arg(long, env = "MUSTER_LISTEN", default_value = "127.0.0.1:7420", value_name = "HOST:PORT")]
    pub(crate) listen: String,
    /// With this many goals running here, new ones get 429
    #[arg(long, env = "MUSTER_MAX_OPEN_GOALS", default_value_t = DEFAULT_OPEN_GOALS, value_name = "N", value_parser = positive())]
    pub(crate) max_open_goals: u32,
}

#[derive(Args)]
pub(crate) struct WorkerArgs {
    /// Serve only this pool; may be repeated [default: all]
    #[arg(long = "pool", env = "MUSTER_POOL", value_delimiter = ',', value_name = "NAME")]
    pub(crate) pools: Vec<String>,
    /// How many tasks run at once
    #[arg(long, env = "MUSTER_SLOTS", default_value_t = DEFAULT_SLOTS, value_name = "N", value_parser = positive())]
    pub(crate) slots: u32,
    /// Answer /healthz and /readyz for the worker at this address
    #[arg(long, env = "MUSTER_HEALTH_LISTEN", value_name = "HOST:PORT")]
    pub(crate) health_listen: Option<String>,
}

#[derive(Args)]
pub(crate) struct DrainArgs {
    /// How long running work gets to finish after SIGTERM
    #[arg(long, env = "MUSTER_DRAIN_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = duration)]
    pub(crate) drain_timeout: Duration,
}

#[derive(Args)]
pub(crate) struct GoalArgs {
    /// What you want done, or - for stdin
    pub(crate) goal: String,
    /// An id of your own; the same id again is the same goal
    #[arg(long)]
    pub(crate) id: Option<String>,
    #[command(flatten)]
    pub(crate) start: StartArgs,
}

#[derive(Args, Clone, Default)]
pub(crate) struct StartArgs {
    /// The agent to start with [default: coordinator, or the only one]
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// The end user whom the goal is for, and whose memories its agents use
    #[arg(long, value_name = "NAME")]
    pub(crate) user: Option<String>,
    /// Text for a variable in the agents' instructions; may be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    pub(crate) variables: Vec<(String, String)>,
    /// A rule in plain words for every agent; may be repeated
    #[arg(long = "constraint", value_name = "TEXT")]
    pub(crate) constraints: Vec<String>,
    #[command(flatten)]
    pub(crate) extras: Extras,
}

#[derive(Args, Clone, Default)]
pub(crate) struct Extras {
    /// Attach a file; may be repeated
    #[arg(long = "file", value_name = "PATH")]
    pub(crate) files: Vec<PathBuf>,
    /// The most model turns, for the whole goal
    #[arg(long, value_name = "N")]
    max_turns: Option<u64>,
    /// The most tokens, for the whole goal
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// The most US dollars, for the whole goal
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// The most time, not counting waits for a person
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_time: Option<Duration>,
}

impl Extras {
    pub(crate) fn limits(&self) -> Option<Limits> {
        let time = self.max_time.map(|time| humantime::format_duration(time).to_string());
        let limits = Limits { turns: self.max_turns, tokens: self.max_tokens, cost_usd: self.max_cost, time };
        Some(limits).filter(|limits| *limits != Limits::default())
    }
}

#[derive(Args)]
pub(crate) struct OutArgs {
    /// Save the files that the goal produced in this folder
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ListenArgs {
    /// The address of the HTTP API [default: a free loopback port]
    #[arg(long, env = "MUSTER_LISTEN", value_name = "HOST:PORT")]
    pub(crate) listen: Option<String>,
}

#[derive(Args)]
pub(crate) struct FollowArgs {
    /// Follow the goal to its next stop, even if a server runs it
    #[arg(long)]
    pub(crate) wait: bool,
    #[command(flatten)]
    pub(crate) out: OutArgs,
}

#[derive(Args)]
pub(crate) struct RequestArgs {
    /// The goal
    pub(crate) id: String,
    /// The request, such as r1
    pub(crate) request: String,
    #[command(flatten)]
    pub(crate) follow: FollowArgs,
}

#[derive(Args)]
pub(crate) struct ListArgs {
    /// Only goals with this status
    #[arg(long, value_parser = ["running", "waiting", "completed", "stopped", "failed", "cancelled"])]
    pub(crate) status: Option<String>,
    /// Only goals that start with this agent
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// The most goals to list
    #[arg(long, default_value_t = 50, value_name = "N", value_parser = positive())]
    pub(crate) limit: u32,
}

/// JSON would turn `inf` and `nan` into no limit at all.
fn dollars(text: &str) -> Result<f64, &'static str> {
    let usd = text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0);
    usd.ok_or("give a number of US dollars, such as 0.50")
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("give a name and its value, such as city=Oslo")
}

fn positive() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const CENTURY: Duration = Duration::from_secs(100 * 31_557_600);
    // To the parser "5M" is months, which hardly anyone means.
    let parsed = humantime::parse_duration(text).ok().filter(|time| *time <= CENTURY && !text.contains('M'));
    parsed.ok_or("give a duration with its unit, such as 90s, 5m or 2h")
}

#[cfg(test)]
mod tests;
