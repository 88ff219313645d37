//! A model server on loopback that plays a script, and keeps the requests it gets.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::Value;

use super::dialects::{Dialect, Turn};

/// What the model does with one request.
#[derive(Clone, Debug)]
pub enum Step {
    Say(&'static str),
    /// Uses the CLI's shell tool, whether or not it was offered.
    Shell(String),
    /// Creates a file with the CLI's editing tool, whether or not it was offered.
    Create(&'static str, &'static str),
    Call(&'static str, Value),
    Refuse(u16),
    /// Refuses as a plan with nothing left does.
    OutOfQuota,
    /// Closes the connection in the middle of an answer.
    BreakOff,
}

pub fn shell(command: impl Into<String>) -> Step {
    Step::Shell(command.into())
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Request {
    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().into();
        let fields = head.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(Self { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    pub fn carries(&self, credential: &str) -> bool {
        self.headers.values().any(|value| value.contains(credential))
    }

    /// Whether `text` is anywhere in the body.
    pub fn holds(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }
}

#[derive(Default)]
struct Play {
    steps: VecDeque<Step>,
    requests: Vec<Request>,
}

pub struct Mock {
    pub url: String,
    play: Arc<Mutex<Play>>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), play: Arc::default() };
        let play = mock.play.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let play = play.clone();
                std::thread::spawn(move || serve(stream, &play));
            }
        });
        mock.play([Step::Say("Nothing to report.")]);
        mock
    }

    /// Each request takes the next step, and the last step repeats.
    pub fn play(&self, steps: impl IntoIterator<Item = Step>) {
        self.play.lock().unwrap().steps = steps.into_iter().collect();
    }

    /// Those that asked the model something.
    pub fn requests(&self) -> Vec<Request> {
        self.play.lock().unwrap().requests.clone()
    }

    #[track_caller]
    pub fn last(&self) -> Request {
        self.requests().pop().expect("the model was never asked")
    }
}

fn serve(mut stream: TcpStream, play: &Mutex<Play>) -> io::Result<()> {
    let request = Request::read(&stream)?;
    let Some(dialect) = Dialect::of(&request.path) else {
        return stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
    };
    let (step, serial) = {
        let Play { steps, requests } = &mut *play.lock().unwrap();
        requests.push(request.clone());
        (if steps.len() > 1 { steps.pop_front().unwrap() } else { steps[0].clone() }, requests.len())
    };
    let streamed = |turn| dialect.stream(&request, serial, &turn);
    let (status, events) = match &step {
        Step::Say(text) => (200, streamed(Turn::Text(text))),
        Step::Shell(command) => (200, streamed(dialect.shell(&request, command))),
        Step::Create(path, line) => (200, streamed(dialect.create(path, line))),
        Step::Call(name, input) => (200, streamed(Turn::Tool(name, input.clone()))),
        Step::BreakOff => (200, streamed(Turn::Text("Half of an"))[..1].to_vec()),
        Step::Refuse(status) => (*status, vec![dialect.refusal(*status)]),
        Step::OutOfQuota => (429, vec![dialect.out_of_quota()]),
    };
    let frame = |event: &Value| {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        format!("{name}data: {event}\n\n")
    };
    let (kind, body) = match status {
        200 => ("text/event-stream", events.iter().map(frame).collect()),
        _ => ("application/json", events[0].to_string()),
    };
    let mut headers = format!("content-type: {kind}\r\nconnection: close\r\n");
    if !matches!(step, Step::Refuse(_)) {
        headers += &dialect.meters(status == 429);
    }
    if status != 200 {
        // Spares the tests OpenCode's 75 seconds of waiting.
        headers += "retry-after-ms: 10\r\n";
    }
    write!(stream, "HTTP/1.1 {status} Mock\r\n{headers}\r\n{body}")
}
