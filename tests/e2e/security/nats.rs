//! Three servers with mutual TLS, whose users have just the rights that `muster permissions` prints.

use std::path::{Path, PathBuf};
use std::process::Command;

use async_nats::{ConnectOptions, Event};
use futures_util::StreamExt;
use tokio::sync::mpsc;

use super::*;
use crate::harness::packages::run;

const POOLS: &str = "
    [tools.double]
    external = true
    effect = 'read'

    [pools.payments]
    tools = ['pay', 'refund']
";
const IN_PYTHON: &str = r#"
from muster import Worker

worker = Worker()

@worker.tool
def double(text: str) -> str:
    return text * 2

worker.run()
"#;
const USERS: [(&str, &[&str]); 5] = [
    ("coordinator", &[]),
    ("default", &["--pool", "default"]),
    ("payments", &["--pool", "payments"]),
    ("python", &["--pool", "tool-double"]),
    ("neighbour", &["--namespace", "next-door"]),
];

struct Authority(PathBuf);

impl Authority {
    fn new(folder: PathBuf) -> Self {
        std::fs::create_dir(&folder).unwrap();
        let authority = Self(folder);
        authority.make("ca", "-addext keyUsage=keyCertSign");
        authority
    }

    fn make(&self, name: &str, more: &str) {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let arguments = format!("req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}");
        run(Command::new("openssl").args(arguments.split(' ')).current_dir(&self.0));
    }

    fn issue(&self, name: &str) {
        let uses = "-addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth";
        self.make(name, &format!("-CA ca.crt -CAkey ca.key {uses} -addext subjectAltName=DNS:{name},IP:127.0.0.1"));
    }

    fn variables(&self, user: &str) -> [(&'static str, PathBuf); 3] {
        let file = |ending| self.0.join(format!("{user}.{ending}"));
        [("MUSTER_NATS_CA", self.0.join("ca.crt")), ("MUSTER_NATS_CERT", file("crt")), ("MUSTER_NATS_KEY", file("key"))]
    }
}

fn sign_in(folder: &Path, user: &str) -> ConnectOptions {
    let [ca, cert, key] = Authority(folder.to_owned()).variables(user).map(|(_, file)| file);
    ConnectOptions::new().add_root_certificates(ca).add_client_certificate(cert, key)
}

async fn secured(project: Project) -> (Cluster, Authority) {
    // It installs the provider that TLS needs.
    Api::new("");
    let authority = Authority::new(project.scratch("certificates"));
    let mut users = "{ user: test }\n".to_owned();
    for (user, flags) in USERS {
        authority.issue(user);
        let rights = project.run(&[&["permissions"], flags].concat()).await.success().stdout;
        users += &format!("{{ user: {user}, permissions: {rights} }}\n");
    }
    ["server", "test"].into_iter().for_each(|name| authority.issue(name));
    let [(_, ca), (_, cert), (_, key)] = authority.variables("server");
    let tls = format!("tls {{ ca_file: {ca:?}, cert_file: {cert:?}, key_file: {key:?}, verify_and_map: true }}");
    let (settings, folder) = (format!("{tls}\nauthorization {{ users: [\n{users}] }}"), authority.0.clone());
    let nats = Nats::start_secured(&project, &[Host::LOCAL; 3], &settings, move || sign_in(&folder, "test")).await;
    let mut cluster = Cluster::on(nats, project);
    for user in ["default", "payments", "coordinator"] {
        authority.variables(user).iter().for_each(|(name, file)| cluster.project.set_env(name, file.display()));
        if user == "coordinator" {
            drop(cluster.add_coordinator(&[]).await)
        } else {
            cluster.add_worker(&["--pool", user])
        }
    }
    (cluster, authority)
}

#[tokio::test]
async fn the_printed_rights_are_enough_for_every_process() {
    let shop = Shop::open(|call| {
        if call.arguments["text"].is_string() { ToolReply::bytes(call.body.clone()) } else { receipt(call) }
    });
    let (mut cluster, authority) = secured(shop.project(POOLS)).await;
    cluster.project.write("worker.py", IN_PYTHON);
    let mut python = crate::sdk::python(&cluster.project, "worker.py");
    python.envs(authority.variables("python")).env("MUSTER_NATS", cluster.nats.url());
    cluster.workers.push(cluster.project.spawn(python));

    let task = "g look clerks:reserve,pay";
    cluster.api.submit(order(task)).await;
    assert_answered(&cluster.api, task).await;
    // Too large for one message, in both directions.
    let text = "x".repeat(2 << 20);
    for (tool, least) in [("pay", 2 << 20), ("double", 4 << 20)] {
        let id = cluster.api.submit(json!({"tool": tool, "input": {"text": text}})).await;
        assert!(cluster.api.output(&id).await.len() >= least);
    }
    cluster.api.delete("/v1/goals/g").await.bytes();

    let run_as = async |user, arguments: &[&str]| {
        let mut command = cluster.project.muster(arguments);
        command.envs(authority.variables(user)).env("MUSTER_NATS", cluster.nats.url()).env_remove("MUSTER_URL");
        cluster.project.spawn(command).finish().await
    };
    let logs = cluster.project.logs();
    assert!(logs.values().all(|log| !log.to_lowercase().contains("violation")), "{logs:#?}");
    let next_door = run_as("neighbour", &["run", "n look", "--namespace", "next-door"]).await;
    assert_eq!(next_door.success().stdout.trim(), "look(n.0)");
    let intruder = run_as("neighbour", &["goals"]).await;
    assert!(intruder.code == Some(1) && intruder.stderr.contains("muster permissions"), "{intruder:?}");
    assert!(
        run_as("payments", &["doctor", "--pool", "payments"])
            .await
            .success()
            .stdout
            .contains("ok      NATS permissions")
    );
    assert!(run_as("default", &["doctor", "--pool", "payments"]).await.stdout.contains("FAULT   NATS permissions"));
}

#[tokio::test]
async fn the_server_refuses_a_worker_all_that_is_not_its_own() {
    let shop = Shop::open(receipt);
    let (cluster, authority) = secured(shop.project(POOLS)).await;
    cluster.api.run(order("g refund")).await;
    let before = cluster.nats.copied().await;
    let (tell, mut refusals) = mpsc::unbounded_channel();
    let options =
        sign_in(&authority.0, "default").custom_inbox_prefix("_INBOX_muster.default").event_callback(move |event| {
            if let Event::ServerError(fault) = event {
                let _ = tell.send(fault.to_string().to_lowercase());
            }
            std::future::ready(())
        });
    let worker = options.connect(&cluster.nats.urls).await.unwrap();
    let mut assert_refused = async |subject: &str| {
        let refusal = tokio::time::timeout(PATIENCE, refusals.recv()).await.expect(subject).unwrap();
        assert!(refusal.contains("permissions violation") && refusal.contains(&subject.to_lowercase()), "{refusal}");
    };

    let journal = cluster.nats.entrance("muster.goals.g").await;
    let forbidden = "
        $JS.API.DIRECT.GET.muster_goals $JS.API.DIRECT.GET.muster_log $JS.API.STREAM.MSG.GET.muster_goals
        $JS.API.STREAM.INFO.muster_goals $JS.API.STREAM.LIST $JS.API.STREAM.PURGE.muster_goals
        $JS.API.STREAM.DELETE.muster_log $JS.API.STREAM.CREATE.copy $JS.API.CONSUMER.CREATE.muster_goals.own
        $JS.API.CONSUMER.CREATE.muster_tasks.default $JS.API.DIRECT.GET.muster_tasks
        $JS.API.CONSUMER.MSG.NEXT.muster_tasks.payments $JS.ACK.muster_tasks.payments.1.1.1.1.0
        muster.log.other muster.owners.0 muster.coordinators.any muster.tasks.tool.refund.payments
        muster.replies.tool.refund.payments.0 muster.replies.agent.coordinator.~.0 muster.text.agent.coordinator.~.g
        muster.offers.tool.double.tool-double muster.workers.payments.any muster.workers.default.any muster.pools.default
        muster.present.payments.any muster.notices.roster muster.parcels.payments.any _INBOX_muster.~.any
        _INBOX_muster.payments.any _INBOX_muster.default.own next-door.replies.tool.look.default.0";
    for subject in forbidden.split_whitespace().chain([journal.as_str()]) {
        worker.publish(subject.to_owned(), "{}".into()).await.unwrap();
        assert_refused(subject).await;
    }
    let unheard = "> muster.> muster.goals.> muster.log.> muster.tasks.> muster.owners.* muster.replies.> muster.text.>
        muster.workers.payments.* muster.parcels.~.* _INBOX_muster.~.> _INBOX_muster.payments.> _INBOX.>";
    for subject in unheard.split_whitespace() {
        let _subscription = worker.subscribe(subject).await.unwrap();
        assert_refused(subject).await;
    }

    // The server checks no reply subject. What it sends there reaches no stream, and a coordinator sends nothing.
    let (witness, next) = (cluster.nats.client().await, "$JS.API.CONSUMER.MSG.NEXT.muster_tasks.default");
    let mut seen = witness.subscribe("muster.*.g").await.unwrap();
    witness.request("$JS.API.INFO", "".into()).await.unwrap();
    worker.publish_with_reply("muster.replies.tool.look.default.0", "muster.owners.g", "".into()).await.unwrap();
    until("the server's answers", async || {
        for target in ["muster.goals.g", "muster.index.g", "muster.tallies.g"] {
            worker.publish_with_reply(next, target, r#"{"batch": 1, "no_wait": true}"#.into()).await.unwrap();
        }
        let answer = tokio::time::timeout(Duration::from_secs(1), seen.next()).await.ok().flatten();
        answer.inspect(|answer| assert_ne!(answer.subject.as_str(), "muster.owners.g")).is_some()
    })
    .await;
    assert_eq!(cluster.nats.stored().await, before);
    assert_eq!(cluster.api.goal("g").await.status, Status::Waiting);
}
