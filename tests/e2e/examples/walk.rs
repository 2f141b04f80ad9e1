//! Types a page's commands, as they stand there and in their order.

use std::collections::VecDeque;
use std::path::Path;

use crate::harness::*;

pub(super) struct Walk {
    pub(super) project: Project,
    pub(super) page: String,
    commands: VecDeque<String>,
}

impl Walk {
    pub(super) fn through(page: &str, model: Option<&MockModel>) -> Self {
        let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
        let lines = page.split("```sh\n").skip(1).flat_map(|block| block.split_once("```").unwrap().0.lines());
        // The test's own folder stands for the one that a page makes.
        let commands = lines.filter(|line| !line.starts_with("mkdir ")).map(str::to_owned).collect();
        let mut walk = Self { project: Project::empty().with_env("MUSTER_LISTEN", "127.0.0.1:0"), page, commands };
        walk.find_programs_beside(&[]);
        if let Some(model) = model {
            walk.project.set_env("OPENAI_API_KEY", "key");
            walk.project.set_env("OPENAI_BASE_URL", model.url());
        }
        walk
    }

    pub(super) fn find_programs_beside(&mut self, programs: &[&Path]) {
        let programs = programs.iter().copied().chain([Path::new(env!("CARGO_BIN_EXE_muster"))]);
        let folders: String = programs.map(|program| format!("{}:", program.parent().unwrap().display())).collect();
        self.project.set_env("PATH", folders + &std::env::var("PATH").unwrap());
    }

    /// The next command, which must begin with `start`.
    #[track_caller]
    pub(super) fn next(&mut self, start: &str) -> String {
        let line = self.commands.pop_front().unwrap();
        assert!(line.starts_with(start), "the page has `{line}` here");
        line
    }

    pub(super) fn start(&mut self, start: &str) -> Process {
        let line = format!("exec {}", self.next(start).trim_end_matches('&'));
        self.project.spawn(self.project.command(&Host::LOCAL, "sh", &["-c", &line]))
    }

    /// Gives what it prints, if it succeeds.
    pub(super) async fn run(&mut self, start: &str) -> String {
        self.start(start).finish().await.success().stdout
    }

    pub(super) fn on_terminal(&mut self, start: &str) -> Terminal {
        let line = self.next(start);
        Terminal::shell(&self.project, &line, &[])
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.commands.is_empty(), "not run: {:?}", self.commands);
    }
}
