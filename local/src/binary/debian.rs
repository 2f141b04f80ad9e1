//! Debian's signed `nats-server` package, unpacked without root and with no change to the system's apt set-up.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use super::{NAME, progress};
use crate::error::last_words;

/// The first suite whose server is new enough. Its binary runs on Debian 12 and later.
const SUITE: &str = "forky";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const DEFAULT_MIRROR: &str = "http://deb.debian.org/debian";

/// Turns off the system's hooks, which would act on the system's lists, and the indexes that are not needed.
const APT_SETTINGS: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Default-Release;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::DEP-11-icons;
#clear Acquire::IndexTargets::deb::DEP-11-icons-small;
#clear Acquire::IndexTargets::deb::Contents-deb;
APT::Update::Error-Mode "any";
APT::Get::AllowUnauthenticated "false";
Acquire::AllowInsecureRepositories "false";
Acquire::Languages "none";
Dir::Etc::sourceparts "-";
Dir::State::status "/dev/null";
"#;

pub(super) fn is_this_system() -> bool {
    Path::new(KEYRING).exists() && fs::read_to_string("/etc/os-release").is_ok_and(|release| is_supported(&release))
}

fn is_supported(os_release: &str) -> bool {
    let field = |name| os_release.lines().find_map(|line| line.strip_prefix(name)).map(|value| value.trim_matches('"'));
    // Testing and unstable have no number.
    field("ID=") == Some("debian") && field("VERSION_ID=").is_none_or(|id| id.parse().is_ok_and(|id: u32| id >= 12))
}

/// Downloads and unpacks the package in `work`, and gives the path of the server.
pub(super) async fn fetch(work: &Path) -> Result<PathBuf, String> {
    let sources = run(Command::new("apt-get").args(["update", "--print-uris"])).await?;
    let mirror = mirror(&sources).unwrap_or(DEFAULT_MIRROR);
    fs::create_dir_all(work.join("lists/partial"))
        .and_then(|()| fs::create_dir(work.join("cache")))
        .and_then(|()| fs::write(work.join("apt.conf"), APT_SETTINGS))
        .and_then(|()| {
            fs::write(work.join("sources.list"), format!("deb [signed-by={KEYRING}] {mirror} {SUITE} main\n"))
        })
        .map_err(|error| format!("cannot write in {}: {error}", work.display()))?;

    progress("  reading Debian's signed package list");
    run(apt_get(work).arg("update")).await?;
    progress("  downloading the package");
    run(apt_get(work).args(["download", NAME])).await?;
    let package = fs::read_dir(work)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .find(|path| path.extension().is_some_and(|extension| extension == "deb"))
        .ok_or("apt-get downloaded no package")?;
    run(Command::new("dpkg-deb").arg("-x").arg(package).arg(work.join("out"))).await?;
    ["out/usr/sbin", "out/usr/bin"]
        .into_iter()
        .map(|folder| work.join(folder).join(NAME))
        .find(|binary| binary.exists())
        .ok_or_else(|| "Debian's package holds no server".to_owned())
}

/// The Debian mirror among the URIs that `apt-get update` would fetch.
///
/// Other vendors' archives may also end in `/debian`, but only Debian's own have an `-updates` suite.
fn mirror(print_uris: &str) -> Option<&str> {
    let archives = || print_uris.lines().filter_map(|line| line.split('\'').nth(1)?.split_once("/dists/"));
    archives()
        .find(|(_, file)| file.contains("-updates/main/"))
        .or_else(|| archives().find(|(base, file)| base.ends_with("/debian") && file.contains("/main/")))
        .map(|(base, _)| base)
}

fn apt_get(work: &Path) -> Command {
    let mut command = Command::new("apt-get");
    command.current_dir(work).args(["-c", "apt.conf"]);
    for (option, name) in [("Etc::sourcelist", "sources.list"), ("State::lists", "lists"), ("Cache", "cache")] {
        let mut setting = OsString::from(format!("Dir::{option}="));
        setting.push(work.join(name));
        command.arg("-o").arg(setting);
    }
    command
}

async fn run(command: &mut Command) -> Result<String, String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let output = command.env("LC_ALL", "C").stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{program} said: {}", last_words(&String::from_utf8_lossy(&output.stderr))));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_debian_12_and_later_use_the_package() {
        assert!(is_supported("VERSION_ID=\"12\"\nID=debian\n"));
        assert!(is_supported("ID=debian\nVERSION_CODENAME=sid\n"));
        assert!(!is_supported("VERSION_ID=\"11\"\nID=debian\n"));
        assert!(!is_supported("VERSION_ID=\"24.04\"\nID=ubuntu\nID_LIKE=debian\n"));
    }

    #[test]
    fn another_vendors_archive_is_not_taken_for_the_mirror() {
        let vendor = "'https://vendor.example/linux/debian/dists/bookworm/stable/binary-amd64/Packages.xz' a 0\n";
        let security = "'http://m.example/debian-security/dists/bookworm-security/main/binary-all/Packages.xz' b 0\n";
        let plain = "'http://m.example/debian/dists/bookworm/main/binary-amd64/Packages.xz' c 0\n";
        let cloud =
            "'mirror+file:/etc/apt/mirrors/debian.list/dists/bookworm-updates/main/binary-all/Packages.xz' d 0\n";
        assert_eq!(mirror(&[vendor, security].concat()), None);
        assert_eq!(mirror(&[vendor, security, plain].concat()), Some("http://m.example/debian"));
        assert_eq!(mirror(&[vendor, cloud].concat()), Some("mirror+file:/etc/apt/mirrors/debian.list"));
    }
}
