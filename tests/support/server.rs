//! An HTTP server on loopback, which can front the real `git http-backend`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    stalls: bool,
}

impl Reply {
    pub fn new(status: u16, body: impl AsRef<[u8]>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.as_ref().to_vec(),
            stalls: false,
        }
    }

    /// Promises more than its body, and then says nothing until the client leaves.
    pub fn stalling(self) -> Self {
        let promised = (self.body.len() + 1000).to_string();
        Self {
            stalls: true,
            ..self.header("Content-Length", &promised)
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// What git's smart HTTP server answers for the repositories under `root`.
    pub fn git(root: &Path, request: &Request, allow_filters: bool) -> Self {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let mut command = Command::new("git");
        command.args([
            "-c",
            &format!("uploadpack.allowFilter={allow_filters}"),
            "-c",
            "safe.directory=*",
            "http-backend",
        ]);
        command
            .env("GIT_PROJECT_ROOT", root)
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REQUEST_METHOD", &request.method)
            .env("PATH_INFO", path)
            .env("QUERY_STRING", query);
        for (header, variable) in [
            ("content-type", "CONTENT_TYPE"),
            ("content-encoding", "HTTP_CONTENT_ENCODING"),
            ("git-protocol", "GIT_PROTOCOL"),
        ] {
            command.envs(request.headers.get(header).map(|value| (variable, value)));
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let body = request.body.clone();
        thread::spawn(move || stdin.write_all(&body));
        let output = child.wait_with_output().unwrap().stdout;
        let split = output
            .windows(4)
            .position(|window| window == b"\r\n\r\n")
            .unwrap();
        let head = crate::support::text(&output[..split]);
        head.lines().filter_map(|line| line.split_once(": ")).fold(
            Self::new(200, &output[split + 4..]),
            |reply, (name, value)| match name {
                "Status" => Self {
                    status: value[..3].parse().unwrap(),
                    ..reply
                },
                _ => reply.header(name, value),
            },
        )
    }
}

type Log = Arc<Mutex<Vec<(Request, usize)>>>;

pub struct Server {
    pub host: String,
    pub url: String,
    log: Log,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let handler = Arc::new(handler);
        let log = Log::default();
        let server = Self {
            url: format!("http://{host}"),
            host,
            log: log.clone(),
        };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let handler = handler.clone();
                let log = log.clone();
                thread::spawn(move || serve(&stream, &*handler, &log));
            }
        });
        server
    }

    pub fn git(root: &Path) -> Self {
        let root = root.to_owned();
        Self::start(move |request| Reply::git(&root, request, true))
    }

    /// The requests since the last call, each with the size of its reply.
    pub fn take_log(&self) -> Vec<(Request, usize)> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

fn serve(mut stream: &TcpStream, handler: &dyn Fn(&Request) -> Reply, log: &Log) -> Option<()> {
    let request = read_request(&mut BufReader::new(stream))?;
    let mut reply = handler(&request);
    log.lock().unwrap().push((request, reply.body.len()));
    // A handler may claim a longer body, to cut a reply short.
    if !reply
        .headers
        .iter()
        .any(|(name, _)| name.eq_ignore_ascii_case("content-length"))
    {
        reply
            .headers
            .push(("Content-Length".into(), reply.body.len().to_string()));
    }
    let headers: String = reply
        .headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    stream
        .write_all(
            &[
                format!(
                    "HTTP/1.1 {} X\r\nConnection: close\r\n{headers}\r\n",
                    reply.status
                )
                .as_bytes(),
                &reply.body,
            ]
            .concat(),
        )
        .ok()?;
    reply.stalls.then(|| drop(stream.read(&mut [0])))
}

fn read_request(reader: &mut impl BufRead) -> Option<Request> {
    // Anything else is a TLS handshake, which this server declines.
    reader
        .fill_buf()
        .ok()?
        .first()
        .filter(|byte| byte.is_ascii_uppercase())?;
    let head: Vec<String> = reader
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let mut words = head.first()?.split(' ').map(str::to_owned);
    let headers: HashMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = Vec::new();
    reader
        .take(
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap()),
        )
        .read_to_end(&mut body)
        .ok()?;
    Some(Request {
        method: words.next()?,
        path: words.next()?,
        headers,
        body,
    })
}
