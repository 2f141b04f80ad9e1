//! How files get into a call's arguments, and how bytes become a result.

use std::collections::HashMap;
use std::sync::LazyLock;

use muster_proto::limits::{MAX_FILES_BYTES, MAX_VALUE_BYTES, RESULT_PAGE_BYTES};
use muster_proto::{Attachment, FILE_HANDLE_PREFIX, Failure, ToolOutput};
use regex::Regex;

/// The largest arguments, with the largest files in base64.
const MAX_EXPANDED_BYTES: usize = MAX_VALUE_BYTES + MAX_FILES_BYTES / 3 * 4;
const RAW_OUTPUT_NAME: &str = "output.bin";

/// The JSON text `arguments`, with what `write` appends in place of each value that is the handle of one of `files`.
/// The rest is copied as text, so a number keeps every digit.
pub(super) fn replace_handles(
    arguments: String,
    files: &[Attachment],
    mut write: impl FnMut(&Attachment, &mut String),
) -> Result<String, Failure> {
    static STRING_OR_KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"(?:\s*:)?"#).expect("the pattern is valid"));
    if files.is_empty() {
        return Ok(arguments);
    }
    let by_name: HashMap<&str, &Attachment> = files.iter().map(|file| (file.name.as_str(), file)).collect();
    let (mut replaced, mut copied) = (String::new(), 0);
    for found in STRING_OR_KEY.find_iter(&arguments) {
        let value = serde_json::from_str::<String>(found.as_str()).unwrap_or_default();
        let Some(file) = value.strip_prefix(FILE_HANDLE_PREFIX).and_then(|name| by_name.get(name)) else { continue };
        replaced.push_str(&arguments[copied..found.start()]);
        write(file, &mut replaced);
        copied = found.end();
        if replaced.len() > MAX_EXPANDED_BYTES {
            let limit = MAX_EXPANDED_BYTES >> 20;
            return Err(Failure::permanent(format!(
                "with their files, the arguments are over the limit of {limit} MiB"
            )));
        }
    }
    replaced.push_str(&arguments[copied..]);
    Ok(replaced)
}

/// Text stays as it is. Other bytes are described, and kept whole as a file.
pub(super) fn output(bytes: Vec<u8>, mut files: Vec<Attachment>) -> Result<ToolOutput, Failure> {
    let text = String::from_utf8(bytes).unwrap_or_else(|error| {
        let bytes = error.into_bytes();
        let mut name = RAW_OUTPUT_NAME.to_owned();
        for number in 2.. {
            if files.iter().all(|file| file.name != name) {
                break;
            }
            name = format!("{number}-{RAW_OUTPUT_NAME}");
        }
        let mut text = format!("[The output is not UTF-8 text. Its {} bytes are in the file {name}.]", bytes.len());
        if !bytes.contains(&0) {
            let start = &bytes[..bytes.len().min(RESULT_PAGE_BYTES / 4)];
            text.extend(["\n", &String::from_utf8_lossy(start), if start.len() < bytes.len() { "…" } else { "" }]);
        }
        files.push(Attachment { name, content: bytes.into() });
        text
    });
    // Redaction can lengthen what was within the limits as it was read.
    let sizes = files.iter().map(|file| file.content.len());
    if sizes.clone().chain([text.len()]).any(|size| size > MAX_VALUE_BYTES) {
        return Err(super::too_large("its result", MAX_VALUE_BYTES));
    }
    if sizes.sum::<usize>() > MAX_FILES_BYTES {
        return Err(super::too_large("the sum of its files", MAX_FILES_BYTES));
    }
    Ok(ToolOutput { text, files, ..ToolOutput::default() })
}

/// A name that a goal's file can have, as near as possible to the last part of `path`.
pub(super) fn safe_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, "_");
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(255))..];
    if muster_proto::limits::is_file_name(name) { name } else { RAW_OUTPUT_NAME }.to_owned()
}
