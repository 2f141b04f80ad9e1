//! The flags of commands that start, steer and read goals.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use muster_proto::api::Limits;

use super::values::{dollars, duration, positive, variable};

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
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Args, Clone, Default)]
pub(crate) struct LimitArgs {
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
        self.limits.given()
    }
}

impl LimitArgs {
    pub(crate) fn given(&self) -> Option<Limits> {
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

#[derive(Args)]
pub(crate) struct ForkArgs {
    /// The goal, which is left as it is
    pub(crate) goal: String,
    /// The task before which the fork leaves it, by its number in `muster show`
    #[arg(long, value_name = "STEP")]
    pub(crate) at: u32,
    /// An id of your own for the fork
    #[arg(long)]
    pub(crate) id: Option<String>,
    /// Something more to tell the first agent
    #[arg(long, value_name = "TEXT")]
    pub(crate) message: Option<String>,
    /// Other instructions for the step's agent, or - for stdin
    #[arg(long, value_name = "TEXT")]
    pub(crate) instructions: Option<String>,
    /// For a call: its result, in place of making it, or - for stdin
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    pub(crate) result: Option<String>,
    #[command(flatten)]
    pub(crate) limits: LimitArgs,
    #[command(flatten)]
    pub(crate) out: OutArgs,
}

#[derive(Args)]
pub(crate) struct ReplayArgs {
    /// What `muster export` wrote
    #[arg(required = true, value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
    /// Ask the real models; tools still give their recorded results
    #[arg(long)]
    pub(crate) live_model: bool,
    /// A CEL expression that must hold of each; may be repeated
    #[arg(long = "expect", value_name = "CEL")]
    pub(crate) expectations: Vec<String>,
    /// Write a JUnit report to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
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
