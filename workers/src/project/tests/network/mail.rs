#[path = "../../../../../tests/peers/smtp/mod.rs"]
mod smtp;

use super::*;
use smtp::Smtp;

const LOGIN: &str = "username_env = 'SHORT', password_env = 'KEY'";

fn tool(server: &str, more: &str) -> Project {
    Project::new(&format!("tools.t.mail = {{ {server}, from = 'Café, Inc. <shop@example.com>', {more} }}"))
}

async fn write_to(project: &Project, to: &[&str]) -> Result<String, Failure> {
    call(project, "t", json!({"to": to, "subject": "Hi", "text": "Hello"})).await
}

#[tokio::test]
async fn a_mail_arrives_whole_over_each_kind_of_tls() {
    for (tls, setting) in [("starttls", ""), ("implicit", ", tls = 'implicit'")] {
        let server = Smtp::start(tls, SECRET);
        let project = tool(&server.settings(), &format!("{LOGIN}{setting}"));
        assert_eq!(defaults(&project, "t"), (EffectClass::Write, false));
        let mail = json!({
            "to": ["a@example.com"], "cc": ["bjørn@example.com"], "bcc": ["c@example.com"], "subject": "Blåbær: 2 €",
            "text": "Hé\n.\r.\r\nQUIT", "html": "<p>Hé</p>", "attachments": ["file:é \"1\".csv"],
        });
        call_with(&project, "t", mail, vec![file("é \"1\".csv", b"a\n\r")]).await.unwrap();
        let [mail] = &server.mails()[..] else { panic!("not one mail") };
        assert_eq!(mail["to"], json!(["a@example.com", "bjørn@example.com", "c@example.com"]));
        assert!(mail["encrypted"] == true && mail["signed_in"] == true && mail["from"] == "shop@example.com");
        let headers = &mail["headers"];
        assert_eq!((&headers["subject"], headers.get("bcc")), (&json!("Blåbær: 2 €"), None));
        assert_eq!(headers["from"], "\"Café, Inc.\" <shop@example.com>");
        let (text, attached) =
            (json!(["text/plain", "Hé\r\n.\r\n.\r\nQUIT"]), json!(["text/csv", "é \"1\".csv", b"a\n\r"]));
        assert_eq!(mail["parts"], json!([text, ["text/html", "<p>Hé</p>"], attached]));
    }
}

#[tokio::test]
async fn nothing_is_sent_without_the_tls_and_the_login_that_were_asked_for() {
    let (plain, other) = (Smtp::start("none", SECRET), Smtp::start("starttls", "another"));
    let (plain_settings, other_settings) = (plain.settings(), other.settings());
    let stranger =
        format!("{},{}", other_settings.split_once(',').unwrap().0, plain_settings.split_once(',').unwrap().1);
    for (settings, kind, words) in [
        (plain_settings, Permanent, "STARTTLS is not supported"),
        (stranger, Unreachable, "invalid peer certificate"),
        (other_settings, Permanent, "[redacted] is wrong"),
    ] {
        assert_fails(write_to(&tool(&settings, LOGIN), &["a@example.com"]).await, kind, words);
    }
    assert!(plain.mails().is_empty() && other.mails().is_empty());
}

#[tokio::test]
async fn no_argument_adds_a_header_or_a_recipient_that_is_not_allowed() {
    let server = Smtp::start("none", "");
    let project = tool(&server.settings(), "tls = 'none', recipients = ['*@example.com', 'Ann@example.org']");
    let outsiders = ["b@example.org", "a@sub.example.com", "a@example.com.example.org", "b%example.org@example.com"];
    let tricks =
        ["a@example.com, b@example.org", "a@example.com <b@example.org>", "a@example.com\r\nBcc: b@example.org"];
    for (addresses, words) in [(&outsiders[..], "not among the allowed"), (&tricks, "not one plain address")] {
        for (address, field) in addresses.iter().flat_map(|address| ["to", "cc", "bcc"].map(|field| (address, field))) {
            let mut mail = json!({"to": ["a@example.com"], "subject": "Hi", "text": ""});
            mail[field] = json!([address]);
            assert_fails(call(&project, "t", mail).await, Permanent, words);
        }
    }
    let mail = json!({"to": ["a@example.com"], "subject": "Hi\r\nBcc: b@example.org", "text": ""});
    assert_fails(call(&project, "t", mail).await, Permanent, "must be one line");
    let path = project.folder.path().join("own.txt");
    std::fs::write(&path, "private").unwrap();
    let mail = json!({"to": ["a@example.com"], "subject": "Hi", "text": "", "attachments": [path]});
    assert_fails(call(&project, "t", mail).await, Permanent, "is not the handle");
    assert_fails(write_to(&project, &[]).await, Permanent, "not sent");
    assert!(server.mails().is_empty());
    write_to(&project, &["ann@example.org", "B@EXAMPLE.com"]).await.unwrap();
    assert_eq!(server.mails().len(), 1);
}

#[tokio::test]
async fn a_failure_is_uncertain_exactly_if_the_mail_may_be_out() {
    let server = Smtp::start("none", "");
    let mail = format!("{}, tls = 'none', from = 'shop@example.com'", server.settings());
    let project = |timeout| Project::new(&format!("tools.t = {{ mail = {{ {mail} }}, timeout = '{timeout}' }}"));
    for (to, timeout, kind, words, taken) in [
        (&["a@example.com", "unknown@example.com"][..], "30s", Permanent, "recipient unknown@example.com failed", 0),
        (&["busy@example.com"], "30s", Unavailable, "Try later", 0),
        (&["early-hangup@example.com"], "30s", Unreachable, "was not sent", 0),
        (&["spam@example.com"], "30s", Permanent, "Looks like spam", 0),
        (&["hangup@example.com"], "30s", Uncertain, "may have been sent", 1),
        (&["stall@example.com"], "3s", Uncertain, "did not confirm it", 2),
    ] {
        assert_fails(write_to(&project(timeout), to).await, kind, words);
        assert_eq!(server.mails().len(), taken);
    }
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mail = format!("server = '{}', tls = 'none', from = 'shop@example.com'", silent.local_addr().unwrap());
    let project = Project::new(&format!("tools.t = {{ mail = {{ {mail} }}, timeout = '200ms' }}"));
    assert_fails(write_to(&project, &["a@example.com"]).await, Unreachable, "was not sent");
}
