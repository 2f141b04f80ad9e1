//! `doctor`: tries out all that a deployment leans on, and says how to fix each fault.

mod nats;
mod services;

use std::sync::Arc;

use anyhow::Result;
use muster_bus::Bus;
use muster_workers::ProjectExecutor;
use serde::Serialize;

use crate::args::{DoctorArgs, Options};
use crate::exit::{Exit, usage};
use crate::terminal::screen;
use crate::{host, project};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    verdict: Verdict,
    check: String,
    found: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(check: impl Into<String>, found: impl Into<String>) -> Self {
        Self { verdict: Verdict::Ok, check: check.into(), found: found.into(), fix: None }
    }

    fn warning(check: impl Into<String>, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Warning, fix: Some(fix.into()), ..Self::ok(check, found) }
    }

    fn fault(check: impl Into<String>, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fault, ..Self::warning(check, found, fix) }
    }

    fn lines(&self) -> String {
        let word = ["ok", "WARNING", "FAULT"][self.verdict as usize];
        let fix = self.fix.as_ref().map(|fix| format!("\n{:8}Fix: {fix}", "")).unwrap_or_default();
        format!("{word:8}{}: {}{fix}", self.check, self.found.replace('\n', " "))
    }
}

pub(super) async fn doctor(options: &Options, DoctorArgs { pools, monitors }: DoctorArgs) -> Result<Exit> {
    let config = project::load(options)?;
    pools.iter().try_for_each(|pool| config.check_pool(pool)).map_err(|fault| usage(format!("--pool: {fault}")))?;
    let executor = Arc::new(ProjectExecutor::new(config.clone()).map_err(usage)?);
    let cluster = async {
        let options = Options { wait_for_nats: None, ..options.clone() };
        let (server, local) = match host::connect(&options, pools.first().map(String::as_str)).await {
            Ok(connected) => connected,
            Err(fault) => {
                let fix =
                    "Check --nats, its credentials and its certificates. The checks that need NATS were left out.";
                return Ok(vec![Finding::fault("NATS", format!("{fault:#}"), fix)]);
            }
        };
        let mut findings = nats::examine(&server, &pools, &monitors, local.is_some()).await;
        findings.extend(match pools.is_empty() {
            true => services::all_pools(&Bus::new(server.clone()).await?, &config, &executor, local.is_some()).await?,
            false => services::pools_here(&config, &executor, &pools).await,
        });
        server.leave().await;
        if let Some(local) = local {
            local.stop().await;
        }
        anyhow::Ok(findings)
    };
    let (cluster, models, collector) =
        tokio::join!(cluster, services::models(&config, &executor, &pools), services::collector());
    let findings: Vec<Finding> = cluster?.into_iter().chain(models).chain([collector]).collect();
    match options.json {
        true => screen::print_json(&findings)?,
        false => screen::print(&findings.iter().map(Finding::lines).collect::<Vec<_>>().join("\n"))?,
    }
    Ok(if findings.iter().any(|finding| finding.verdict == Verdict::Fault) { Exit::Failure } else { Exit::Success })
}
