//! Every relative link in the manual leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

/// A page's lines, without its code blocks.
fn prose(page: &Path) -> Vec<String> {
    let (text, mut is_code) = (fs::read_to_string(page).unwrap(), false);
    let lines = text.lines().filter(|line| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    });
    lines.map(str::to_owned).collect()
}

/// As GitHub makes it.
fn anchor(line: &str) -> Option<String> {
    let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    Some(heading.chars().filter(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_')).collect())
}

fn resolves(page: &Path, link: &str) -> bool {
    let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.with_file_name(path) };
    let has_anchor = || prose(&target).iter().any(|line| anchor(line).is_some_and(|anchor| anchor == wanted));
    target.exists() && (wanted.is_empty() || has_anchor())
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages: Vec<PathBuf> = fs::read_dir(root.join("docs")).unwrap().map(|file| file.unwrap().path()).collect();
    pages.retain(|page| page.extension().is_some_and(|ending| ending == "md"));
    pages.extend(["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "bench/README.md"].map(|name| root.join(name)));
    let (mut checked, mut broken) = (0, Vec::new());
    for page in &pages {
        let text = prose(page).join("\n");
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            checked += 1;
            broken.extend((!resolves(page, link)).then(|| format!("{}: {link}", page.display())));
        }
    }
    assert!(checked > 0 && broken.is_empty(), "{broken:#?}");
}
