//! Splitting an expression into tokens.

use rustc_apfloat::Float;

use super::syntax::mistake;
use crate::Result;
use crate::symbols::Language;
use crate::types::{FloatFormat, IntegerStyle, Kind, Type};
use crate::value::{Value, with_format};

/// Longest first, so that `<<=` is not read as `<<` and `=`.
#[rustfmt::skip]
const SYMBOLS: [&str; 49] = [
    "<<=", ">>=", "..=", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=", "::", "..", "+", "-", "*", "/", "%", "&", "|", "^",
    "~", "!", "<", ">", "=", "?", ":", ",", ".", "@", "(", ")", "[", "]", "{", "}", ";",
];

#[rustfmt::skip]
const FORTRAN_SYMBOLS: [(&str, &str); 13] = [
    (".eq.", "=="), (".ne.", "!="), (".lt.", "<"), (".le.", "<="), (".gt.", ">"), (".ge.", ">="),
    (".and.", "&&"), (".or.", "||"), (".not.", ".not."), (".eqv.", ".eqv."), (".neqv.", ".neqv."),
    ("/=", "!="), ("**", "**"),
];

#[rustfmt::skip]
const CPP_WORDS: [(&str, &str); 8] = [
    ("and", "&&"), ("or", "||"), ("not", "!"), ("not_eq", "!="), ("bitand", "&"), ("bitor", "|"),
    ("xor", "^"), ("compl", "~"),
];

#[derive(Clone)]
pub(super) enum Token {
    Literal(Value),
    Name(String),
    Dollar(String),
    Symbol(&'static str),
    End,
}

/// The tokens of `text`, each with the byte at which it starts. The last is [`Token::End`].
pub(super) fn tokens(text: &str, language: Language) -> Result<Vec<(usize, Token)>> {
    let mut tokens: Vec<(usize, Token)> = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let at = text.len() - rest.len();
        let is_field = matches!(tokens.last(), Some((_, Token::Symbol("."))));
        let (token, length) =
            next_token(rest, language, is_field).map_err(|cause| mistake(text, at, cause))?;
        tokens.push((at, token));
        rest = rest[length..].trim_start();
    }
    tokens.push((text.len(), Token::End));
    Ok(tokens)
}

fn is_c_family(language: Language) -> bool {
    matches!(language, Language::C | Language::Cpp | Language::Other)
}

fn word_length(text: &str) -> usize {
    text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len())
}

fn starts_with_any_case(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

fn next_token(text: &str, language: Language, is_field: bool) -> Result<(Token, usize), String> {
    let first = text.chars().next().unwrap_or_default();
    if language == Language::Fortran {
        if let Some((spelling, symbol)) =
            FORTRAN_SYMBOLS.iter().find(|s| starts_with_any_case(text, s.0))
        {
            return Ok((Token::Symbol(symbol), spelling.len()));
        }
        if let Some(truth) =
            [".false.", ".true."].iter().position(|word| starts_with_any_case(text, word))
        {
            return Ok((Token::Literal(Value::integer(Type::boolean(), truth as i128)), 7 - truth));
        }
    }
    let is_fraction = first == '.'
        && language != Language::Rust
        && text[1..].starts_with(|c: char| c.is_ascii_digit());
    match first {
        '0'..='9' if is_field => {
            Ok((Token::Name(text[..word_length(text)].into()), word_length(text)))
        }
        _ if first.is_ascii_digit() || is_fraction => {
            let spelling = &text[..number_length(text, language)];
            let value = number(spelling, language)
                .ok_or_else(|| format!("invalid number \"{spelling}\""))?;
            Ok((Token::Literal(value), spelling.len()))
        }
        '$' => {
            let dollars = if text.starts_with("$$") { 2 } else { 1 };
            let length = dollars + word_length(&text[dollars..]);
            Ok((Token::Dollar(text[1..length].into()), length))
        }
        '"' | '\'' => quoted(text, first, language),
        'b' if language == Language::Rust && text.starts_with("b'") => prefixed_character(
            text,
            Type::new("u8", 1, Kind::Integer { signed: false, style: IntegerStyle::Decimal }),
        ),
        'L' | 'u' | 'U' if is_c_family(language) && text[1..].starts_with('\'') => {
            prefixed_character(
                text,
                match first {
                    'L' => Type::wide_character("wchar_t", 4, true),
                    'u' => Type::wide_character("char16_t", 2, false),
                    _ => Type::wide_character("char32_t", 4, false),
                },
            )
        }
        _ if language == Language::Cpp
            && let Some((word, symbol)) =
                CPP_WORDS.iter().find(|it| it.0 == &text[..word_length(text)]) =>
        {
            Ok((Token::Symbol(symbol), word.len()))
        }
        _ if word_length(text) > 0 => {
            Ok((Token::Name(text[..word_length(text)].into()), word_length(text)))
        }
        _ => match SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => Err(format!("invalid character {first:?} in the expression")),
        },
    }
}

/// The number that `text` starts with, unless it has a suffix that gives its type.
pub(super) fn unsuffixed_number(text: &str) -> Option<&str> {
    let spelling = &text[..number_length(text, Language::Rust)];
    let suffixes: &[char] =
        if spelling.starts_with("0x") { &['i', 'u', 'l'] } else { &['i', 'u', 'l', 'f'] };
    let is_number = spelling.starts_with(|c: char| c.is_ascii_digit());
    (is_number && !spelling.to_ascii_lowercase().contains(suffixes)).then_some(spelling)
}

fn number_length(text: &str, language: Language) -> usize {
    let exponents = if starts_with_any_case(text, "0x") { "pP" } else { "eEdD" };
    let continues = |&(at, character): &(usize, char)| match character {
        '+' | '-' => text[..at].ends_with(|c| exponents.contains(c)),
        '\'' => {
            is_c_family(language) && text[at + 1..].starts_with(|c: char| c.is_ascii_hexdigit())
        }
        '.' => {
            let is_operator =
                FORTRAN_SYMBOLS.iter().any(|s| starts_with_any_case(&text[at..], s.0));
            !(text[at..].starts_with("..") || is_operator && language == Language::Fortran)
        }
        _ => character.is_ascii_alphanumeric() || character == '_',
    };
    text.char_indices().take_while(continues).count()
}

fn number(spelling: &str, language: Language) -> Option<Value> {
    if let Some((digits, kind)) = spelling.split_once('_').filter(|_| language == Language::Fortran)
    {
        return number_of_kind(digits, kind);
    }
    let text = spelling.to_ascii_lowercase().replace(['_', '\''], "");
    let (radix, digits) = match text.get(..2) {
        Some("0x") => (16, &text[2..]),
        Some("0b") => (2, &text[2..]),
        Some("0o") => (8, &text[2..]),
        _ => (10, &*text),
    };
    let is_float = match radix {
        10 => text.contains(['.', 'e', 'd', 'f']) && !text.ends_with("size"),
        _ => radix == 16 && text.contains('p'),
    };
    if is_float {
        return float(&text, radix, language);
    }
    let (digits, suffix) =
        digits.split_at(digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len()));
    let is_octal = radix == 10 && digits.starts_with('0') && is_c_family(language);
    let radix = if is_octal { 8 } else { radix };
    let value = u128::from_str_radix(digits, radix).ok()?;
    if !suffix.chars().all(|c| c == 'u' || c == 'l') {
        return Some(Value::integer(Type::builtin(suffix)?, value as i128));
    }
    // C takes the first type that fits. A decimal literal is unsigned only if it says so.
    let fits = |&(size, signed): &(u64, bool)| {
        let is_allowed = if signed {
            !suffix.contains('u')
        } else {
            suffix.contains('u') || radix != 10 || size > 4
        };
        is_allowed
            && (size > 4 || !suffix.contains('l'))
            && value.unbounded_shr(8 * size as u32 - u32::from(signed)) == 0
    };
    let (size, signed) =
        [4, 8, 16].into_iter().flat_map(|size| [(size, true), (size, false)]).find(fits)?;
    let ty = match suffix.contains("ll") && size == 8 {
        true => Type::builtin(if signed { "long long" } else { "unsigned long long" })?,
        false => Type::integer(size, signed),
    };
    Some(Value::integer(ty, value as i128))
}

/// Fortran's `1.5_4` or `2_8`. A kind with a name, as in `1.5_dp`, is taken to be of 8 bytes.
fn number_of_kind(digits: &str, kind: &str) -> Option<Value> {
    let is_float = digits.contains(|c: char| !c.is_ascii_digit());
    let bits = 8 * u32::from(kind.parse::<u8>().unwrap_or(8));
    number(&format!("{digits}{}{bits}", if is_float { 'f' } else { 'i' }), Language::Fortran)
}

pub(super) fn float(text: &str, radix: u32, language: Language) -> Option<Value> {
    use FloatFormat::*;
    let suffixes = [
        ("f16", Half),
        ("f32", Single),
        ("f64", Double),
        ("f128", Quad),
        ("f", Single),
        ("l", X87),
    ];
    let suffixed =
        suffixes.iter().find_map(|&(suffix, format)| Some((text.strip_suffix(suffix)?, format)));
    let (digits, format) = suffixed.unwrap_or((text, Double));
    let digits = if language == Language::Fortran && radix == 10 {
        digits.replace('d', "e")
    } else {
        digits.into()
    };
    let bits = with_format!(format, F => digits.parse::<F>().ok()?.to_bits());
    Some(Value::integer(Type::float(format), bits as i128))
}

/// What stands between the `delimiter` that starts `text` and the one that closes it.
fn quotation(text: &str, delimiter: char) -> Result<&str, String> {
    let mut is_escaped = false;
    let end = text[1..].find(|c| {
        let ends = c == delimiter && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        ends
    });
    Ok(&text[1..=end.ok_or("the quotation is not closed")?])
}

/// The code of the one character that `inner` spells.
fn character_code(inner: &str) -> Option<u32> {
    if let Some(digits) = ["\\u", "\\U", "\\x"].iter().find_map(|it| inner.strip_prefix(it)) {
        return u32::from_str_radix(digits.trim_matches(['{', '}']), 16).ok();
    }
    match (&unescape(inner)[..], &inner.chars().collect::<Vec<_>>()[..]) {
        (_, &[character]) => Some(character.into()),
        (&[byte], _) => Some(byte.into()),
        _ => None,
    }
}

/// A character of type `ty` after the letter that says so, as in `b'a'`.
fn prefixed_character(text: &str, ty: Type) -> Result<(Token, usize), String> {
    let inner = quotation(&text[1..], '\'')?;
    let code = character_code(inner).filter(|&code| u64::from(code) >> (8 * ty.size()) == 0);
    let code = code.ok_or_else(|| format!("this is not one character of type {ty}"))?;
    Ok((Token::Literal(Value::integer(ty, code.into())), inner.len() + 3))
}

/// A string, a character, or a name in single quotes as gdb allows.
fn quoted(text: &str, delimiter: char, language: Language) -> Result<(Token, usize), String> {
    let inner = quotation(text, delimiter)?;
    let mut bytes = unescape(inner);
    let is_scoped = inner.contains("::") || text[inner.len() + 2..].starts_with("::");
    let is_string = delimiter == '"' || language == Language::Fortran && !is_scoped;
    let token = match bytes[..] {
        _ if !is_string
            && language == Language::Rust
            && let Some(code) = character_code(inner) =>
        {
            Token::Literal(Value::integer(Type::rust_character(), code.into()))
        }
        [byte] if !is_string => Token::Literal(Value::new(Type::character(), [byte])),
        _ if !is_string => Token::Name(inner.into()),
        _ => {
            bytes.push(0);
            Token::Literal(Value::new(Type::character().array_of(bytes.len() as u64), bytes))
        }
    };
    Ok((token, inner.len() + 2))
}

/// The bytes that C's backslash escapes in `text` stand for.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = text;
    while let Some((before, escape)) = rest.split_once('\\') {
        bytes.extend(before.bytes());
        let (radix, start, most) = if escape.starts_with('x') { (16, 1, 2) } else { (8, 0, 3) };
        let digits = escape[start..].chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let code = u32::from_str_radix(&escape[start..start + digits], radix)
            .map(|code| (code as u8, start + digits));
        let named = escape.chars().next().and_then(|letter| "ntrabfve\\".find(letter));
        let (byte, length) =
            code.ok().or(named.map(|index| (b"\n\t\r\x07\x08\x0c\x0b\x1b\\"[index], 1))).unzip();
        bytes.extend(byte);
        rest = &escape[length.unwrap_or(0)..];
    }
    bytes.extend(rest.bytes());
    bytes
}
