//! Chat Completions.

use serde_json::{Value, json};

use crate::answer::{Answer, Ending, REASONING_BYTES};
use crate::dialect::{Dialect, Frame, arguments, cap, list, only, string, texts, tool};
use crate::images::PartKinds;
use crate::request::ensure;
use crate::{Call, Image, Message, Request, Role};

const FIELDS: &str = "model messages tools tool_choice parallel_tool_calls stream stream_options max_tokens \
    max_completion_tokens n temperature top_p frequency_penalty presence_penalty logit_bias seed stop store user \
    metadata reasoning_effort response_format service_tier verbosity prompt_cache_key prompt_cache_options";
const PARTS: PartKinds = PartKinds { text: "text", image: "image_url", read_image };

pub(crate) struct Chat;

impl Dialect for Chat {
    const NAME: &str = "openai-chat";

    fn parse(body: &Value, request: &mut Request) -> Result<(), String> {
        only(body, FIELDS)?;
        let caps = (cap(body, "max_tokens", 1)?, cap(body, "max_completion_tokens", 1)?);
        ensure(caps.0.and(caps.1).is_none(), || "'max_tokens' and 'max_completion_tokens' cannot both be set".into())?;
        request.max_output_tokens = caps.0.or(caps.1);
        for definition in list(body, "tools")? {
            request.tools.push(tool(function(definition, "", "description parameters strict")?, "parameters")?);
        }
        for (place, message) in list(body, "messages")?.iter().enumerate() {
            let text = || texts(message, "content", "text").map(|parts| parts.concat());
            let role = string(message, "role")?;
            ensure(role == "assistant" || message.get("content").is_some(), || "'content' is required".into())?;
            match role {
                "system" | "developer" if place == 0 => {
                    only(message, "role content name")?;
                    request.system = text()?;
                }
                "user" => {
                    only(message, "role content name")?;
                    request.messages.extend(PARTS.messages(message, "content")?);
                }
                "tool" => {
                    only(message, "role content tool_call_id")?;
                    request.messages.push(Message::result(string(message, "tool_call_id")?, &text()?));
                }
                "assistant" => {
                    only(message, "role content name refusal tool_calls reasoning_content")?;
                    let only_calls = message["content"].is_null() && message["tool_calls"].is_array();
                    request.messages.push(Message {
                        calls: list(message, "tool_calls")?.iter().map(call).collect::<Result<_, _>>()?,
                        reasoning: message.get("reasoning_content").cloned(),
                        ..Message::new(Role::Assistant, &if only_calls { String::new() } else { text()? })
                    });
                }
                _ => return Err(format!("message {place} cannot have the role '{role}'")),
            }
        }
        Ok(())
    }

    fn frames(answer: &Answer, request: &Request) -> Vec<Frame> {
        let chunk = |choices: Value, usage: Value| {
            json!({"id": format!("chatcmpl-{}", answer.serial), "object": "chat.completion.chunk", "created": 0,
                   "model": answer.model, "choices": choices, "usage": usage})
        };
        let choice = |delta: Value, finish: Option<&str>, output: usize| {
            Frame::new(&chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null), output)
        };
        let mut frames = vec![choice(json!({"role": "assistant", "content": null}), None, 0)];
        if let Some(seal) = &answer.seal {
            let item = Self::reasoning_item(seal, answer.serial);
            frames.push(choice(json!({"reasoning_content": item}), None, REASONING_BYTES));
        }
        let field = if answer.ending == Ending::Refused { "refusal" } else { "content" };
        frames.extend(answer.words().map(|word| choice(json!({field: word}), None, word.len())));
        for (index, call) in answer.calls.iter().enumerate() {
            let opening = json!({"index": index, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}});
            frames.push(choice(json!({"tool_calls": [opening]}), None, call.name.len()));
            frames.extend(call.halves().map(|half| {
                choice(json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}), None, half.len())
            }));
        }
        let finish = match answer.ending {
            Ending::CutOff => "length",
            Ending::Refused if answer.text.is_empty() => "content_filter",
            _ if answer.calls.is_empty() => "stop",
            _ => "tool_calls",
        };
        frames.push(choice(json!({}), Some(finish), 0));
        if request.json()["stream_options"]["include_usage"] == true {
            let usage = json!({"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens,
                               "total_tokens": answer.input_tokens + answer.output_tokens,
                               "completion_tokens_details": {"reasoning_tokens": answer.reasoning_tokens}});
            frames.push(Frame::new(&chunk(json!([]), usage), 0));
        }
        frames.push(Frame { text: "data: [DONE]\n\n".into(), output: 0 });
        frames
    }

    fn reasoning_item(seal: &str, _: usize) -> Value {
        format!("Let me \"think\"…\n{seal} ").into()
    }
}

fn function<'a>(wrapper: &'a Value, outer: &str, inner: &str) -> Result<&'a Value, String> {
    only(wrapper, &format!("type function {outer}"))?;
    ensure(wrapper["type"] == "function", || "'type' must be 'function'".into())?;
    only(&wrapper["function"], &format!("name {inner}"))?;
    Ok(&wrapper["function"])
}

fn call(wrapper: &Value) -> Result<Call, String> {
    let (function, id) = (function(wrapper, "id", "arguments")?, string(wrapper, "id")?);
    ensure(id.len() <= 40, || format!("the id {id} is longer than 40 characters"))?;
    Ok(Call { id: id.into(), name: string(function, "name")?.into(), arguments: arguments(function)? })
}

fn read_image(part: &Value) -> Result<Image, String> {
    only(part, "type image_url")?;
    only(&part["image_url"], "url detail")?;
    Image::from_url(string(&part["image_url"], "url")?)
}
