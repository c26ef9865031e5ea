//! The full-screen interface. It sends ops and shows events, and decides nothing.
//!
//! `app` holds the state and routes keys. The folders below it are widgets, which know nothing of `app`.

mod app;
mod composer;
pub mod input;
pub mod line_editor;
pub mod overlays;
pub mod terminal;
mod text;
mod transcript;

use std::io;
use std::time::{Duration, Instant};

use crossterm::event::Event as TerminalEvent;
use futures::{FutureExt, StreamExt};
use tokio::sync::oneshot;

pub use app::Setup;
pub use app::keys::HELP as KEY_HELP;

use self::app::{App, Effect};
use self::composer::editor;
use self::terminal::Screen;
use crate::protocol::{Input, Op};
use crate::runtime::Handle;

/// Streams are drawn at most this often. A key, and what follows it within this time, is drawn at once.
const FRAME: Duration = Duration::from_millis(25);

/// The interface has a thread of its own, because a write blocks for as long as the terminal does not read. The
/// runtime's timeouts and signals must go on working meanwhile.
pub struct Interface {
    start: oneshot::Sender<(Handle, Option<String>)>,
    finished: oneshot::Receiver<io::Result<()>>,
}

impl Interface {
    /// Gets ready while the runtime starts. The terminal is left alone until `run`, since SSH may ask for a password.
    pub fn prepare(setup: Setup) -> io::Result<Self> {
        let ((start, started), (finish, finished)) = (oneshot::channel(), oneshot::channel());
        let serve = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let canvas = terminal::canvas()?;
                let (handle, prompt) = started.await.map_err(io::Error::other)?;
                event_loop(canvas, handle, setup, prompt).await
            })
        };
        std::thread::Builder::new().name("tui".into()).stack_size(8 << 20).spawn(|| finish.send(serve()))?;
        Ok(Self { start, finished })
    }

    /// Returns when the runtime has exited.
    pub async fn run(self, handle: Handle, prompt: Option<String>) -> io::Result<()> {
        let _raw_mode = terminal::LeaveRawMode;
        // If the thread has failed already, its result says why.
        let _ = self.start.send((handle, prompt));
        self.finished.await.map_err(io::Error::other)?
    }
}

async fn event_loop(
    canvas: terminal::Canvas,
    Handle { ops, mut events }: Handle,
    setup: Setup,
    prompt: Option<String>,
) -> io::Result<()> {
    let (mut app, mut workers) = App::new(ops, setup);
    let mut screen = Screen::enter(canvas)?;
    let (mut inputs, mut bursts) = (input::events(), input::Bursts::default());
    let (columns, rows) = crossterm::terminal::size()?;
    app.input(TerminalEvent::Resize(columns, rows), Instant::now());
    if let Some(text) = prompt {
        app.ops.send(Op::Submit(Input::Message(text)));
    }
    let mut draw_at = Some(Instant::now());
    let mut drawn = Instant::now() - FRAME;
    let mut pressed = drawn;
    while app.exited.is_none() {
        let now = Instant::now();
        let next_frame = move |drawn| if now - pressed < FRAME { now } else { drawn + FRAME };
        let mut catching_up = 0;
        while let Some(Some(event)) = events.next().now_or_never() {
            app.event(event, now);
            draw_at = draw_at.or(Some(next_frame(drawn)));
            catching_up += 1;
            if catching_up % 64 == 0 && now.elapsed() > FRAME / 5 {
                break;
            }
        }
        for effect in std::mem::take(&mut app.effects) {
            match effect {
                Effect::Edit(text) => {
                    // Otherwise the reader would take the editor's keys.
                    drop(inputs);
                    let edited = screen.away(editor::edit(&text)).await?;
                    inputs = input::events();
                    app.edited(edited);
                }
                Effect::Suspend => {
                    // In the background, the reader would stop peri by reading.
                    drop(inputs);
                    tokio::select! {
                        resumed = screen.away(terminal::suspend()) => resumed?,
                        () = app.ops.closed() => return Ok(()),
                    }
                    inputs = input::events();
                }
                Effect::Terminal(request) => screen.perform(request)?,
            }
        }
        if draw_at.is_some_and(|due| due <= now) {
            match &app.attached {
                Some(attached) => screen.draw_raw(&attached.frame(crossterm::terminal::size()?))?,
                None => screen.draw(|frame| app.draw(frame, now))?,
            }
            draw_at = None;
            drawn = Instant::now();
        }
        let alarm = draw_at.into_iter().chain(app.next_alarm(now)).min();
        tokio::select! {
            biased;
            () = std::future::ready(()), if app.exited.is_some() => {}
            input = inputs.next() => {
                let input = input.ok_or(io::ErrorKind::UnexpectedEof)??;
                // A job's terminal takes every key as it is.
                let burst = if app.attached.is_some() { vec![bursts.with_alt_code(input)] } else { bursts.read(input)? };
                for input in burst {
                    app.input(input, Instant::now());
                }
                draw_at = Some(now);
                pressed = Instant::now();
            }
            Some(result) = workers.next() => {
                app.receive(result);
                draw_at = draw_at.or(Some(next_frame(drawn)));
            }
            event = events.next() => {
                app.event(event.ok_or(io::ErrorKind::BrokenPipe)?, Instant::now());
                draw_at = draw_at.or(Some(next_frame(drawn)));
            }
            () = tokio::time::sleep_until(alarm.unwrap_or(now).into()), if alarm.is_some() => {
                app.tick(Instant::now());
                draw_at = Some(now);
            }
        }
    }
    drop(screen);
    io::Write::write_all(&mut io::stdout(), app.farewell().as_bytes())
}

#[cfg(test)]
mod tests;
