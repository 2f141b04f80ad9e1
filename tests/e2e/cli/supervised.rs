//! What a supervisor, such as Kubernetes, needs of a server.

use super::*;

#[tokio::test]
async fn servers_wait_for_nats_and_a_worker_answers_probes() {
    let project = Project::new(LONE_AGENT).with_env("MODEL_URL", "http://127.0.0.1:1").with_env("MUSTER_TOKEN", TOKEN);
    let mut nats = Nats::start(&project, 1).await;
    nats.nodes[0].kill();
    let (url, health) = (nats.url(), Host::LOCAL.free_address());
    let start = |arguments: &[&str]| project.spawn(project.muster(&[arguments, &["--nats", &url]].concat()));
    let client = Api::new(&health).client;
    let probe = async |path| Some(client.get(format!("http://{health}{path}")).send().await.ok()?.status().as_u16());

    let impatient = start(&["worker", "--wait-for-nats", "1s"]).finish().await;
    assert_eq!(impatient.code, Some(1));
    assert_has(&impatient.stderr, &["waiting for NATS", "error: Cannot reach NATS"]);

    let worker = start(&["worker", "--wait-for-nats", "5m", "--health-listen", &health]);
    let coordinator = start(&["coordinator", "--wait-for-nats", "5m", "--listen", "127.0.0.1:0"]);
    let mut stopped = start(&["worker", "--wait-for-nats", "5m"]);
    for process in [&worker, &coordinator, &stopped] {
        process.printed("waiting for NATS").await;
    }
    stopped.terminate().await.success();
    assert_eq!(probe("/healthz").await, None);

    nats.restart().await;
    coordinator.printed("ready:").await;
    worker.printed("ready:").await;
    assert_eq!((probe("/healthz").await, probe("/readyz").await), (Some(200), Some(200)));

    nats.nodes[0].kill();
    until("the worker to be unready", async || probe("/readyz").await == Some(503)).await;
    assert_eq!(probe("/healthz").await, Some(200));
}
