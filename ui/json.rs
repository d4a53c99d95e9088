//! Replies as JSON, one object a line.

use lanedb::Result;
use lanedb::command::Reply;
use serde::Serialize;

#[derive(Serialize)]
struct Envelope<'a> {
    command: &'a str,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a Reply>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    nested: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    notices: &'a [String],
}

pub fn reply(command: &str, result: &Result<Reply>, nested: bool, notices: &[String]) -> String {
    let error = result.as_ref().err().map(ToString::to_string);
    line(&Envelope {
        command,
        ok: result.is_ok(),
        result: result.as_ref().ok(),
        error,
        nested,
        notices,
    })
}

/// One line of JSON. Controls that JSON allows but a terminal obeys are escaped too.
pub fn line(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).expect("replies have only strings as keys");
    if text.bytes().fold(true, |plain, byte| plain & (byte < 0x7f)) {
        return text + "\n";
    }
    let escape = |piece: &str| match piece.chars().next_back().filter(|last| last.is_control()) {
        Some(last) => format!("{}\\u{:04x}", piece.trim_end_matches(last), u32::from(last)),
        None => piece.into(),
    };
    text.split_inclusive(char::is_control).map(escape).chain(["\n".into()]).collect()
}
