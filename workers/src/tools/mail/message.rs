//! A call's arguments as a mail.

use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Attachment, Body, Mailbox, MultiPart, SinglePart};
use lettre::{Address, Message};
use muster_agent::text::excerpt;
use muster_config::MailSettings;
use muster_proto::{FILE_HANDLE_PREFIX, ToolWork};
use serde::Deserialize;
use sha2::{Digest, Sha256};

const MAX_BYTES: usize = 50 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    to: Vec<String>,
    cc: Vec<String>,
    bcc: Vec<String>,
    subject: String,
    text: String,
    html: Option<String>,
    attachments: Vec<String>,
}

pub(super) fn compose(draft: Draft, settings: &MailSettings, work: &ToolWork) -> Result<Message, String> {
    if draft.subject.contains(char::is_control) {
        return Err("`subject` must be one line".to_owned());
    }
    let from = Mailbox::new(settings.from.0.clone(), address(&settings.from.1)?);
    // If a person asks for a repeat, it has the same id, by which many mailboxes drop a second copy.
    let id = format!("<{}@{}>", hex::encode(&Sha256::digest(&work.idempotency_key)[..16]), from.email.domain());
    let mut message = Message::builder().from(from).subject(draft.subject).message_id(Some(id));
    let recipient = |text: &String| match address(text)? {
        address if settings.may_write_to(address.as_ref()) => Ok(Mailbox::new(None, address)),
        address => Err(format!("{address} is not among the allowed recipients")),
    };
    message = draft.to.iter().try_fold(message, |message, text| recipient(text).map(|one| message.to(one)))?;
    message = draft.cc.iter().try_fold(message, |message, text| recipient(text).map(|one| message.cc(one)))?;
    message = draft.bcc.iter().try_fold(message, |message, text| recipient(text).map(|one| message.bcc(one)))?;

    let file = |handle: &String| {
        let found = work.files.iter().find(|file| handle.strip_prefix(FILE_HANDLE_PREFIX) == Some(&file.name));
        found.ok_or_else(|| format!("`{}` is not the handle of one of the goal's files", excerpt(handle, 300)))
    };
    let files = draft.attachments.iter().map(file).collect::<Result<Vec<_>, _>>()?;
    let texts = draft.html.iter().chain([&draft.text]).map(String::len);
    if files.iter().map(|file| file.content.len()).chain(texts).sum::<usize>() > MAX_BYTES {
        return Err(format!("it is over the limit of {} MiB", MAX_BYTES >> 20));
    }
    let text = SinglePart::plain(lines(&draft.text));
    let parts = match draft.html {
        None if files.is_empty() => return message.singlepart(text).map_err(|error| error.to_string()),
        None => MultiPart::mixed().singlepart(text),
        Some(html) => {
            let both = MultiPart::alternative().singlepart(text).singlepart(SinglePart::html(lines(&html)));
            if files.is_empty() { both } else { MultiPart::mixed().multipart(both) }
        }
    };
    let parts = files.into_iter().try_fold(parts, |parts, file| attach(file).map(|part| parts.singlepart(part)))?;
    message.multipart(parts).map_err(|error| error.to_string())
}

/// A bare address alone: a name beside it could show the person who approves another recipient than the real one.
fn address(text: &str) -> Result<Address, String> {
    let parsed = text.trim().parse().ok().filter(|_| !text.contains(|c: char| c.is_control() || "\"<>[".contains(c)));
    parsed.ok_or_else(|| format!("{:?} is not one plain address, such as name@example.com", excerpt(text, 300)))
}

/// Some servers take a lone carriage return for a line's end, and then a `.` after it for the mail's.
fn lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn attach(file: &muster_proto::Attachment) -> Result<SinglePart, String> {
    let media_type = mime_guess::from_path(&file.name).first_or_octet_stream();
    let is_text = media_type.type_() == "text" && str::from_utf8(&file.content).is_ok();
    let media_type = ContentType::parse(&format!("{media_type}{}", if is_text { "; charset=utf-8" } else { "" }));
    // Any other encoding may change its line ends.
    let body = Body::new_with_encoding(file.content.to_vec(), ContentTransferEncoding::Base64);
    let (body, media_type) =
        body.ok().zip(media_type.ok()).ok_or_else(|| format!("{} cannot be attached", file.name))?;
    Ok(Attachment::new(file.name.clone()).body(body, media_type))
}
