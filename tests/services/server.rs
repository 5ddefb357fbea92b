//! Real Redis servers on loopback, and a relay that loses their answers.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::{Folder, Outcome};

pub struct Redis {
    process: Child,
    pub folder: Folder,
    pub port: u16,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(30), "timed out");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn start(folder: &Folder, port: u16, options: &str) -> Child {
    let socket = folder.path("socket");
    let process = Command::new("redis-server")
        .args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.to_string(),
            "--unixsocket",
        ])
        .arg(&socket)
        .args(options.split_whitespace())
        .current_dir(folder.0.path())
        .stdout(Stdio::null())
        .spawn()
        .expect("redis-server is installed");
    wait_until(|| socket.exists());
    process
}

impl Redis {
    pub fn new(options: &str) -> Self {
        Self::in_folder(Folder::new(), options)
    }

    pub fn in_folder(folder: Folder, options: &str) -> Self {
        let port = free_port();
        Self {
            process: start(&folder, port, options),
            folder,
            port,
        }
    }

    pub fn cluster() -> [Self; 3] {
        let nodes = [(); 3].map(|()| {
            Self::new(&format!(
                "--cluster-enabled yes --cluster-port {}",
                free_port()
            ))
        });
        let addresses = nodes
            .each_ref()
            .map(|node| format!("127.0.0.1:{}", node.port));
        nodes[0].cli(&format!(
            "--cluster create {} --cluster-yes",
            addresses.join(" ")
        ));
        wait_until(|| {
            nodes
                .iter()
                .all(|node| node.cli("cluster info").contains("cluster_state:ok"))
        });
        nodes
    }

    pub fn url(&self, key: &str) -> String {
        format!("redis://127.0.0.1:{}/0?key={key}", self.port)
    }

    pub fn cli(&self, arguments: &str) -> String {
        let mut command = Command::new("redis-cli");
        command
            .arg("-s")
            .arg(self.folder.path("socket"))
            .args(arguments.split_whitespace());
        Outcome::of(command.stdin(Stdio::piped()).stdout(Stdio::piped()), b"")
            .text()
            .trim()
            .into()
    }

    /// Restarts the server on its port, from a snapshot of what it holds.
    pub fn restart(&mut self) {
        self.cli("save");
        self.stop();
        std::fs::remove_file(self.folder.path("socket")).unwrap();
        self.process = start(&self.folder, self.port, "");
    }

    fn stop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Makes a user with the rules that the manual gives for `name`, and returns its address
    /// for `key`.
    pub fn documented_user(&self, name: &str, key: &str) -> String {
        let manual = include_str!("../../docs/redis.md");
        let start = manual.find(&format!("ACL SETUSER {name} ")).unwrap();
        let rules = manual[start..]
            .split("\n\n")
            .next()
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        assert_eq!(self.cli(rules), "OK");
        format!(
            "redis://{name}:PASSWORD@127.0.0.1:{}/0?key={key}",
            self.port
        )
    }

    /// How often the server has answered with this error code.
    pub fn errors(&self, code: &str) -> u64 {
        let info = self.cli("info errorstats");
        let prefix = format!("errorstat_{code}:count=");
        info.lines()
            .find_map(|line| line.strip_prefix(&prefix)?.trim().parse().ok())
            .unwrap_or(0)
    }

    /// Starts a relay to the server that hangs up instead of passing on every `period`th answer to
    /// a script. Returns the relay's port, and a counter of the answers that it has lost.
    pub fn behind_lossy_relay(&self, period: usize) -> (u16, Arc<AtomicUsize>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay_port = listener.local_addr().unwrap().port();
        let server_port = self.port;
        let answers = Arc::new(AtomicUsize::new(1));
        let losses = Arc::new(AtomicUsize::new(0));
        let lost = losses.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                let mut server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
                let mut requests = client.try_clone().unwrap();
                let mut to_server = server.try_clone().unwrap();
                let answers = answers.clone();
                let lost = lost.clone();
                std::thread::spawn(move || std::io::copy(&mut requests, &mut to_server));
                std::thread::spawn(move || {
                    let mut buffer = [0; 1 << 16];
                    while let Ok(len @ 1..) = server.read(&mut buffer) {
                        // The scripts answer with a bulk string, which starts with `$`.
                        if buffer[0] == b'$' && answers.fetch_add(1, Relaxed) % period == 0 {
                            lost.fetch_add(1, Relaxed);
                            break;
                        }
                        let _ = client.write_all(&buffer[..len]);
                    }
                    client.shutdown(Shutdown::Both)
                });
            }
        });
        (relay_port, losses)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.stop();
    }
}
