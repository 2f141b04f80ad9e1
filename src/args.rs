//! The command line. `docs/cli.md` describes it, and a test keeps the two in step.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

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

impl Options {
    pub(crate) fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(muster_config::FILE_NAME))
    }

    pub(crate) fn data_path(&self) -> PathBuf {
        self.data_dir.clone().unwrap_or_else(|| self.config_path().with_file_name(".muster"))
    }

    /// The data folder. With `--nats` there is one only if it is named, or is there already.
    pub(crate) fn data_folder(&self) -> Option<PathBuf> {
        Some(self.data_path()).filter(|path| self.nats.is_none() || self.data_dir.is_some() || path.is_dir())
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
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
}

impl Command {
    /// The service's name in traces, and the default log filter.
    pub(crate) fn logging(&self) -> (&'static str, &'static str) {
        const SERVER: &str = "warn,muster=info";
        match self {
            Self::Coordinator { .. } => ("muster-coordinator", SERVER),
            Self::Worker { .. } => ("muster-worker", SERVER),
            Self::Up { .. } => ("muster", SERVER),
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
}

#[derive(Args)]
pub(crate) struct DrainArgs {
    /// How long running work gets to finish after SIGTERM
    #[arg(long, env = "MUSTER_DRAIN_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = duration)]
    pub(crate) drain_timeout: Duration,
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
