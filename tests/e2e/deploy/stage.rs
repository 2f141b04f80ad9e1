//! Stands in for containers. Only their addresses and the paths of their volumes are changed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::{Captures, Regex};

use super::*;

pub(super) struct Stage {
    pub(super) project: Project,
    /// Matches the name of a host with its port.
    address: Regex,
    ports: RefCell<BTreeMap<(String, String), u16>>,
}

#[derive(Clone, Default)]
pub(super) struct Container {
    pub(super) host: String,
    /// Each path in the container, and what is mounted there.
    pub(super) mounts: Vec<(String, PathBuf)>,
    pub(super) environment: Vec<(String, String)>,
}

impl Stage {
    /// `hosts` is a pattern whose one group is a host's short name.
    pub(super) fn new(project: Project, hosts: &str) -> Self {
        let programs = project.scratch("bin");
        fs::create_dir(&programs).unwrap();
        for (name, program) in [("muster", Path::new(env!("CARGO_BIN_EXE_muster"))), ("nats-server", nats_server())] {
            std::os::unix::fs::symlink(program, programs.join(name)).unwrap();
        }
        let project = project.with_env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        Self {
            project,
            address: Regex::new(&format!(r"(?:0\.0\.0\.0|\b{hosts}):(\d+)")).unwrap(),
            ports: RefCell::default(),
        }
    }

    pub(super) fn port(&self, host: &str, port: &str) -> u16 {
        *self.ports.borrow_mut().entry((host.to_owned(), port.to_owned())).or_insert_with(free_port)
    }

    pub(super) fn folder(&self, name: &str) -> PathBuf {
        let folder = self.project.scratch(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// What `text` says inside the container.
    pub(super) fn translate(&self, container: &Container, text: &str) -> String {
        let text = self.address.replace_all(text, |found: &Captures<'_>| match found.get(1) {
            Some(host) => format!("localhost:{}", self.port(host.as_str(), &found[2])),
            None => format!("127.0.0.1:{}", self.port(&container.host, &found[2])),
        });
        let paths = Regex::new(r#"(^|[\s">])(/[\w./-]+)"#).unwrap();
        let moved = paths.replace_all(&text, |found: &Captures<'_>| {
            let within = |(inside, outside): &(String, PathBuf)| {
                let rest = found[2].strip_prefix(inside).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
                Some(format!("{}{rest}", outside.display()))
            };
            format!("{}{}", &found[1], container.mounts.iter().find_map(within).unwrap_or_else(|| found[2].to_owned()))
        });
        moved.into_owned()
    }

    pub(super) fn command(&self, container: &Container, words: &[String]) -> Command {
        let mut command = self.project.command(&Host::LOCAL, &words[0], &[]);
        command.args(words[1..].iter().map(|word| self.translate(container, word)));
        command.envs(container.environment.iter().map(|(name, value)| (name, self.translate(container, value))));
        if let Some((_, folder)) = container.mounts.iter().find(|(inside, _)| inside == "/project") {
            command.current_dir(folder);
        }
        command
    }

    pub(super) async fn execute(&self, container: &Container, words: &[&str]) -> Output {
        let words: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
        self.project.spawn(self.command(container, &words)).finish().await
    }
}
