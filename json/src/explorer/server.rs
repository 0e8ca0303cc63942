//! Serves the explorer to this machine's browser, and to nobody else.
//!
//! It listens on loopback. Every path starts with a random token, which other users and other pages do not know, and
//! the `Host` must be a name of loopback, which a page that has pointed its own name at this machine cannot send.

use super::{Explorer, html};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const REQUEST_BYTES: usize = 32 << 10;
const MOST_CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
}

struct Response {
    status: &'static str,
    media_type: &'static str,
    body: Vec<u8>,
}

fn refusal(status: &'static str, why: &str) -> Response {
    Response { status, media_type: "text/plain; charset=utf-8", body: format!("{why}\n").into() }
}

/// Any port will do, since a tunnel may change it.
fn is_loopback(host: &[u8]) -> bool {
    let host = String::from_utf8_lossy(host).to_ascii_lowercase();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(&*host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost" | "[::1]")
}

impl Server {
    /// Port 0 is any that is free.
    pub fn bind(port: u16) -> io::Result<Self> {
        let (listener, mut random) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, [0; 16]);
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            port: listener.local_addr()?.port(),
            listener,
            token: format!("{:032x}", u128::from_le_bytes(random)),
        })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Goes on until the process is ended.
    pub fn serve(&self, explorer: &Explorer) -> ! {
        let connections = &AtomicUsize::new(0);
        std::thread::scope(|scope| {
            loop {
                match self.listener.accept() {
                    Ok((stream, _)) if connections.load(Relaxed) < MOST_CONNECTIONS => {
                        connections.fetch_add(1, Relaxed);
                        let work = move || {
                            // A browser that has left needs no answer.
                            let _ = self.converse(stream, explorer);
                            connections.fetch_sub(1, Relaxed);
                        };
                        if std::thread::Builder::new().spawn_scoped(scope, work).is_err() {
                            connections.fetch_sub(1, Relaxed);
                        }
                    }
                    Ok(_) => {}
                    // Out of descriptors, most likely, until a connection ends.
                    Err(_) => std::thread::sleep(Duration::from_millis(50)),
                }
            }
        })
    }

    fn converse(&self, mut stream: TcpStream, explorer: &Explorer) -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        let (mut bytes, mut length) = (vec![0; REQUEST_BYTES], 0);
        let Response { status, media_type, body } = loop {
            let (count, mut headers) = (stream.read(&mut bytes[length..])?, [httparse::EMPTY_HEADER; 100]);
            length += count;
            let mut request = httparse::Request::new(&mut headers);
            match request.parse(&bytes[..length]) {
                Ok(httparse::Status::Complete(_)) => break self.respond(&request, explorer),
                Ok(httparse::Status::Partial) if count > 0 => {}
                _ => break refusal("400 Bad Request", "This is not a request that vktape can read."),
            }
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {media_type}\r\nContent-Length: {}\r\nConnection: close\r\n\
             Cache-Control: no-store\r\nReferrer-Policy: no-referrer\r\nX-Content-Type-Options: nosniff\r\n\
             X-Frame-Options: DENY\r\nCross-Origin-Resource-Policy: same-origin\r\n\r\n",
            body.len()
        );
        stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(&body))
    }

    /// It takes as long wherever they differ.
    fn is_token(&self, given: &str) -> bool {
        let difference = given.bytes().zip(self.token.bytes()).fold(0, |bits, (given, own)| bits | (given ^ own));
        given.len() == self.token.len() && difference == 0
    }

    fn respond(&self, request: &httparse::Request, explorer: &Explorer) -> Response {
        let hosts: Vec<_> = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host")).collect();
        if !matches!(hosts[..], [host] if is_loopback(host.value)) {
            return refusal("403 Forbidden", "The explorer answers only at 127.0.0.1 and localhost.");
        }
        let path = request.path.and_then(|path| path.split('?').next()?.strip_prefix('/')?.split_once('/'));
        let found = |media_type, body| Response { status: "200 OK", media_type, body };
        match path.filter(|(token, _)| self.is_token(token)) {
            None => refusal("403 Forbidden", "Open the whole address that `vktape view` printed."),
            Some(_) if request.method != Some("GET") => refusal("405 Method Not Allowed", "Only GET is served."),
            Some((_, "")) => found("text/html; charset=utf-8", html::page(None).into()),
            Some((_, path)) => match explorer.resource(path) {
                Some(body) => found("application/octet-stream", body),
                None => refusal("404 Not Found", "There is no such resource."),
            },
        }
    }
}
