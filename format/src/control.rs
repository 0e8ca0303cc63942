//! The channel between `vktape control` and a capture: a socket in a folder that only its user can enter.

use crate::snapshot::Reason;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

/// The longest message, and the longest text of a mark.
const MESSAGE_BYTES: u64 = 1 << 20;
pub const MARK_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Also puts every finished call where a reader finds it.
    Status,
    Start,
    Stop,
    Clear,
    Mark(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The bytes of the trace's path, and the number of its descriptor in the program.
    pub file: Vec<u8>,
    pub descriptor: i32,
    pub file_bytes: u64,
    /// Of the whole run so far.
    pub frames: u64,
    pub calls: u64,
    /// The finished frames that the trace has.
    pub kept: Vec<RangeInclusive<u64>>,
    /// Why calls are not being kept now, if so.
    pub gap: Option<Reason>,
    /// Whether a start or a stop waits for the end of the frame.
    pub is_pending: bool,
    pub snapshots: u64,
    pub longest_pause_ns: u64,
}

impl Status {
    /// The finished frames that the trace lacks.
    pub fn dropped(&self) -> Vec<RangeInclusive<u64>> {
        crate::ranges::all_but(&self.kept, self.frames)
    }
}

/// The state after the request, or why it was refused.
pub type Reply = Result<Status, String>;

fn user() -> u32 {
    // SAFETY: a query with no arguments to get wrong.
    unsafe { libc::geteuid() }
}

/// It does not depend on the environment, which the program and the user's shell need not share.
fn folder() -> io::Result<PathBuf> {
    let folder = PathBuf::from(format!("/tmp/vktape-{}", user()));
    let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder)?;
    if !found.is_dir() || found.uid() != user() || found.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!("{} is not a folder of this user's alone", folder.display())));
    }
    Ok(folder)
}

/// The process at the other end, if it is this user's.
fn peer(stream: &UnixStream) -> io::Result<u32> {
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: u32::MAX, gid: 0 }, size_of::<libc::ucred>() as u32);
    // SAFETY: the descriptor is open, and `peer` has the stated size.
    unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut size)
    };
    if peer.uid == user() { Ok(peer.pid as u32) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&postcard::to_stdvec(message).map_err(io::Error::other)?)?;
    stream.shutdown(Shutdown::Write)
}

fn receive<T: DeserializeOwned>(stream: &UnixStream, patience: Duration) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.set_read_timeout(Some(patience))?;
    stream.take(MESSAGE_BYTES).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|_| io::ErrorKind::UnexpectedEof.into())
}

/// The captures of this user that can be reached, by process id. It removes the sockets of those that are gone.
pub fn captures() -> io::Result<Vec<(u32, PathBuf)>> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder()?)?.flatten().map(|entry| entry.path()).filter(|path| path.extension().is_none()) {
        match UnixStream::connect(&path) {
            Ok(stream) => found.extend(peer(&stream).ok().map(|pid| (pid, path))),
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => drop(fs::remove_file(path)),
            Err(_) => {}
        }
    }
    found.sort();
    Ok(found)
}

/// Whether a process was started by this other one, however indirectly.
pub fn descends_from(pid: u32, ancestor: u32) -> bool {
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    // Every process descends from the first.
    ancestor > 1 && std::iter::successors(parent(&pid), parent).take(1000).any(|pid| pid == ancestor)
}

/// Opens this process's socket, and gives its path.
pub fn listen() -> io::Result<(UnixListener, PathBuf)> {
    // Processes in different namespaces can have one id.
    let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |own| own.ino());
    let path = folder()?.join(format!("{}-{namespace}", std::process::id()));
    // Under its own name, a socket that is not listening yet would be taken for one that is gone.
    let draft = path.with_extension("new");
    let _ = fs::remove_file(&draft);
    let listener = UnixListener::bind(&draft)?;
    fs::rename(draft, &path)?;
    Ok((listener, path))
}

pub fn serve(stream: &UnixStream, answer: impl FnOnce(Request) -> Reply) -> io::Result<()> {
    peer(stream)?;
    send(stream, &answer(receive(stream, Duration::from_secs(2))?))
}

/// A start can take as long as a snapshot does.
pub fn ask(socket: &std::path::Path, request: &Request) -> io::Result<Reply> {
    let stream = UnixStream::connect(socket)?;
    peer(&stream)?;
    send(&stream, request)?;
    receive(&stream, Duration::from_secs(120))
}
