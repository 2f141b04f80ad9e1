//! The official `nats-server` release for this system, checked against the release's `SHA256SUMS`.

use std::env::consts::{ARCH, OS};
use std::error::Error;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{NAME, progress};

pub(super) const OFFICIAL_URL: &str = "https://github.com/nats-io/nats-server/releases/download";
pub(super) const TAG: &str = "v2.15.1";
/// A release is under 10 MiB.
const MAX_BYTES: usize = 128 << 20;
const PROGRESS_STEP_BYTES: usize = 2 << 20;

/// The name of the release's archive for a system, as Rust names systems.
pub(super) fn archive_name(os: &str, arch: &str) -> Result<String, String> {
    let system = match (os, arch) {
        ("linux", "x86_64") => "linux-amd64",
        ("linux", "aarch64") => "linux-arm64",
        ("linux", "x86") => "linux-386",
        ("linux", "arm") => "linux-arm6",
        ("linux", "s390x") => "linux-s390x",
        ("macos", "x86_64") => "darwin-amd64",
        ("macos", "aarch64") => "darwin-arm64",
        ("freebsd", "x86_64") => "freebsd-amd64",
        _ => return Err(format!("Muster knows of no release for {os} on {arch}")),
    };
    Ok(format!("{NAME}-{TAG}-{system}.tar.gz"))
}

/// Downloads, checks and unpacks the release in `work`, and gives the path of the server.
pub(super) async fn fetch(base_url: &str, work: &Path) -> Result<PathBuf, String> {
    let name = archive_name(OS, ARCH)?;
    // The HTTP client panics without a provider. An error means that one is already there.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that Muster links")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let patience = Duration::from_secs(30);
    let client =
        reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build().map_err(explain)?;
    let get = |file| {
        let request = client.get(format!("{}/{TAG}/{file}", base_url.trim_end_matches('/')));
        async move { download(request).await.map_err(|reason| format!("downloading {file} of {TAG}: {reason}")) }
    };

    let sums = get("SHA256SUMS").await?;
    let sums = String::from_utf8_lossy(&sums);
    let expected = sums
        .lines()
        .filter_map(|line| line.split_once(' '))
        .find_map(|(sum, file)| (file.trim().trim_start_matches('*') == name).then_some(sum))
        .ok_or_else(|| format!("the release's SHA256SUMS does not list {name}"))?;
    progress(&format!("  downloading {name}"));
    let archive = get(&name).await?;
    if !hex::encode(Sha256::digest(&archive)).eq_ignore_ascii_case(expected) {
        return Err(format!("{name} does not match its checksum in SHA256SUMS"));
    }
    let binary = work.join(NAME);
    unpack(&archive, &binary).map_err(|error| format!("unpacking {name}: {error}"))?;
    Ok(binary)
}

async fn download(request: reqwest::RequestBuilder) -> Result<Vec<u8>, String> {
    let mut response = request.send().await.and_then(reqwest::Response::error_for_status).map_err(explain)?;
    let total = response.content_length().map_or_else(String::new, |bytes| format!(" of {}", bytes.div_ceil(1 << 20)));
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        let steps_before = body.len() / PROGRESS_STEP_BYTES;
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
        }
        if body.len() / PROGRESS_STEP_BYTES > steps_before {
            progress(&format!("  {}{total} MiB", body.len() >> 20));
        }
    }
    Ok(body)
}

/// The root cause, without the URL, which may hold a mirror's password.
fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    causes.last().map_or_else(String::new, ToString::to_string)
}

/// Writes the server alone, so no path in the archive decides where anything lands.
fn unpack(archive: &[u8], binary: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(NAME) {
            let mut file = File::options().write(true).create_new(true).mode(0o755).open(binary)?;
            return io::copy(&mut entry, &mut file).map(drop);
        }
    }
    Err(io::Error::other("it holds no server"))
}
