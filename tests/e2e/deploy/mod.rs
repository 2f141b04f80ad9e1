//! `doctor`, and the files in `deploy/`.
//!
//! The ignored tests need helm, kubectl, kube-apiserver, etcd, docker-compose and prometheus, which `.ci/run` installs.
//! They use no container engine: what a container would run is run as a process, on a [`Stage`].

mod compose;
mod doctor;
mod helm;
mod kubernetes;
mod stage;

use crate::harness::shop::*;
use crate::harness::*;
use stage::Stage;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

fn texts(list: &Value) -> Vec<String> {
    items(list).map(|item| item.as_str().unwrap().to_owned()).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
