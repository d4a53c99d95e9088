//! Commands that hunt wrong results.

use super::Reply;
use super::breakpoints::split_clauses;
use super::table::Command;
use crate::control::{Catch, FloatCatch, IgnoredSite, Trigger};
use crate::{Result, Session};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "origin [LANE]",
        "Follow a lane's value back to where it came from; at a fault, the guilty lane's",
        |session, text| Ok(Reply::Origin(session.origin(text)?)),
    ),
    Command::new(
        "catch nan [if EXPR]",
        "Stop at each instruction that makes a NaN out of numbers",
        |session, text| catch(session, &format!("nan {text}")),
    ),
    Command::new(
        "catch fp [KIND...] [if EXPR]",
        "Stop at invalid, divide and overflow exceptions, or at these; also underflow, denormal, inexact",
        catch,
    ),
    Command::new(
        "catch ignore [FUNCTION]",
        "Let `catch nan` and `catch fp` pass this instruction, or a whole function",
        ignore,
    ),
    Command::new("catch unignore", "Catch everywhere again", |session, _| {
        session.breakpoints.ignored_sites.clear();
        Ok(Reply::NOTHING)
    }),
];

fn catch(session: &mut Session, text: &str) -> Result<Reply> {
    let (kinds, thread, condition) = split_clauses(text);
    session.add_breakpoint(
        Trigger::Event(Catch::Float(FloatCatch::parse(kinds)?)),
        false,
        thread,
        condition,
    )
}

fn ignore(session: &mut Session, function: &str) -> Result<Reply> {
    let (site, place) = match function {
        "" => {
            let frame = session.debuggee.frame(session.thread()?, 0)?;
            (
                session.instruction_site(frame.process, frame.call.pc),
                format!("at {}", frame.call.pc),
            )
        }
        _ => (IgnoredSite::Function(function.into()), format!("in {function}")),
    };
    session.breakpoints.ignored_sites.push(site);
    Ok(Reply::message(format!("Floating-point exceptions {place} will not stop the program.")))
}
