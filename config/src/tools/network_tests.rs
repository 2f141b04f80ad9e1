//! The settings of the tools that use the network. Nothing here makes a connection.

use crate::{Config, FetchSettings, ToolKind};

fn fetch(settings: &str) -> FetchSettings {
    match &Config::parse(&format!("tools.t.fetch = {{ {settings} }}"), "muster.toml").unwrap().tools["t"].kind {
        ToolKind::Fetch(settings) => settings.clone(),
        _ => panic!("not a fetch tool"),
    }
}

#[test]
fn only_public_and_listed_addresses_may_be_reached() {
    let open = "1.0.0.1 100.128.0.1 172.32.0.1 223.255.255.1 2600::1 64:ff9b::100:1 10.1.2.3 fd00::7";
    let closed = "0.0.0.0 10.2.0.1 100.64.0.1 127.9.9.9 169.254.1.1 172.31.255.255 192.168.0.1 198.19.0.1 224.0.0.1 \
        255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:1.0.0.1 ::ffff:10.1.2.3 64:ff9b::a00:1 64:ff9b:1::1 2001::1 \
        2002:7f00:1:: fd00::8 fe80::1 fec0::1 ff02::1";
    let settings = fetch("hosts = ['*'], private = ['10.1.0.0/16', 'fd00::7']");
    for (addresses, expected) in [(open, true), (closed, false)] {
        for address in addresses.split(' ') {
            assert_eq!(settings.may_reach(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn a_host_must_be_on_the_list() {
    let settings = fetch("hosts = ['Example.com', '*.example.org', 'bücher.example:443', '[::1]:8080']");
    let open = "https://EXAMPLE.com./ http://a.b.example.org:81 https://xn--bcher-kva.example http://[0::1]:8080";
    let closed = "http://a.example.com http://example.org http://notexample.org http://example.com.example.net \
        http://example.net/example.com http://example.net\\@example.com http://bücher.example http://[::1] ftp://example.com";
    for (urls, expected) in [(open, true), (closed, false)] {
        for url in urls.split(' ') {
            assert_eq!(settings.check(&url.parse().unwrap()).is_ok(), expected, "{url}");
        }
    }
}

#[test]
fn a_wrong_setting_says_why() {
    for (tool, words) in [
        ("http.url = 'http://{host}/'", "cannot be part of the host"),
        ("http = { url = 'http://x', headers.Host = '{a}' }", "cannot be part of the host"),
        ("http.url = 'http://x/{a'", "write an argument as `{name}`"),
        ("http.url = 'http://x/{ids}', parameters = { type = 'object', properties.id = {} }", "Did you mean `id`?"),
        ("http = { url = 'http://x', method = 'GET', arguments = 'json' }", "has no body"),
        ("http = { url = 'http://x', headers.Authorization = 'Bearer a' }", "Use `headers_env`"),
        ("fetch = {}", "list the allowed `hosts`"),
        ("fetch.hosts = ['https://example.com']", "write a host as"),
        ("fetch.hosts = ['*example.com']", "write a host as"),
        ("fetch = { hosts = ['*'], private = ['localhost'] }", "an address or a range"),
        ("search.api = 'searxng'", "`base_url` is missing"),
        ("clock.zone = 'Europe/Olso'", "Did you mean `Europe/Oslo`?"),
        ("mail = { server = 'x', from = 'a@b' }, effect = 'idempotent'", "arrives again"),
        ("mail = { server = 'x', from = 'a@b', tls = 'none', password_env = 'A' }", "without TLS"),
        ("mail = { server = 'x', from = 'a@b', password_env = 'A' }", "`username_env` is missing"),
        ("mail = { server = 'x', from = 'a@b', recipients = ['example.com'] }", "write a recipient as"),
    ] {
        let error = Config::parse(&format!("tools.t = {{ {tool} }}"), "muster.toml").map(drop).unwrap_err();
        assert!(error.message.contains(words), "{error}");
    }
}

#[test]
fn the_examples_in_the_docs_load() {
    let folder = tempfile::tempdir().unwrap();
    let item = "{post: {operationId: issues/create}, get: {operationId: issues/list}}";
    let document = format!("openapi: 3.0.3\nservers: [url: 'http://x']\npaths: {{/issues: {item}}}");
    std::fs::create_dir(folder.path().join("api")).unwrap();
    std::fs::write(folder.path().join("api/github.json"), document).unwrap();
    let pages = [include_str!("../../../docs/http.md"), include_str!("../../../docs/web.md")];
    let examples: Vec<&str> = pages.iter().flat_map(|page| page.split("```toml\n").skip(1)).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let text = example.split_once("```").unwrap().0;
        Config::parse(text, folder.path().join("muster.toml")).unwrap_or_else(|error| panic!("{error}"));
    }
}
