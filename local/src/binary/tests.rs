//! The search, and the release download against a local mock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::routing::get;
use sha2::{Digest, Sha256};
use tempfile::{TempDir, tempdir};

use super::*;
use crate::tests::write_script;

fn says_version(version: &str) -> String {
    format!("echo 'nats-server: v{version}'")
}

/// A mock of the release site, and a search that is aimed at it.
struct Site {
    home: TempDir,
    search: Search,
    downloads: Arc<AtomicUsize>,
}

impl Site {
    async fn serving(version: &str, true_checksum: bool) -> Self {
        let name = release::archive_name(OS, ARCH).unwrap();
        let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for (file, text) in [("LICENSE", String::new()), (NAME, format!("#!/bin/sh\n{}\n", says_version(version)))] {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            builder
                .append_data(&mut header, Path::new(name.trim_end_matches(".tar.gz")).join(file), text.as_bytes())
                .unwrap();
        }
        let archive = builder.into_inner().unwrap().finish().unwrap();
        let sum = hex::encode(Sha256::digest(if true_checksum { &archive[..] } else { b"something else" }));
        let sums = format!("{}  {name}.sbom\n{sum}  {name}\n", "0".repeat(64));

        let downloads = Arc::new(AtomicUsize::new(0));
        let counter = downloads.clone();
        let download = async move || {
            counter.fetch_add(1, Ordering::SeqCst);
            archive
        };
        let routes = axum::Router::new()
            .route(&format!("/{}/SHA256SUMS", release::TAG), get(sums))
            .route(&format!("/{}/{name}", release::TAG), get(download));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let release_url = Some(format!("http://{}/", listener.local_addr().unwrap()));
        tokio::spawn(axum::serve(listener, routes).into_future());

        let home = tempdir().unwrap();
        let search =
            Search { named: None, path: home.path().into(), cache: Some(home.path().join("cache")), release_url };
        Self { home, search, downloads }
    }

    fn cached(&self) -> PathBuf {
        self.home.path().join("cache").join(NAME)
    }

    fn cache_listing(&self) -> Vec<String> {
        let entries = fs::read_dir(self.home.path().join("cache")).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    async fn error(&self) -> String {
        self.search.run().await.unwrap_err().to_string()
    }
}

#[tokio::test]
async fn concurrent_callers_download_once() {
    let site = Site::serving("2.15.1", true).await;
    let (first, second, third) = tokio::join!(site.search.run(), site.search.run(), site.search.run());
    for found in [first, second, third, site.search.run().await] {
        assert_eq!(found.unwrap(), site.cached());
    }
    assert_eq!(site.downloads.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn an_interrupted_fetch_and_a_damaged_copy_are_replaced() {
    let site = Site::serving("2.15.1", true).await;
    fs::create_dir_all(site.home.path().join("cache/fetching-earlier/out")).unwrap();
    write_script(&site.cached(), "exit 1");
    assert_eq!(checked(&site.search.run().await.unwrap()).await.unwrap(), site.cached());
    assert_eq!(site.cache_listing(), ["fetch.lock", NAME]);
}

#[tokio::test]
async fn a_bad_download_is_refused_and_not_kept() {
    for (version, true_checksum, reason) in [("2.15.1", false, "checksum"), ("2.14.5", true, "needs 2.15")] {
        let site = Site::serving(version, true_checksum).await;
        assert!(site.error().await.contains(reason));
        assert_eq!(site.cache_listing(), ["fetch.lock"]);
    }
}

#[tokio::test]
async fn a_missing_release_is_named() {
    let mut site = Site::serving("2.15.1", true).await;
    site.search.release_url.as_mut().unwrap().push_str("elsewhere");
    let error = site.error().await;
    assert!(error.contains("SHA256SUMS") && error.contains("404") && error.contains("MUSTER_NATS_SERVER"), "{error}");
}

#[tokio::test]
async fn a_server_on_path_is_used_only_if_it_is_new_enough() {
    let site = Site::serving("2.15.1", true).await;
    let on_path = site.home.path().join(NAME);
    for (version, is_used) in [("2.15.0", true), ("2.9.10", false), ("2.15.0-dev", false), ("3.0.0", true)] {
        write_script(&on_path, &says_version(version));
        assert_eq!(site.search.run().await.unwrap(), if is_used { on_path.clone() } else { site.cached() });
    }
}

#[tokio::test]
async fn a_named_server_is_never_swapped_for_another() {
    let mut site = Site::serving("2.15.1", true).await;
    let named = site.home.path().join("mine");
    site.search.named = Some(named.clone());
    assert!(site.error().await.contains("No such file"));
    write_script(&named, "echo hello");
    assert!(site.error().await.contains("it says: hello"));
    write_script(&named, &says_version("2.10.27"));
    let error = site.error().await;
    assert!(error.contains("2.10.27") && error.contains("fsync") && error.contains("MUSTER_NATS_SERVER"), "{error}");
    write_script(&named, &says_version("2.16.0"));
    site.search.named = Some("mine".into());
    assert_eq!(site.search.run().await.unwrap(), named);
    assert_eq!(site.downloads.load(Ordering::SeqCst), 0);
}
