//! NKeys, credentials files, and TLS that must not be skipped, from Rust and from Python.

use async_nats::ConnectOptions;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use nkeys::KeyPair;

use super::*;

const PROJECT: &str = "[tools.double]\nexternal = true\neffect = 'read'";
const WORKER: &str = "from muster import Worker
worker = Worker()
@worker.tool
def double(text: str) -> str:
    return text * 2
worker.run()";

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut about: Value) -> String {
    about["version"] = 2.into();
    let claims = json!({"jti": "1", "iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": about});
    let content =
        [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{content}.{}", BASE64.encode(issuer.sign(content.as_bytes()).unwrap()))
}

/// Refused without the file that `variable` names, and let in with it.
async fn assert_signs_in(nats: Nats, project: Project, variable: &str, secret: &str) {
    project.write("worker.py", WORKER);
    project.write("secret", secret);
    let mut cluster = Cluster::on(nats, project);
    let refused = cluster.spawn(&Host::LOCAL, "worker", &[]).finish().await;
    assert!(refused.stderr.contains("refused the credentials"), "{refused:?}");
    cluster.project.set_env(variable, "secret");
    cluster.project.set_env("MUSTER_NATS", cluster.nats.url());
    cluster.add_coordinator(&[]).await;
    let _worker = cluster.project.spawn(crate::sdk::python(&cluster.project, "worker.py"));
    assert_eq!(cluster.api.run(json!({"tool": "double", "input": {"text": "a"}})).await.output.unwrap(), "aa");
}

#[tokio::test]
async fn an_nkey_signs_in() {
    let (project, user) = (Project::new(PROJECT), KeyPair::new_user());
    let (settings, seed) =
        (format!("authorization {{ users: [{{ nkey: {} }}] }}", user.public_key()), user.seed().unwrap());
    let secret = format!("\u{feff}{seed}\r\n");
    let nats =
        Nats::start_secured(&project, &[Host::LOCAL], &settings, move || ConnectOptions::with_nkey(seed.clone())).await;
    assert_signs_in(nats, project, "MUSTER_NATS_NKEY", &secret).await;
}

#[tokio::test]
async fn a_credentials_file_signs_in() {
    let (operator, system, account, user) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account(), KeyPair::new_user());
    let names = ["subs", "data", "payload", "conn", "mem_storage", "disk_storage", "streams", "consumer"];
    let limits: Value = names.into_iter().map(|name| (name, -1)).collect();
    let settings = format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload {{ {}: {:?}, {}: {:?} }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        system.public_key(),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": limits})),
    );
    let block = |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let credentials =
        block("NATS USER JWT", jwt(&account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1})))
            + &block("USER NKEY SEED", user.seed().unwrap());
    let (project, own) = (Project::new(PROJECT), credentials.clone());
    let sign_in = move || ConnectOptions::with_credentials(&own).unwrap();
    let nats = Nats::start_secured(&project, &[Host::LOCAL], &settings, sign_in).await;
    assert_signs_in(nats, project, "MUSTER_NATS_CREDS", &credentials).await;
}

#[tokio::test]
async fn with_an_authority_named_a_server_without_tls_is_refused() {
    let project = Project::new(PROJECT).with_env("MUSTER_NATS_CA", "ca.crt");
    project.write("worker.py", WORKER);
    let arguments =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out ca.crt";
    packages::run(&mut project.command(&Host::LOCAL, "openssl", &arguments.split(' ').collect::<Vec<_>>()));
    let nats = Nats::start(&project, 1).await;
    for mut command in [project.muster(&["worker"]), crate::sdk::python(&project, "worker.py")] {
        command.env("MUSTER_NATS", nats.url());
        let output = project.spawn(command).finish().await;
        assert!(output.code == Some(1) && !output.stderr.contains("ready:"), "{output:?}");
    }
}
