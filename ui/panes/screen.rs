//! The user's terminal: taking it over, and giving it back whatever happens.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::SyncSender;

use crossterm::terminal::{
    self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::unistd::Pid;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Frame, Terminal};
use signal_hook::iterator::Signals;

use super::Event;

/// A panic in any thread gives the terminal back, so this cannot be a field.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
/// Larger than any frame, so that a frame is one write and never seen half drawn.
const FRAME_BYTES: usize = 1 << 18;

/// Who is to stop.
#[derive(Clone, Copy)]
pub enum Suspension {
    Process,
    /// With a script that has started lanedb, as when the terminal itself sees Ctrl-Z.
    Job,
}

/// ratatui's own `Drop` only shows the cursor, and panics if the terminal has hung up.
pub struct Screen(ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

impl Screen {
    /// Takes the terminal over. Its keys and changes of size go to `events`.
    pub fn open(events: SyncSender<Event>) -> io::Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report_panic(panic);
        }));
        let (mut stops, suspensions) = (Signals::new([libc::SIGTSTP])?, events.clone());
        std::thread::Builder::new().name("job control".into()).spawn(move || {
            stops.forever().try_for_each(|_| suspensions.send(Event::Suspend).ok())
        })?;

        let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout()));
        let screen = Self(ManuallyDrop::new(Terminal::new(backend)?));
        take()?;
        std::thread::Builder::new().name("keyboard".into()).spawn(move || {
            while let Ok(event) = crossterm::event::read() {
                events.send(Event::Terminal(event)).ok()?;
            }
            events.send(Event::End).ok()
        })?;
        Ok(screen)
    }

    /// False once any thread has panicked.
    pub fn is_open(&self) -> bool {
        IS_TAKEN.load(SeqCst)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        queue!(self.0.backend_mut(), BeginSynchronizedUpdate)?;
        self.0.draw(draw)?;
        execute!(self.0.backend_mut(), EndSynchronizedUpdate)
    }

    /// Makes the next frame be drawn whole.
    pub fn forget(&mut self) -> io::Result<()> {
        // `Terminal::clear` would ask for the cursor, and the keyboard thread would eat the answer.
        self.0.resize(area()?)
    }

    /// Stops, with the terminal as it was found, until the shell continues lanedb.
    pub fn suspend(&mut self, who: Suspension) -> io::Result<()> {
        give_back();
        let stop = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
        // SAFETY: the default action runs no code.
        let handler = unsafe { sigaction(Signal::SIGTSTP, &stop) }?;
        let target = match who {
            Suspension::Process => Pid::this(),
            Suspension::Job => Pid::from_raw(0),
        };
        kill(target, Signal::SIGTSTP)?;
        // SAFETY: this puts back the handler that was there.
        unsafe { sigaction(Signal::SIGTSTP, &handler) }?;
        take()?;
        self.forget()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

pub fn area() -> io::Result<Rect> {
    terminal::size().map(|(columns, rows)| Rect::new(0, 0, columns, rows))
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, SeqCst);
    execute!(io::stdout(), EnterAlternateScreen)
}

fn give_back() {
    if IS_TAKEN.swap(false, SeqCst) {
        // These fail only if the terminal is gone.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    }
}
