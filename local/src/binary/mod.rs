//! Finds a `nats-server` that is new enough, or fetches one into the user's cache.

mod debian;
mod release;
#[cfg(test)]
mod tests;

use std::env::consts::{ARCH, OS};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use semver::Version;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::error::{LocalError, cannot, last_words};
use crate::folder::{make_private_dir, try_lock};

const NAME: &str = "nats-server";
const OLDEST: Version = Version::new(2, 15, 0);
const WORK_PREFIX: &str = "fetching-";
const POLL: Duration = Duration::from_millis(50);

/// The absolute path of a `nats-server` of version 2.15 or later.
///
/// That is the one in `MUSTER_NATS_SERVER`, else one on `PATH`, else the one in the user's cache, which is fetched
/// if it is missing, with progress on stderr.
pub async fn nats_server_binary() -> Result<PathBuf, LocalError> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    Search {
        named: variable("MUSTER_NATS_SERVER").map(PathBuf::from),
        path: variable("PATH").unwrap_or_default(),
        cache: dirs::cache_dir().map(|cache| cache.join("muster").join(format!("nats-{OS}-{ARCH}"))),
        release_url: variable("MUSTER_NATS_RELEASE_URL").map(|url| url.to_string_lossy().into_owned()),
    }
    .run()
    .await
}

/// What the environment says about where a server may be.
struct Search {
    named: Option<PathBuf>,
    path: OsString,
    cache: Option<PathBuf>,
    release_url: Option<String>,
}

impl Search {
    async fn run(&self) -> Result<PathBuf, LocalError> {
        if let Some(named) = &self.named {
            let on_path = self.on_path(named).next().filter(|_| named.components().count() == 1);
            return checked(on_path.as_ref().unwrap_or(named)).await.map_err(|error| LocalError::Named(error.into()));
        }
        let cached = self.cache.as_ref().map(|cache| cache.join(NAME)).filter(|cached| cached.exists());
        let candidates: Vec<PathBuf> = self.on_path(Path::new(NAME)).chain(cached).collect();
        let mut refused = None;
        for candidate in candidates {
            match checked(&candidate).await {
                Ok(binary) => return Ok(binary),
                Err(error) => refused = Some(error),
            }
        }
        if let Some(reason) = refused {
            progress(&format!("{reason}."));
        }
        self.fetch().await
    }

    /// Relative entries are skipped: they would run a program from whatever folder the user is in.
    fn on_path(&self, name: &Path) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(&self.path)
            .filter(|folder| folder.is_absolute())
            .map(move |folder| folder.join(name))
            .filter(|file| file.is_file())
    }

    async fn fetch(&self) -> Result<PathBuf, LocalError> {
        let cache = self.cache.as_ref().ok_or_else(|| LocalError::Fetch("this user has no home folder".to_owned()))?;
        make_private_dir(cache)?;
        let _lock = lock_cache(cache).await?;
        let cached = cache.join(NAME);
        if let Ok(binary) = checked(&cached).await {
            return Ok(binary);
        }
        remove_interrupted_fetches(cache);
        let work = tempfile::Builder::new().prefix(WORK_PREFIX).tempdir_in(cache).map_err(cannot("write in", cache))?;
        progress(&format!("Fetching nats-server into {}. This happens once.", cache.display()));
        let fetched = match &self.release_url {
            None if debian::is_this_system() => debian::fetch(work.path()).await,
            url => release::fetch(url.as_deref().unwrap_or(release::OFFICIAL_URL), work.path()).await,
        };
        let fetched = fetched.map_err(LocalError::Fetch)?;
        let fetched = checked(&fetched).await.map_err(|error| LocalError::Fetch(error.to_string()))?;
        // The name appears only once the whole file is on disk.
        File::open(&fetched)
            .and_then(|file| file.sync_all())
            .and_then(|()| fs::rename(&fetched, &cached))
            .map_err(cannot("write", &cached))?;
        progress("  nats-server is ready");
        std::path::absolute(&cached).map_err(cannot("find", &cached))
    }
}

async fn lock_cache(cache: &Path) -> Result<File, LocalError> {
    let mut has_told = false;
    loop {
        if let Some(lock) = try_lock(&cache.join("fetch.lock"))? {
            return Ok(lock);
        }
        if !std::mem::replace(&mut has_told, true) {
            progress("Waiting for another Muster process, which is fetching nats-server.");
        }
        sleep(POLL).await;
    }
}

fn remove_interrupted_fetches(cache: &Path) {
    for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(WORK_PREFIX) {
            // What stays costs only space, and the next fetch tries again.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// Asks the program for its version, which takes a few milliseconds, and gives its absolute path.
async fn checked(path: &Path) -> Result<PathBuf, LocalError> {
    let path = std::path::absolute(path).map_err(cannot("find", path))?;
    let not_a_server = |reason: String| LocalError::NotAServer { path: path.clone(), reason };
    let ask = async {
        loop {
            match Command::new(&path).arg("-v").stdin(Stdio::null()).kill_on_drop(true).output().await {
                // A child that was forked while the file was being written has it open until it execs.
                Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => sleep(POLL).await,
                output => return output,
            }
        }
    };
    let output = timeout(Duration::from_secs(20), ask)
        .await
        .map_err(|_| not_a_server("it does not answer `-v`".to_owned()))?
        .map_err(cannot("run", &path))?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let version = said
        .lines()
        .find_map(|line| Version::parse(line.strip_prefix("nats-server: v")?.trim()).ok())
        .ok_or_else(|| not_a_server(format!("to `-v` it says: {}", last_words(&said))))?;
    if version < OLDEST {
        return Err(LocalError::TooOld { path, version });
    }
    Ok(path)
}

fn progress(line: &str) {
    // Unlike `eprintln!`, this survives a closed stderr.
    let _ = writeln!(io::stderr(), "{line}");
}
