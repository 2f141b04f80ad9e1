//! OpenAI Responses, without stored state.

use serde_json::{Value, json};

use crate::answer::{Answer, Ending, REASONING_BYTES};
use crate::dialect::{Dialect, Frame, arguments, cap, list, only, string, texts, tool};
use crate::images::PartKinds;
use crate::request::ensure;
use crate::{Call, Image, Message, Request, Role};

const FIELDS: &str = "model input instructions tools tool_choice parallel_tool_calls stream stream_options store \
    include max_output_tokens temperature top_p reasoning text truncation user metadata service_tier \
    prompt_cache_key prompt_cache_options";
const PARTS: PartKinds = PartKinds { text: "input_text", image: "input_image", read_image };

pub(crate) struct Responses;

impl Dialect for Responses {
    const NAME: &str = "openai-responses";

    fn parse(body: &Value, request: &mut Request) -> Result<(), String> {
        only(body, FIELDS)?;
        request.max_output_tokens = cap(body, "max_output_tokens", 16)?;
        request.system = body["instructions"].as_str().unwrap_or_default().into();
        for definition in list(body, "tools")? {
            only(definition, "type name description parameters strict")?;
            ensure(definition["type"] == "function", || "'type' must be 'function'".into())?;
            request.tools.push(tool(definition, "parameters")?);
        }
        list(body, "input")?.iter().try_for_each(|item| parse_item(item, request))
    }

    fn frames(answer: &Answer, _: &Request) -> Vec<Frame> {
        let mut stream = Stream::default();
        let mut response = json!({"id": format!("resp_{}", answer.serial), "object": "response", "created_at": 0,
                                  "model": answer.model, "status": "in_progress", "output": [], "error": null,
                                  "parallel_tool_calls": true, "tool_choice": "auto", "tools": []});
        stream.send("created", json!({"response": response}), 0);
        if let Some(seal) = &answer.seal {
            stream.open(Self::reasoning_item(&seal[..4], answer.serial), REASONING_BYTES);
            stream.close(Self::reasoning_item(seal, answer.serial));
        }
        if !answer.text.is_empty() {
            stream.message(answer);
        }
        for call in &answer.calls {
            let id = format!("fc_{}", call.id);
            let item = |arguments: &str, status: &str| {
                json!({"type": "function_call", "id": id, "call_id": call.id, "name": call.name,
                       "arguments": arguments, "status": status})
            };
            stream.open(item("", "in_progress"), call.name.len());
            for half in call.halves() {
                let delta = json!({"item_id": id, "output_index": stream.items.len(), "delta": half});
                stream.send("function_call_arguments.delta", delta, half.len());
            }
            stream.close(item(&call.arguments, "completed"));
        }
        let reason = match answer.ending {
            Ending::CutOff => Some("max_output_tokens"),
            Ending::Refused if answer.text.is_empty() => Some("content_filter"),
            _ => None,
        };
        let status = if reason.is_some() { "incomplete" } else { "completed" };
        response["status"] = status.into();
        response["incomplete_details"] = reason.map(|reason| json!({"reason": reason})).into();
        response["output"] = std::mem::take(&mut stream.items).into();
        response["usage"] = json!({"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens,
                                   "total_tokens": answer.input_tokens + answer.output_tokens,
                                   "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                                   "output_tokens_details": {"reasoning_tokens": answer.reasoning_tokens}});
        stream.send(status, json!({"response": response}), 0);
        stream.frames
    }

    fn reasoning_item(seal: &str, serial: usize) -> Value {
        json!({"type": "reasoning", "id": format!("rs_{serial}"), "summary": [], "encrypted_content": seal})
    }
}

fn parse_item(item: &Value, request: &mut Request) -> Result<(), String> {
    match (item["type"].as_str().unwrap_or("message"), item["role"].as_str()) {
        ("message", Some("user")) => {
            only(item, "type role content")?;
            request.messages.extend(PARTS.messages(item, "content")?);
        }
        ("message", Some("assistant")) => {
            only(item, "type role content id status phase")?;
            request.open_turn().text += &texts(item, "content", "output_text")?.concat();
        }
        ("function_call", None) => {
            only(item, "type id call_id name arguments status")?;
            let (id, name) = (string(item, "call_id")?.into(), string(item, "name")?.into());
            request.open_turn().calls.push(Call { id, name, arguments: arguments(item)? });
        }
        ("function_call_output", None) => {
            only(item, "type call_id output")?;
            ensure(item.get("output").is_some(), || "'output' is required".into())?;
            request.messages.push(PARTS.result(string(item, "call_id")?, item, "output")?);
        }
        ("reasoning", None) => {
            request.messages.push(Message { reasoning: Some(item.clone()), ..Message::new(Role::Assistant, "") });
        }
        (kind, role) => return Err(format!("an item cannot have the type '{kind}' and the role {role:?}")),
    }
    Ok(())
}

fn read_image(part: &Value) -> Result<Image, String> {
    only(part, "type image_url detail")?;
    Image::from_url(string(part, "image_url")?)
}

#[derive(Default)]
struct Stream {
    frames: Vec<Frame>,
    items: Vec<Value>,
}

impl Stream {
    fn send(&mut self, kind: &str, mut event: Value, output: usize) {
        event["type"] = format!("response.{kind}").into();
        event["sequence_number"] = self.frames.len().into();
        self.frames.push(Frame::new(&event, output));
    }

    fn open(&mut self, item: Value, output: usize) {
        self.send("output_item.added", json!({"output_index": self.items.len(), "item": item}), output);
    }

    fn close(&mut self, item: Value) {
        self.send("output_item.done", json!({"output_index": self.items.len(), "item": item}), 0);
        self.items.push(item);
    }

    fn message(&mut self, answer: &Answer) {
        let id = format!("msg_{}", answer.serial);
        let phase = if answer.calls.is_empty() { "final_answer" } else { "commentary" };
        let item = |content: Value, status: &str| json!({"type": "message", "id": id, "role": "assistant", "phase": phase, "status": status, "content": content});
        let is_refusal = answer.ending == Ending::Refused;
        let part = |text: &str| match is_refusal {
            true => json!({"type": "refusal", "refusal": text}),
            false => json!({"type": "output_text", "text": text, "annotations": []}),
        };
        let index = self.items.len();
        let about =
            |name: &str, value: Value| json!({"item_id": id, "output_index": index, "content_index": 0, name: value});
        self.open(item(json!([]), "in_progress"), 0);
        self.send("content_part.added", about("part", part("")), 0);
        for word in answer.words() {
            let mut delta = about("delta", word.into());
            if !is_refusal {
                delta["logprobs"] = json!([]);
            }
            self.send(if is_refusal { "refusal.delta" } else { "output_text.delta" }, delta, word.len());
        }
        self.send("content_part.done", about("part", part(&answer.text)), 0);
        self.close(item(json!([part(&answer.text)]), "completed"));
    }
}
