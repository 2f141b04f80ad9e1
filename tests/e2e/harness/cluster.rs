//! A project's NATS, coordinators and workers.

use std::ops::{Deref, DerefMut};

use super::{Api, Host, Nats, Output, Process, Project, TOKEN, until};

pub(crate) struct Cluster {
    /// The first coordinator's, also across its restarts.
    pub(crate) api: Api,
    pub(crate) coordinators: Vec<Coordinator>,
    pub(crate) workers: Vec<Process>,
    pub(crate) nats: Nats,
    /// Its commands get `MUSTER_URL` and `MUSTER_TOKEN`.
    pub(crate) project: Project,
}

/// A [`Process`] with an API.
pub(crate) struct Coordinator {
    pub(crate) api: Api,
    process: Process,
}

impl Coordinator {
    pub(crate) async fn ready(&mut self) {
        until("a coordinator to be ready", async || {
            assert!(self.process.is_running(), "the coordinator has exited");
            self.api.is_ready().await
        })
        .await;
    }

    /// Kills it if it runs, starts it again at the same address, and waits until it is ready.
    pub(crate) async fn restart(&mut self) {
        self.process.restart();
        self.ready().await;
    }
}

impl Deref for Coordinator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Coordinator {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Cluster {
    /// One NATS server, one coordinator and one worker.
    pub(crate) async fn start(project: Project) -> Self {
        Self::sized(project, 1, 1, 1).await
    }

    pub(crate) async fn sized(project: Project, nats_nodes: usize, coordinators: usize, workers: usize) -> Self {
        let mut cluster = Self::on(Nats::start(&project, nats_nodes).await, project);
        for _ in 0..coordinators {
            cluster.add_coordinator(&[]).await;
        }
        for _ in 0..workers {
            cluster.add_worker(&[]);
        }
        cluster
    }

    /// With no coordinator or worker yet.
    pub(crate) fn on(nats: Nats, project: Project) -> Self {
        let (api, project) = (Api::new(&Host::LOCAL.free_address()), project.with_env("MUSTER_TOKEN", TOKEN));
        Self { api, coordinators: Vec::new(), workers: Vec::new(), nats, project }
    }

    /// Waits until it is ready.
    pub(crate) async fn add_coordinator(&mut self, flags: &[&str]) -> Api {
        self.add_coordinator_on(&Host::LOCAL, flags).await
    }

    pub(crate) async fn add_coordinator_on(&mut self, host: &Host, flags: &[&str]) -> Api {
        let listen = host.free_address();
        let api = Api::new(&listen);
        if self.coordinators.is_empty() {
            self.project.set_env("MUSTER_URL", &api.url);
            self.api = api.clone();
        }
        let process = self.spawn(host, "coordinator", &[&["--listen", &listen], flags].concat());
        self.coordinators.push(Coordinator { api: api.clone(), process });
        self.coordinators.last_mut().unwrap().ready().await;
        api
    }

    /// It does not wait: tasks wait for the worker.
    pub(crate) fn add_worker(&mut self, flags: &[&str]) {
        self.workers.push(self.spawn(&Host::LOCAL, "worker", flags));
    }

    /// Starts `muster ROLE FLAGS` on this cluster's NATS.
    pub(crate) fn spawn(&self, host: &Host, role: &str, flags: &[&str]) -> Process {
        let mut command = self.project.command(host, env!("CARGO_BIN_EXE_muster"), &[role]);
        command.args(flags).env("MUSTER_NATS", self.nats.url());
        self.project.spawn_as(role, command)
    }

    /// Runs `muster ARGUMENTS` as a client of the first coordinator.
    pub(crate) async fn run(&self, arguments: &[&str]) -> Output {
        self.project.run(arguments).await
    }

    /// Kills every process, NATS too, and starts them again.
    pub(crate) async fn restart_everything(&mut self) {
        self.coordinators.iter_mut().for_each(|coordinator| coordinator.kill());
        self.workers.iter_mut().for_each(Process::kill);
        self.nats.restart().await;
        for coordinator in &mut self.coordinators {
            coordinator.restart().await;
        }
        self.workers.iter_mut().for_each(Process::restart);
    }
}
