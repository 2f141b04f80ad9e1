//! A real API server, and as much of a kubelet as it takes to run a pod's containers on a [`Stage`].

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::stage::Container;
use super::*;
use crate::harness::packages::run;

pub(super) struct Kubernetes {
    pub(super) stage: Stage,
    _servers: [Process; 2],
}

pub(super) struct Pod {
    pub(super) container: Container,
    pub(super) process: Process,
    /// The addresses of its probes.
    pub(super) probes: Vec<String>,
}

impl Kubernetes {
    /// Its namespace `shop` enforces the restricted pod security standard.
    pub(super) async fn start(project: Project) -> Self {
        let stage = Stage::new(project.with_env("KUBECONFIG", "kubeconfig"), r"([a-z0-9-]+)(?:\.[a-z-]+)?\.shop\.svc");
        let [etcd, peer, port] = [(); 3].map(|()| free_port());
        let start = |line: String| {
            let words: Vec<_> = line.split_whitespace().collect();
            stage.project.spawn(stage.project.command(&Host::LOCAL, words[0], &words[1..]))
        };
        start("openssl genrsa -out accounts.key 2048".to_owned()).finish().await.success();
        stage.project.write("tokens.csv", format!("{TOKEN},admin,1,system:masters"));
        let store = format!("http://127.0.0.1:{etcd}");
        let servers = [
            start(format!("etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls http://127.0.0.1:{peer}")),
            start(format!(
                "kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
                 --endpoint-reconciler-type none --cert-dir certificates --token-auth-file tokens.csv --authorization-mode RBAC
                 --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://localhost
                 --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
                 --disable-admission-plugins ServiceAccount"
            )),
        ];
        let server = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "certificates/apiserver.crt"});
        let settings = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}], "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "shop"}}],
        });
        stage.project.write("kubeconfig", settings.to_string());
        let cluster = Self { stage, _servers: servers };
        until("the API server", async || cluster.tool("kubectl get --raw /readyz").output().unwrap().status.success())
            .await;
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        cluster
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": labels}}));
        cluster
    }

    pub(super) fn tool(&self, line: &str) -> Command {
        let words: Vec<_> = line.split_whitespace().collect();
        self.stage.project.command(&Host::LOCAL, words[0], &words[1..])
    }

    pub(super) fn get(&self, what: &str) -> Value {
        serde_json::from_str(&run(&mut self.tool(&format!("kubectl get {what} --output json")))).unwrap()
    }

    pub(super) fn try_create(&self, object: Value) -> std::process::Output {
        self.stage.project.write("object.json", object.to_string());
        self.tool("kubectl create --filename object.json").output().unwrap()
    }

    pub(super) fn create(&self, object: Value) {
        let output = self.try_create(object);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The contents of a Secret or a ConfigMap.
    pub(super) fn contents(&self, kind: &str, name: &str) -> Vec<(String, Vec<u8>)> {
        let object = self.get(&format!("{kind}/{name}"));
        let entries = |field: &'static str| {
            object[field].as_object().into_iter().flatten().map(move |(key, value)| match (kind, field) {
                ("configmap", "data") => (key.clone(), text(value).into()),
                _ => (key.clone(), BASE64_STANDARD.decode(text(value)).unwrap()),
            })
        };
        entries("data").chain(entries("binaryData")).collect()
    }

    pub(super) fn secret(&self, name: &str, key: &str) -> String {
        let found = self.contents("secret", name).into_iter().find(|(own, _)| own == key);
        String::from_utf8(found.unwrap_or_else(|| panic!("{name} has no {key}")).1).unwrap()
    }

    /// Has the API server admit a pod of `workload`, and gives it back with its defaults.
    pub(super) fn admit(&self, workload: &str, name: &str) -> Value {
        let workload = self.get(workload)["spec"].take();
        let mut spec = workload["template"]["spec"].clone();
        let claims = items(&workload["volumeClaimTemplates"]).map(|claim| &claim["metadata"]["name"]);
        let claims = claims.map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        spec["volumes"].as_array_mut().unwrap().extend(claims);
        self.create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
        self.get(&format!("pod/{name}"))["spec"].take()
    }

    pub(super) async fn run_pod(&self, workload: &str, name: &str) -> Pod {
        let spec = self.admit(workload, name);
        for first in items(&spec["initContainers"]) {
            let command = self.stage.command(&self.container(name, &spec, first), &texts(&first["command"]));
            self.stage.project.spawn(command).finish().await.success();
        }
        let main = &spec["containers"][0];
        let entrypoint = if main["command"].is_null() { vec!["muster".to_owned()] } else { texts(&main["command"]) };
        let container = self.container(name, &spec, main);
        let process =
            self.stage.project.spawn(self.stage.command(&container, &[entrypoint, texts(&main["args"])].concat()));
        let probes = ["startupProbe", "readinessProbe", "livenessProbe"].map(|probe| {
            let request = &main[probe]["httpGet"];
            let port = items(&main["ports"]).find(|port| port["name"] == request["port"]).unwrap();
            format!(
                "http://127.0.0.1:{}{}",
                self.stage.port(name, &port["containerPort"].to_string()),
                text(&request["path"])
            )
        });
        Pod { container, process, probes: probes.into() }
    }

    fn container(&self, pod: &str, spec: &Value, own: &Value) -> Container {
        let folder = |name: &Value| self.stage.folder(&format!("pods/{pod}/{}", text(name)));
        let mounts =
            items(&own["volumeMounts"]).map(|mount| (text(&mount["mountPath"]).to_owned(), folder(&mount["name"])));
        let mut container = Container { host: pod.to_owned(), mounts: mounts.collect(), environment: Vec::new() };
        for volume in items(&spec["volumes"])
            .filter(|volume| items(&own["volumeMounts"]).any(|mount| mount["name"] == volume["name"]))
        {
            let secret = volume["secret"]["secretName"].as_str().map(|name| self.contents("secret", name));
            let files =
                secret.or_else(|| volume["configMap"]["name"].as_str().map(|name| self.contents("configmap", name)));
            let chosen = &volume["secret"]["items"];
            for (name, contents) in files.into_iter().flatten() {
                let contents = match name.ends_with(".conf") {
                    true => self.stage.translate(&container, str::from_utf8(&contents).unwrap()).into_bytes(),
                    false => contents,
                };
                if chosen.is_null() || items(chosen).any(|item| item["key"] == name) {
                    fs::write(folder(&volume["name"]).join(name), contents).unwrap();
                }
            }
        }
        for source in items(&own["envFrom"]) {
            let secrets = self.contents("secret", text(&source["secretRef"]["name"])).into_iter();
            container.environment.extend(secrets.map(|(name, value)| (name, String::from_utf8(value).unwrap())));
        }
        for variable in items(&own["env"]) {
            let expand = |text: String, (name, value): &(String, String)| text.replace(&format!("$({name})"), value);
            let value = match (&variable["value"], &variable["valueFrom"]["secretKeyRef"]) {
                (Value::String(value), _) => container.environment.iter().fold(value.clone(), expand),
                (_, Value::Null) => pod.to_owned(),
                (_, secret) => self.secret(text(&secret["name"]), text(&secret["key"])),
            };
            container.environment.push((text(&variable["name"]).to_owned(), value));
        }
        container
    }
}
