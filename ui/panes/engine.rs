//! The thread that owns the session. It makes every ptrace call, and may block for any time.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::JoinHandle;

use anyhow::anyhow;
use lanedb::tracer::Streams;
use lanedb::view::snapshot::{Snapshot, Wanted};
use lanedb::{Interrupter, Output, Session};

use super::Event;
use crate::startup::Startup;

/// Expressions, types and scripts nest. Pages that are not touched cost nothing.
const STACK_SIZE: usize = 64 << 20;

pub enum Request {
    /// Answered by [`Update::Done`].
    Execute(String),
    /// Answered by [`Update::Completions`].
    Complete(String),
    /// Other rows are in view. Of several of these, only the newest is answered.
    Look(Wanted),
}

pub enum Update {
    Output(Output),
    /// The start-up or a command has ended, and has left this.
    Done(Box<Snapshot>),
    /// The same state with other rows.
    Rows(Box<Snapshot>),
    /// The words that can replace the line from byte `start`.
    Completions {
        start: usize,
        words: Vec<String>,
    },
}

/// Dropping it, in a panic too, waits until the session has let go of the program.
pub struct Engine {
    running: Option<(Sender<Request>, JoinHandle<lanedb::Result<()>>)>,
    interrupter: Interrupter,
}

/// Tells the main thread that the engine has ended, in whatever way.
struct Farewell(SyncSender<Event>);

impl Drop for Farewell {
    fn drop(&mut self) {
        let _ = self.0.send(Event::End);
    }
}

impl Engine {
    pub fn start(
        startup: Startup,
        streams: Streams,
        wanted: Wanted,
        interrupter: Interrupter,
        events: SyncSender<Event>,
    ) -> std::io::Result<Self> {
        let (requests, inbox) = mpsc::channel();
        let shared = interrupter.clone();
        let work = move || {
            let _farewell = Farewell(events.clone());
            let send = move |update| drop(events.send(Event::Engine(update)));
            let report = send.clone();
            let mut session = Session::new(shared, move |output| report(Update::Output(output)));
            session.launch.streams = streams;
            startup.apply(&mut session)?;
            let first = session.snapshot(&wanted);
            if startup.program.is_some() && first.frame.is_none() {
                session.check_runnable()?;
            }
            send(Update::Done(first.into()));
            serve(&mut session, wanted, &inbox, send);
            Ok(())
        };
        let thread = std::thread::Builder::new().name("engine".into()).stack_size(STACK_SIZE);
        Ok(Self { running: Some((requests, thread.spawn(work)?)), interrupter })
    }

    pub fn ask(&self, request: Request) {
        // An engine that has ended has said so.
        let _ = self.running.as_ref().map(|(requests, _)| requests.send(request));
    }

    pub fn interrupt(&self) {
        self.interrupter.interrupt();
    }

    /// Ends the session. Fails with the reason if it could not start.
    pub fn finish(mut self) -> anyhow::Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> anyhow::Result<()> {
        let Some((requests, thread)) = self.running.take() else { return Ok(()) };
        drop(requests);
        self.interrupter.close();
        Ok(thread.join().map_err(|_| anyhow!("the engine has failed; please report this"))??)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

fn serve(
    session: &mut Session,
    mut wanted: Wanted,
    inbox: &Receiver<Request>,
    send: impl Fn(Update),
) {
    let mut owes_rows = false;
    while !session.has_quit() {
        match if owes_rows { inbox.try_recv().ok() } else { inbox.recv().ok() } {
            Some(Request::Look(rows)) => (wanted, owes_rows) = (rows, true),
            Some(Request::Execute(line)) => {
                session.execute_typed(&line);
                send(Update::Done(session.snapshot(&wanted).into()));
                owes_rows = false;
            }
            Some(Request::Complete(line)) => {
                let (start, words) = session.complete(&line);
                send(Update::Completions { start, words });
            }
            None if owes_rows => {
                send(Update::Rows(session.snapshot(&wanted).into()));
                owes_rows = false;
            }
            None => return,
        }
    }
}
