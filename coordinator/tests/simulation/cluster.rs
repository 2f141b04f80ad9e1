//! The simulated processes, and what goes wrong with them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_agent::Definitions;
use muster_bus::Bus;
use muster_coordinator::{Coordinator, Settings};
use muster_workers::Worker;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::network::{Link, Network};
use crate::project::Scripted;

/// The steps in the middle of which a coordinator is made to die.
const CRASH_POINTS: [&str; 9] =
    ["log.", "goals.", "index.", "meta.wake", "meta.roster", "blobs.", "purge log.", "purge meta.wake", "purge goals."];

#[derive(Clone)]
struct Running {
    link: Link,
    coordinator: Option<Coordinator>,
    terminate: CancellationToken,
}

#[derive(Clone)]
pub struct Cluster {
    pub network: Network,
    definitions: Arc<Definitions>,
    running: Arc<Mutex<Vec<Running>>>,
}

impl Cluster {
    pub fn new(network: Network, definitions: Arc<Definitions>) -> Self {
        Self { network, definitions, running: Arc::default() }
    }

    /// Starts a process, and another whenever it has died.
    pub fn supervise(&self, is_coordinator: bool) {
        let cluster = self.clone();
        tokio::spawn(async move {
            loop {
                let link = cluster.network.connect();
                tokio::spawn(cluster.clone().run(link.clone(), is_coordinator));
                while link.is_alive() {
                    sleep(Duration::from_millis(500)).await;
                }
                cluster.running.lock().unwrap().retain(|running| running.link.process != link.process);
                sleep(Duration::from_millis(cluster.network.pick(0..1000))).await;
            }
        });
    }

    async fn run(self, link: Link, is_coordinator: bool) {
        let (bus, executor) = (Bus::new(Arc::new(link.clone())).await.unwrap(), Arc::new(Scripted(link.clone())));
        let mut running = Running { link: link.clone(), coordinator: None, terminate: CancellationToken::new() };
        let patience = Duration::from_millis(self.network.pick(0..8000));
        if is_coordinator {
            let settings = Settings {
                public_url: String::new(),
                definitions: self.definitions.clone(),
                executor,
                retention: None,
                most_open_goals: 1000,
                passive: false,
            };
            if let Ok(coordinator) = Coordinator::start(bus, settings).await {
                running.coordinator = Some(coordinator.clone());
                self.running.lock().unwrap().push(running.clone());
                running.terminate.cancelled().await;
                coordinator.drain(patience).await;
            }
        } else {
            let worker = Worker::new(bus, executor);
            self.running.lock().unwrap().push(running.clone());
            worker.serve(vec!["default".to_owned()], 2 + self.network.pick(0..8) as usize, running.terminate).await;
            worker.drain(patience).await;
        }
        self.network.state().processes[link.process].alive = false;
    }

    fn any(&self, wanted: impl Fn(&Running) -> bool) -> Option<Running> {
        let mut all = self.running.lock().unwrap().clone();
        all.retain(|running| running.link.is_alive() && wanted(running));
        (!all.is_empty()).then(|| all.swap_remove(self.network.pick(0..all.len() as u64) as usize))
    }

    /// A frozen one too, as a load balancer would pick it.
    pub async fn coordinator(&self) -> (Coordinator, Link) {
        loop {
            if let Some(Running { link, coordinator: Some(coordinator), .. }) =
                self.any(|one| one.coordinator.is_some())
            {
                return (coordinator, link);
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn kill_a_coordinator(&self) {
        let victim = self.any(|one| one.coordinator.is_some()).unwrap();
        self.network.state().processes[victim.link.process].alive = false;
    }

    pub fn strike(&self) {
        let (fault, span) = (self.network.pick(0..8), Duration::from_millis(self.network.pick(0..9000)));
        let point = CRASH_POINTS[self.network.pick(0..CRASH_POINTS.len() as u64) as usize];
        let Some(victim) = self.any(|one| fault < 6 || one.coordinator.is_some()) else { return };
        let mut state = self.network.state();
        let process = &mut state.processes[victim.link.process];
        match fault {
            0 | 1 => process.alive = false,
            2 => process.frozen_until = Instant::now() + span,
            3 => process.cut_off_until = Instant::now() + span / 4,
            4 => victim.terminate.cancel(),
            5 => state.lose_queue(),
            _ => process.doomed_at = Some(point),
        }
        state.oracle.tell(|| format!("fault {fault} ({span:?}, {point}) in process {}", victim.link.process));
        state.oracle.count("faults");
    }

    pub fn calm(&self) {
        let mut state = self.network.state();
        (state.mishaps, state.outage) = (0.0, None);
        state.processes.iter_mut().for_each(|process| process.doomed_at = None);
    }

    pub fn dismantle(&self) {
        self.running.lock().unwrap().clear();
        self.network.dismantle();
    }
}
