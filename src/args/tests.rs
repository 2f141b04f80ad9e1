use std::collections::BTreeSet;

use super::*;

const MANUAL: &str = include_str!("../../docs/cli.md");

fn flags_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '-');
    words.filter_map(|word| word.strip_prefix("--")).filter(|name| name.starts_with(char::is_alphabetic)).collect()
}

fn flags_of(command: &clap::Command) -> BTreeSet<&str> {
    command.get_arguments().filter_map(clap::Arg::get_long).collect()
}

#[test]
fn the_manual_has_each_command_with_exactly_its_flags() {
    Cli::command().debug_assert();
    let cli = Cli::command();
    let rows: Vec<&str> = MANUAL.lines().filter_map(|line| line.strip_prefix("| `muster ")).collect();
    let mut commands: Vec<_> = cli.get_subcommands().map(|command| (command.get_name().to_owned(), command)).collect();
    for (name, command) in commands.clone() {
        commands.extend(command.get_subcommands().map(|inner| (format!("{name} {}", inner.get_name()), inner)));
    }
    for (name, command) in &commands {
        let row = rows.iter().find(|row| row.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '`'])));
        let row = row.unwrap_or_else(|| panic!("docs/cli.md has no row for `{name}`"));
        assert_eq!(flags_in(row), flags_of(command), "{name}");
    }
    assert_eq!(rows.len(), commands.len());
}

#[test]
fn the_manual_explains_each_flag_with_its_variable_and_default() {
    let cli = Cli::command();
    let commands = || std::iter::once(&cli).chain(cli.get_subcommands());
    for arg in commands().flat_map(clap::Command::get_arguments) {
        let Some(flag) = arg.get_long() else { continue };
        let row = MANUAL
            .lines()
            .find(|line| line.starts_with("| `--") && flags_in(line.split('|').nth(1).unwrap()).contains(flag));
        let row = row.unwrap_or_else(|| panic!("docs/cli.md has no row for --{flag}"));
        for fact in arg.get_env().into_iter().chain(arg.get_default_values().iter().map(AsRef::as_ref)) {
            assert!(row.contains(&format!("`{}`", fact.display())), "--{flag}: {}", fact.display());
        }
    }
    let real: BTreeSet<&str> = commands().flat_map(flags_of).collect();
    assert_eq!(flags_in(MANUAL), real);
}

#[test]
fn every_command_in_the_manual_is_a_real_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let pages = pages.chain([root.join("README.md")]).filter(|page| page.extension().unwrap() == "md");
    let manual: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let lines = manual.split("```sh\n").skip(1).flat_map(|block| block.split_once("```").unwrap().0.lines());
    let commands = lines.filter_map(|line| {
        let words = shlex::split(line)?.into_iter().skip_while(|word| word.contains('='));
        Some(words.take_while(|word| ![">", "|"].contains(&&**word)).collect::<Vec<_>>())
    });
    let commands: Vec<_> = commands.filter(|words| words.first().is_some_and(|first| first == "muster")).collect();
    assert!(commands.len() > 30);
    for words in commands {
        Cli::try_parse_from(&words).map(drop).unwrap_or_else(|fault| panic!("{words:?}: {fault}"));
    }
}
