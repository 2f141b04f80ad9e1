//! `mail`

use std::net::IpAddr;
use std::path::PathBuf;

use muster_proto::EffectClass;
use serde_json::json;
use url::Url;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::{secrets, settings};

const MAX_RECIPIENTS: usize = 100;

#[derive(Clone, Debug)]
pub struct MailSettings {
    pub host: String,
    pub port: u16,
    pub tls: MailTls,
    /// A certificate to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The sender's name, if it has one, and address.
    pub from: (Option<String>, String),
    /// The variables with the user's name and the password.
    pub login_env: Option<(String, String)>,
    /// Addresses and `*@DOMAIN`, in lower case. Anyone if unset.
    recipients: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MailTls {
    Starttls,
    Implicit,
    None,
}

impl MailSettings {
    pub fn may_write_to(&self, address: &str) -> bool {
        let address = address.to_ascii_lowercase();
        // Some servers pass `a%b.org@c.org` and `b.org!a@c.org` on to b.org.
        let domain = address.rsplit_once('@').filter(|(user, _)| !user.contains(['%', '!', '@', '"']));
        let everyone = domain.map(|(_, domain)| format!("*@{domain}"));
        let covers = |listed: &String| *listed == address || Some(listed) == everyone.as_ref();
        self.recipients.as_ref().is_none_or(|listed| listed.iter().any(covers))
    }

    pub(super) fn secrets(&self) -> Vec<&str> {
        self.login_env.iter().flat_map(|(user, password)| [user.as_str(), password]).collect()
    }

    pub(super) fn describe(&self) -> String {
        let plain = if self.tls == MailTls::None { ", without TLS" } else { "" };
        format!("mail to {} through {}:{}{plain}", self.audience(), self.host, self.port)
    }

    fn audience(&self) -> String {
        self.recipients.as_ref().map_or("anyone".to_owned(), |listed| listed.join(", "))
    }
}

pub(super) fn read(node: Node<'_>, tool: &Table<'_>) -> Result<Kit> {
    if let Some(effect) = tool.get("effect").filter(|effect| effect.text().is_ok_and(|text| text != "write")) {
        return Err(effect.expected("\"write\": a mail that is sent again arrives again"));
    }
    let table = node.table(&["server", "tls", "ca_file", "from", "username_env", "password_env", "recipients"])?;
    let (host, port) = server(table.required("server")?)?;
    let ways = [("starttls", MailTls::Starttls), ("implicit", MailTls::Implicit), ("none", MailTls::None)];
    let usual = if port == Some(465) { MailTls::Implicit } else { MailTls::Starttls };
    let tls = table.optional("tls", |node| node.choice(&ways))?.unwrap_or(usual);
    let variable = |key| secrets::variable(table.required(key)?);
    let login = table.get("username_env").or(table.get("password_env"));
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    if let Some(login) = login.filter(|_| tls == MailTls::None && !is_local) {
        return Err(login.key_error("a password is not sent over a network without TLS. Remove `tls = \"none\"`."));
    }
    let settings = MailSettings {
        host,
        port: port.unwrap_or(match tls {
            MailTls::Starttls => 587,
            MailTls::Implicit => 465,
            MailTls::None => 25,
        }),
        tls,
        ca_file: table.optional("ca_file", settings::path)?,
        from: sender(table.required("from")?)?,
        login_env: login.map(|_| Ok((variable("username_env")?, variable("password_env")?))).transpose()?,
        recipients: table.optional("recipients", |node| node.list(recipient))?,
    };
    let text = json!({"type": "string"});
    let addresses = json!({"type": "array", "items": text, "maxItems": MAX_RECIPIENTS});
    let properties = json!({
        "to": addresses, "cc": addresses, "bcc": addresses,
        "subject": {"type": "string", "maxLength": 900},
        "text": text,
        "html": {"type": "string", "description": "The same as `text`, in HTML"},
        "attachments": {"type": "array", "items": text, "description": "File handles, such as file:a.pdf"},
    });
    let description = format!("Send an email from {}. It may go to {}.", settings.from.1, settings.audience());
    let member = Member::built_in("", &description, EffectClass::Write, properties, &["to", "subject", "text"]);
    Ok(Kit::of_one(ToolKind::Mail(settings), member))
}

fn server(node: Node<'_>) -> Result<(String, Option<u16>)> {
    let text = settings::expanded(node)?;
    let url = Url::parse(&format!("smtp://{text}")).ok().filter(|_| !text.contains(['/', '@', '?', '#']));
    let server = url.and_then(|url| Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port())));
    server
        .ok_or_else(|| node.expected("a host, with its port if need be, such as \"smtp.example.com:587\"").concealed())
}

fn sender(node: Node<'_>) -> Result<(Option<String>, String)> {
    let text = settings::expanded(node)?;
    let (name, address) =
        text.trim().strip_suffix('>').and_then(|text| text.rsplit_once('<')).unwrap_or(("", text.trim()));
    let name = Some(name.trim().trim_matches('"')).filter(|name| !name.is_empty());
    match is_address(address) && !text.contains(char::is_control) {
        true => Ok((name.map(str::to_owned), address.to_owned())),
        false => Err(node.expected("an address, such as \"shop@example.com\" or \"Shop <shop@example.com>\"")),
    }
}

fn recipient(node: Node<'_>) -> Result<String> {
    let text = settings::expanded(node)?.trim().to_ascii_lowercase();
    match is_address(&text) && !text.strip_prefix("*@").unwrap_or(&text).contains('*') {
        true => Ok(text),
        false => Err(node.error("write a recipient as \"name@example.com\" or \"*@example.com\".")),
    }
}

fn is_address(text: &str) -> bool {
    let parts: Vec<&str> = text.split('@').collect();
    parts.len() == 2 && !parts.contains(&"") && !text.contains([' ', ',', '<', '>'])
}
