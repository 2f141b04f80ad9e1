//! The Compose file, as Compose itself reads it.

use std::fs;
use std::path::Path;

use super::stage::Container;
use super::*;
use crate::harness::packages::run;

/// The service's container, with each file that it mounts copied to its place.
fn container(stage: &Stage, name: &str, service: &Value) -> Container {
    let root = stage.folder(&format!("containers/{name}"));
    let mut container = Container { host: name.to_owned(), ..Container::default() };
    let variables = service["environment"].as_object().into_iter().flatten();
    container.environment = variables.map(|(name, value)| (name.clone(), text(value).to_owned())).collect();
    let volumes = items(&service["volumes"]).map(|volume| (text(&volume["source"]), text(&volume["target"])));
    let volumes: Vec<_> = volumes.collect();
    for top in volumes.iter().map(|(_, target)| target.split('/').nth(1).unwrap()).chain(["tmp"]) {
        container.mounts.push((format!("/{top}"), root.join(top)));
    }
    for (source, target) in volumes {
        let place = root.join(&target[1..]);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        match Path::new(source) {
            file if file.is_file() => fs::write(place, stage.translate(&container, &fs::read_to_string(file).unwrap())),
            folder if folder.is_absolute() => std::os::unix::fs::symlink(folder, place),
            _ => std::os::unix::fs::symlink(stage.folder(&format!("volumes/{source}")), place),
        }
        .unwrap();
    }
    container
}

#[tokio::test]
#[ignore = "needs docker-compose and prometheus"]
async fn the_stack_runs_a_goal_and_prometheus_takes_its_rules_and_the_dashboards_queries() {
    let shop = Shop::open(|call| if call.tool == "refund" { ToolReply::error(400, "no") } else { receipt(call) });
    let project = Project::new(
        &format!("{CONFIG}\napproval = false\n[pools.payments]\ntools = ['pay']")
            .replace("model = \"mock\"", "model = \"mock\"\nprice = { input = 1, output = 1 }"),
    );
    project.write(".env", format!("MODEL_URL={}\nTOOLS_URL={}\n", shop.model.url(), shop.tools.url()));
    let stage = Stage::new(project, "(nats|coordinator|collector)");
    let file = format!("{DEPLOY}/compose/compose.yaml");
    let mut compose =
        stage.project.command(&Host::LOCAL, "docker-compose", &["-f", &file, "config", "--format", "json"]);
    let read: Value =
        serde_json::from_str(&run(compose.env("MUSTER_PROJECT", stage.project.path(""))).replace("$$", "$")).unwrap();
    let services = &read["services"];
    let ports: Vec<_> = services.as_object().unwrap().values().flat_map(|service| items(&service["ports"])).collect();
    assert!(!ports.is_empty() && ports.iter().all(|port| port["host_ip"] == "127.0.0.1"));

    let [setup, nats, coordinator, worker, prometheus] =
        ["setup", "nats", "coordinator", "worker", "prometheus"].map(|name| container(&stage, name, &services[name]));
    let start = |container: &Container| {
        let words =
            [texts(&services[&container.host]["entrypoint"]), texts(&services[&container.host]["command"])].concat();
        stage.project.spawn(
            stage.command(container, words.strip_prefix(&["tini".to_owned(), "--".to_owned()]).unwrap_or(&words)),
        )
    };
    let token = || fs::read_to_string(stage.folder("volumes/coordinator-secrets").join("token")).unwrap();
    start(&setup).finish().await.success();
    let first_token = token();
    start(&setup).finish().await.success();
    assert!(first_token.len() == 48 && token() == first_token);

    let _processes = [&nats, &coordinator, &worker, &worker].map(start);
    let api = Api { token: token(), ..Api::new(&format!("127.0.0.1:{}", stage.port("coordinator", "7420"))) };
    until("the coordinator", async || api.is_ready().await).await;
    let task = "g look clerks:reserve,pay";
    assert_eq!(stage.execute(&coordinator, &["muster", "run", task]).await.success().stdout.trim(), right_answer(task));
    api.run(order("failing refund")).await;

    let listen = Host::LOCAL.free_address();
    let words = ["prometheus", "--config.file", "/etc/prometheus/prometheus.yml", "--web.listen-address", &listen];
    let _prometheus = stage.project.spawn(stage.command(&prometheus, &words.map(str::to_owned)));
    let ask = async |call: &str, query: &str| {
        let request = api.client.get(format!("http://{listen}/api/v1/{call}")).query(&[("query", query)]);
        serde_json::from_slice::<Value>(&Response::to(request).await.ok()?.body).ok()
    };
    until("a scrape", async || ask("query", "up == 1").await.is_some_and(|up| up["data"]["result"][0].is_object()))
        .await;
    let (rules, names) = (ask("rules", "").await.unwrap(), ask("label/__name__/values", "").await.unwrap());
    let dashboard = fs::read(format!("{DEPLOY}/compose/grafana/dashboards/muster.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let alerts = items(&rules["data"]["groups"][0]["rules"]).map(|rule| text(&rule["query"]));
    let queries: Vec<_> =
        alerts.chain(items(&dashboard["panels"]).map(|panel| text(&panel["targets"][0]["expr"]))).collect();
    assert_eq!(queries.len(), 18);
    let (metrics, name) = (api.get("/metrics").await.text(), regex::Regex::new(r"\b(muster|gen_ai)_\w+").unwrap());
    assert!(texts(&names["data"]).contains(&"muster_queue_depth".to_owned()));
    for query in queries {
        assert_eq!(ask("query", query).await.unwrap()["status"], "success", "{query}");
        name.find_iter(query)
            .for_each(|name| assert!(metrics.contains(name.as_str()), "no {} in {metrics}", name.as_str()));
    }
}
