//! Limits of size and nesting. `docs/limits.md` lists them for users.

/// A goal's input, a call's arguments, a result, or a file.
pub const MAX_VALUE_BYTES: usize = 64 << 20;
/// All files of one call or one request, together.
pub const MAX_FILES_BYTES: usize = 256 << 20;
/// A workspace, for the tools that see all of it.
pub const MAX_WORKSPACE_BYTES: usize = 1 << 30;
/// What an MCP server or a worker says of its tools.
pub const MAX_OFFER_BYTES: usize = 16 << 20;
/// How much of a result a model gets at once, if its window allows. The rest is behind a handle.
pub const RESULT_PAGE_BYTES: usize = 64 << 10;
/// How much of a goal's input or a message a model gets at once.
pub const INPUT_PAGE_BYTES: usize = 1 << 20;
/// The largest image that a model is shown: 5 MiB in base64, the lowest of the providers' limits.
pub const MAX_IMAGE_BYTES: usize = (5 << 20) / 4 * 3;
/// How many images a model is shown with one task, message or round of results.
pub const MAX_IMAGES_AT_ONCE: usize = 20;
/// Levels of agents below the first.
pub const MAX_DEPTH: u32 = 8;
/// Tasks in one plan, items in one `for_each`, or calls in one turn.
pub const MAX_FAN_OUT: usize = 20_000;
/// Agents, turns and calls in one goal.
pub const MAX_NODES: usize = 500_000;
/// All inputs and results of one goal, which its owner holds in memory while it runs.
pub const MAX_GOAL_BYTES: usize = 1 << 30;
/// The id of a goal or message, or the name of a tool, agent, model or pool.
pub const MAX_NAME_BYTES: usize = 64;

/// Whether `name` can be a goal id or the name of a tool, agent or pool: it is then one token of a subject.
pub fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-')
}

/// Whether `name` can name a goal's file: it is then safe as the last part of a path, anywhere.
pub fn is_file_name(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && name != "."
        && name != ".."
        && !name.chars().any(|letter| letter.is_control() || letter == '/' || letter == '\\')
}

/// Whether `path` can be that of a file in a workspace: it is then safe under any folder.
pub fn is_file_path(path: &str) -> bool {
    path.len() <= 1024 && path.split('/').all(is_file_name)
}
