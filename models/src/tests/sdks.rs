//! No hosted API is called, so the adapters and the mock are held to the providers' official Python SDKs.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sdk-check");

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (out, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?} failed:\n{out}{errors}");
}

/// A virtual environment in the target folder, made again when the pins change.
fn environment() -> PathBuf {
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("model-sdks");
    let (pins, installed) = (Path::new(FOLDER).join("requirements.txt"), folder.join("requirements.txt"));
    if std::fs::read(&installed).ok() != Some(std::fs::read(&pins).unwrap()) {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder));
        run(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "--no-compile", "-r"]).arg(&pins));
        std::fs::copy(pins, installed).unwrap();
    }
    folder
}

#[tokio::test]
async fn the_official_sdks_accept_our_requests_and_parse_the_mocks_replies() {
    let server =
        MockModel::start_with(Options { key: Some(KEY.into()), ..reasoning() }, |request| match request.last_user() {
            "Call" => Reply::text("Looking now.").and_call("search", json!({"to": "Oslo"})).and_call("search", "{}"),
            "Ramble" => Reply::text("and ".repeat(100)),
            "Refuse" => Reply::refusal("No."),
            _ => Reply::text("All done."),
        });
    // One history through every API, so that each gets its own turns and the others'.
    let mut prompt = Prompt { max_output_tokens: 40, messages: Vec::new(), ..prompt("") };
    let mut cases = Vec::new();
    for &api in Api::ALL {
        for wish in ["Call", "Answer", "Ramble", "Refuse"] {
            prompt.messages.extend([user("Next:"), user(wish)]);
            if wish == "Answer" {
                // One in a tool's result, and one in a user's message.
                let length = prompt.messages.len();
                [length - 3, length - 1].into_iter().for_each(|place| illustrate(&mut prompt, place, 0));
            }
            let decision = turn(endpoint(api, &server.url()), &prompt).await.unwrap();
            let tokens = decision.tokens.unwrap();
            cases.push(json!({"api": api.name(), "request": server.requests().last().unwrap().json(),
                              "reply": {"text": message(&decision).text, "calls": calls(&decision), "output_tokens": tokens.output}}));
            follow(&mut prompt, &decision, "ok");
        }
    }
    let texts = ["one", "two words"].map(String::from);
    let embedder = endpoint(Api::OpenAiChat, &server.url());
    let request: Value = serde_json::from_slice(&crate::embeddings::request(&embedder, &texts).unwrap()).unwrap();
    let embeddings = json!({"request": request, "vectors": connect(embedder).embed(&texts).await.unwrap()});
    let folder = environment();
    let file = folder.join(format!("cases-{}.json", std::process::id()));
    let given = json!({"url": server.url(), "key": KEY, "cases": cases, "embeddings": embeddings});
    std::fs::write(&file, given.to_string()).unwrap();
    run(Command::new(folder.join("bin/python")).arg(Path::new(FOLDER).join("check.py")).arg(&file).env_clear());
    std::fs::remove_file(file).unwrap();
    assert_eq!(server.requests().len(), 2 * cases.len());
    assert_eq!(server.requests().last().unwrap().images().len(), 2 * Api::ALL.len());
}
