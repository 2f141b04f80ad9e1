use futures_util::{StreamExt, stream};

use super::*;
use crate::tools::html::{MAX_NESTING, to_markdown};

fn tool(settings: &str) -> Project {
    Project::new(&format!("tools.t.fetch = {{ {settings} }}"))
}

async fn fetch(project: &Project, url: impl ToString) -> Result<String, Failure> {
    call(project, "t", json!({"url": url.to_string()})).await
}

/// Redirects to what follows `?`.
async fn redirector() -> Server {
    Server::start(|uri| reply(302, &[("location", uri.query().unwrap_or("/again"))], "")).await
}

#[tokio::test]
async fn a_page_becomes_markdown_in_its_own_encoding_with_whole_links() {
    const PAGE: &[u8] = b"<meta charset=latin1><title> Caf\xe9\n menu</title><style>p {}</style><h1>Caf\xe9</h1>\
        <script>hidden()</script><ul><li><a href='../b?c'>Tea</a> &amp; <b>cake</b><img alt=x src='data:,1'></ul>\
        <table><tr><th>A<th>B<tr><td>1<td>2</table>";
    let server = Server::start(|uri| match uri.path() {
        "/" => reply(301, &[("location", "/menu/a")], ""),
        "/menu/a" => reply(200, &[("content-type", "text/html")], PAGE),
        "/a.txt" => reply(200, &[("content-type", "text/plain; charset=\"Shift_JIS\"")], &b"<b>\x82\xa0"[..]),
        "/a%20b.pdf" => reply(200, &[("content-type", "application/pdf")], "%PDF"),
        _ => reply(404, &[], "gone"),
    });
    let (url, project) = (server.await.url, tool("hosts = ['127.0.0.1']"));
    assert_eq!(defaults(&project, "t"), (EffectClass::Read, true));
    let markdown = format!("# Café\n\n- [Tea]({url}/b?c) \\& **cake**\n\n| A | B |\n| - | - |\n| 1 | 2 |");
    assert_eq!(fetch(&project, &url).await.unwrap(), format!("Title: Café menu\nURL: {url}/menu/a\n\n{markdown}"));
    assert_eq!(fetch(&project, format!("{url}/a.txt")).await.unwrap(), "<b>あ");
    let output = call_with(&project, "t", json!({"url": format!("{url}/a b.pdf")}), Vec::new()).await.unwrap();
    assert_eq!(output.files, [file("a b.pdf", b"%PDF")]);
    assert_fails(fetch(&project, format!("{url}/x")).await, Permanent, "404 Not Found: gone");
}

#[tokio::test]
async fn loopback_is_refused_however_it_is_spelled_unless_it_is_listed() {
    let server = Server::agreeable().await;
    let (open, port) = (tool("hosts = ['*']"), server.port);
    for host in ["127.0.0.1", "localhost", "LOCALHOST", "2130706433", "0x7f.1", "127.1", "[::ffff:127.0.0.1]"] {
        assert_fails(fetch(&open, format!("http://{host}:{port}/")).await, Permanent, "private address");
    }
    // An allowed name is still held to its addresses.
    let by_name = format!("http://localhost:{port}/");
    assert_fails(fetch(&tool("hosts = ['localhost']"), &by_name).await, Permanent, "has only private addresses");
    let listed = tool("hosts = ['localhost'], private = ['127.0.0.1']");
    assert_fails(fetch(&listed, &server.url).await, Permanent, "is not among the allowed hosts: localhost");
    assert_fails(fetch(&listed, format!("http://localhost@127.0.0.1:{port}/")).await, Permanent, "user name");
    assert_eq!(server.count(), 0);
    assert_eq!(fetch(&listed, &by_name).await.unwrap(), "ok");
}

#[tokio::test]
async fn each_redirect_is_checked_like_the_first_url() {
    let (allowed, other) = (redirector().await, Server::agreeable().await);
    let project = tool(&format!("hosts = ['127.0.0.1:{}', 'localhost']", allowed.port));
    let secret = tempfile::NamedTempFile::new().unwrap();
    for (target, words) in [
        (other.url.clone(), "a redirect is refused: 127.0.0.1"),
        (format!("{}/?{}", allowed.url, other.url), "a redirect is refused: 127.0.0.1"),
        (format!("//localhost:{}", other.port), "a redirect is refused: localhost has only private addresses"),
        (format!("file://{}", secret.path().display()), "only http and https"),
        ("/again".to_owned(), "more than 10 times"),
    ] {
        assert_fails(fetch(&project, format!("{}/?{target}", allowed.url)).await, Permanent, words);
    }
    assert_eq!(other.count(), 0);
}

#[tokio::test]
async fn a_page_that_is_endless_or_stalls_costs_one_call() {
    let server = Server::start(|uri| {
        let chunks = stream::repeat(Bytes::from(vec![b'x'; 1 << 16])).map(Ok::<_, std::io::Error>);
        let count = if uri.path() == "/endless" { usize::MAX } else { 1 };
        reply(200, &[], Body::from_stream(chunks.take(count).chain(stream::pending())))
    });
    let url = server.await.url;
    assert_fails(fetch(&tool("hosts = ['127.0.0.1']"), format!("{url}/endless")).await, Permanent, "10485760 bytes");
    let hasty = Project::new("tools.t = { fetch.hosts = ['127.0.0.1'], timeout = '1s' }");
    assert_fails(fetch(&hasty, url).await, Uncertain, "timed out after 1s");
}

#[test]
fn html_that_would_blow_up_is_refused() {
    for nest in ["<div>", "<blockquote>", "<span>"] {
        assert!(to_markdown(&format!("{}deep", nest.repeat(MAX_NESTING - 2))).unwrap().ends_with("deep"));
        for depth in [MAX_NESTING, 1_000_000] {
            assert!(to_markdown(&nest.repeat(depth)).unwrap_err().contains("nested more than 256"));
        }
    }
    let unclosed: String = (0..200).map(|number| format!("<b id={number}>")).collect();
    for (html, words) in [
        (format!("<p>{unclosed}{}", "<p>x".repeat(100_000)), "more than 1000000 elements"),
        (format!("<table><tr>{}{}", "<th>".repeat(3000), "<tr>".repeat(3000)), "would grow"),
        (format!("{}<pre>{}", "<blockquote>".repeat(200), "x\n".repeat(50_000)), "would grow"),
    ] {
        let fault = to_markdown(&html).map(|markdown| markdown.len()).unwrap_err();
        assert!(fault.contains(words), "{fault}");
    }
}
