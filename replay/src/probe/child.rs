//! The parent's end of a probe.

use super::{Message, Observation, Request, Shot};
use crate::Replayer;
use crate::pictures::Texels;
use crate::report::{Outcome, Report, Result, Stop};
use std::io::{self, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::time::{Duration, Instant};
use vktape_format::read::signal_name;

struct Timed {
    socket: UnixStream,
    start: Instant,
    limit: Option<Duration>,
}

impl Read for Timed {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let left = self.limit.map(|limit| limit.saturating_sub(self.start.elapsed()));
        if left.is_some_and(|left| left.is_zero()) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.socket.set_read_timeout(left)?;
        self.socket.read(bytes)
    }
}

/// The process ends when this is dropped.
pub struct Child {
    process: std::process::Child,
    answers: BufReader<Timed>,
    file: tempfile::NamedTempFile,
    /// As far as it has been heard.
    pub report: Report,
}

impl Child {
    pub fn start(replayer: &Replayer, trace: &Path, request: &Request, limit: Option<Duration>) -> Result<Self> {
        let start = || {
            let ((socket, theirs), file) =
                (UnixStream::pair()?, tempfile::NamedTempFile::with_prefix("vktape-report-")?);
            let mut command = replayer.command(trace, file.path(), &["--probe", "--no-narrow"]);
            // SAFETY: a plain system call, which may be made between fork and exec.
            unsafe {
                // A hung driver would otherwise outlive a parent that is killed.
                command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
                    0 => Ok(()),
                    _ => Err(io::Error::last_os_error()),
                });
            }
            let process = command.stdin(OwnedFd::from(theirs)).spawn()?;
            drop(command);
            // A child that has gone already says why in its report.
            let _ = serde_json::to_writer(&socket, request).map(|()| socket.shutdown(std::net::Shutdown::Write));
            let answers = BufReader::new(Timed { socket, start: Instant::now(), limit });
            Ok(Self { process, answers, file, report: Report::default() })
        };
        start().map_err(Stop::cannot("start", &replayer.executable))
    }

    /// `None` once it has answered, or come through the trace.
    fn next(&mut self) -> Result<Option<Message>> {
        loop {
            match Message::read(&mut self.answers) {
                Ok(Message::Driver(driver)) => self.report.driver = Some(driver),
                Ok(Message::Done(errors)) => {
                    self.report.validation_errors = errors;
                    return Ok(None);
                }
                Ok(message) => return Ok(Some(message)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let seconds = self.answers.get_ref().limit.unwrap_or_default().as_secs_f64();
                    return Err(Stop::new(Outcome::Hang, format_args!("the replay did not end within {seconds} s")));
                }
                Err(_) => return self.conclude().map(|()| None),
            }
        }
    }

    fn conclude(&mut self) -> Result<()> {
        let status =
            self.process.wait().map_err(|error| Stop::bad(format_args!("cannot wait for a replay: {error}")))?;
        let report = std::fs::read(self.file.path()).ok().and_then(|text| serde_json::from_slice(&text).ok());
        self.report = report.ok_or_else(|| match (status.signal(), status.code()) {
            (Some(signal), _) => Stop::new(Outcome::Crash, format_args!("the replay died of {}", signal_name(signal))),
            (_, code) => Stop::new(Outcome::Crash, format_args!("the replay exited early with {}", code.unwrap_or(0))),
        })?;
        if self.report.outcome == Outcome::Ok { Ok(()) } else { Err(Stop(self.report.clone().into())) }
    }

    pub fn next_frame(&mut self) -> Result<Option<(Shot, Texels)>> {
        Ok(if let Some(Message::Frame(shot, texels)) = self.next()? { Some((shot, texels)) } else { None })
    }

    pub fn next_stop(&mut self) -> Result<Option<Observation>> {
        Ok(if let Some(Message::Stop(observation)) = self.next()? { Some(observation) } else { None })
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
