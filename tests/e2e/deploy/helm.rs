//! The chart, installed in a real API server.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::kubernetes::{Kubernetes, Pod};
use super::*;
use crate::harness::packages::run;

const MORE: &str = "
    [tools.stamp]
    command = ['./scripts/stamp.sh']
    env = ['STAMP']
    effect = 'read'

    [pools.payments]
    tools = ['pay', 'refund', 'stamp']
";

/// The chart's kinds from KEDA. `KEDA_CRDS` can name the real definitions, which also check each field.
fn define_keda(cluster: &Kubernetes) {
    if let Ok(definitions) = std::env::var("KEDA_CRDS") {
        run(&mut cluster.tool(&format!("kubectl create --filename {definitions}")));
    } else {
        for (kind, plural) in [("ScaledObject", "scaledobjects"), ("TriggerAuthentication", "triggerauthentications")] {
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            cluster.create(json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.keda.sh")},
                "spec": {
                    "group": "keda.sh", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
                },
            }));
        }
    }
    run(&mut cluster.tool("kubectl wait --for condition=established --all customresourcedefinitions"));
}

fn install(cluster: &Kubernetes, edition: &str) {
    let project = &cluster.stage.project;
    project.write("own/muster.toml", format!("{CONFIG}{MORE}").replace("first edition", edition));
    project.write("own/scripts/stamp.sh", format!("#!/bin/sh\necho \"{edition} ${{#STAMP}}\""));
    project.write("archive", BASE64_STANDARD.encode(cluster.tool("tar -cz -C own .").output().unwrap().stdout));
    run(&mut cluster.tool(&format!(
        "helm upgrade --install muster {DEPLOY}/helm -f values.json --set-file project.archive=archive"
    )));
}

async fn until_probed(api: &Api, pod: &mut Pod) {
    for probe in &pod.probes {
        until(probe, async || {
            assert!(pod.process.is_running(), "{}", pod.process.stderr());
            Response::to(api.client.get(probe)).await.is_ok_and(|response| response.status == 200)
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Kubernetes's programs"]
async fn the_chart_runs_a_goal_scales_from_zero_and_rolls_without_losing_one() {
    let gate = ToolGate::new();
    let shop = Shop::open(holding("pay", &gate));
    let cluster = Kubernetes::start(Project::empty()).await;
    let stage = &cluster.stage;
    define_keda(&cluster);
    run(&mut cluster.tool("kubectl create secret generic stamp --from-literal STAMP=only-for-payments"));
    let values = json!({
        "env": {"MODEL_URL": shop.model.url(), "TOOLS_URL": shop.tools.url()},
        "pools": {
            "default": {"autoscaling": {"type": "hpa"}},
            "payments": {"secrets": ["stamp"], "slots": 2, "autoscaling": {"type": "keda"}},
        },
    });
    stage.project.write("values.json", values.to_string());
    install(&cluster, "first edition");

    let unconfined = json!({"containers": [{"name": "any", "image": "any"}]});
    let refusal =
        cluster.try_create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "any"}, "spec": unconfined}));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("restricted"));

    // All at once, as Kubernetes starts them.
    let mut pods = Vec::new();
    for (workload, name) in [
        ("deployment/muster-coordinator", "muster-coordinator"),
        ("deployment/muster-coordinator", "second"),
        ("deployment/muster-pool-default", "default"),
        ("statefulset/muster-nats", "muster-nats-0"),
        ("statefulset/muster-nats", "muster-nats-1"),
        ("statefulset/muster-nats", "muster-nats-2"),
    ] {
        pods.push(cluster.run_pod(workload, name).await);
    }
    let api_of = |pod| Api {
        token: cluster.secret("muster-keys", "token"),
        ..Api::new(&format!("127.0.0.1:{}", stage.port(pod, "7420")))
    };
    let api = api_of("muster-coordinator");
    for pod in &mut pods {
        until_probed(&api, pod).await;
    }
    assert!(!stage.folder("pods/default/nats").join("tls.key").exists());
    assert!(pods[2].container.environment.iter().all(|(name, _)| !name.contains("TOKEN") && name != "STAMP"));

    // What KEDA would read, in the way that it would.
    let trigger = cluster.get("scaledobject/muster-pool-payments")["spec"]["triggers"][0].take();
    let source = &cluster.get(&format!("triggerauthentication/{}", text(&trigger["authenticationRef"]["name"])))["spec"]
        ["secretTargetRef"][0];
    let (url, token) = (
        stage.translate(&pods[0].container, text(&trigger["metadata"]["url"])),
        cluster.secret(text(&source["name"]), text(&source["key"])),
    );
    let figure_comes_to = async |wanted: u64| {
        let read = async || api.send(api.client.get(&url).bearer_auth(&token)).await.json::<Value>();
        until(&format!("a demand of {wanted}"), async || {
            read().await[text(&trigger["metadata"]["valueLocation"])] == wanted
        })
        .await;
    };
    figure_comes_to(0).await;
    let tasks = ["a look clerks:reserve,pay", "b pay", "c pay", "d pay"];
    for task in tasks {
        api.submit(order(task)).await;
    }
    figure_comes_to(5).await;
    pods.push(cluster.run_pod("deployment/muster-pool-payments", "payments").await);
    shop.tools.wait_for("pay", 2).await;
    figure_comes_to(5).await;
    gate.open();
    for task in tasks {
        assert_answered(&api, task).await;
    }
    figure_comes_to(0).await;
    shop.assert_nothing_repeated();

    let stamp =
        async |pod: &Pod| stage.execute(&pod.container, &["muster", "tools", "call", "stamp"]).await.success().stdout;
    assert_eq!(stamp(&pods[0]).await.trim(), "first edition 17");
    let waiting = "w clerks:look refund pay";
    api.run(order(waiting)).await;
    let state = || {
        let template = |workload| cluster.get(workload)["spec"]["template"].take();
        let kept =
            [cluster.get("secret/muster-keys")["data"].take(), cluster.get("secret/muster-nats-tls")["data"].take()];
        (
            kept,
            template("statefulset/muster-nats"),
            ["deployment/muster-coordinator", "deployment/muster-pool-payments"].map(template),
        )
    };
    let before = state();
    install(&cluster, "second edition");
    let after = state();
    assert!(before.0 == after.0 && before.1 == after.1 && before.2[0] != after.2[0] && before.2[1] != after.2[1]);
    for (old, workload, name) in [
        (0, "coordinator", "third"),
        (1, "coordinator", "fourth"),
        (2, "pool-default", "default-2"),
        (6, "pool-payments", "payments-2"),
    ] {
        let mut new = cluster.run_pod(&format!("deployment/muster-{workload}"), name).await;
        until_probed(&api, &mut new).await;
        std::mem::replace(&mut pods[old], new).process.terminate().await.success();
    }
    let api = api_of("fourth");
    api.answer("w", "r1", json!({"approve": true})).await;
    assert_answered(&api, waiting).await;
    shop.assert_nothing_repeated();
    assert_eq!(stamp(&pods[0]).await.trim(), "second edition 17");

    let report = stage.execute(&pods[0].container, &["muster", "doctor"]).await.success().stdout;
    assert!(report.contains("NATS replicas: 3") && report.matches("fsync: always").count() == 3, "{report}");
    assert!(
        stage
            .execute(&pods[6].container, &["muster", "doctor"])
            .await
            .success()
            .stdout
            .contains("ok      NATS permissions")
    );
}

#[tokio::test]
#[ignore = "needs Kubernetes's programs"]
async fn the_chart_takes_a_nats_of_ones_own_and_refuses_wrong_values() {
    let cluster = Kubernetes::start(Project::empty()).await;
    let nats = Nats::start(&cluster.stage.project, 1).await;
    run(&mut cluster.tool(&format!("kubectl create secret generic own --from-literal url={}", nats.url())));
    let helm = |flags| {
        cluster.tool(&format!("helm install team {DEPLOY}/helm --set nats.external.coordinatorSecret=own {flags}"))
    };
    for (flags, fault) in
        [("", "poolSecrets"), ("--set pools.default.slot=3", "slot"), ("--set pools.Pay.slots=3", "Pay")]
    {
        assert!(String::from_utf8_lossy(&helm(flags).output().unwrap().stderr).contains(fault), "{flags}");
    }
    run(&mut helm("--set nats.external.poolSecrets.default=own"));
    assert_eq!(cluster.get("statefulsets")["items"], json!([]));

    let mut coordinator = cluster.run_pod("deployment/team-muster-coordinator", "coordinator").await;
    let _worker = cluster.run_pod("deployment/team-muster-pool-default", "worker").await;
    until_probed(&Api::new(""), &mut coordinator).await;
    let answer = cluster.stage.execute(&coordinator.container, &["muster", "run", "What time is it?"]).await;
    assert!(answer.success().stdout.contains("UTC"));
}
