//! Follows a page's `sh` blocks, with its addresses moved to loopback and its paths into a folder.

use std::{
    collections::VecDeque,
    env, fs,
    net::UdpSocket,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use quorate_harness::{Process, READY_LINE};
use tempfile::TempDir;

use crate::programs;

pub struct Reader {
    /// Those that the page has started and that still run, oldest first.
    pub servers: Vec<Process>,
    blocks: VecDeque<String>,
    /// The `cd` and `export` lines so far.
    setting: String,
    /// As in `127.7.7.`, and reserved for this reader by the socket.
    network: (String, UdpSocket),
    commands: usize,
    folder: TempDir,
}

impl Reader {
    pub fn open(page: &str) -> Self {
        let text =
            fs::read_to_string(format!("{}/../../docs/guides/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let blocks =
            text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect();
        let reserve = || {
            let network = format!("127.{}.{}.", fastrand::u8(1..), fastrand::u8(..));
            Some((network.clone(), UdpSocket::bind(format!("{network}1:2379")).ok()?))
        };
        let (network, folder) =
            (std::iter::repeat_with(reserve).flatten().next().unwrap(), tempfile::tempdir().unwrap());
        for path in ["bin", "etc/quorate", "etc/kubernetes/pki/etcd", "var/lib", "mnt", "target/release"] {
            fs::create_dir_all(folder.path().join(path)).unwrap();
        }
        let (quorate, built) = (programs::quorate(), "target/release/quorate");
        for (program, path) in [(&quorate, "bin/quorate"), (&quorate, built), (&programs::etcd(), "bin/etcd")]
        {
            symlink(program, folder.path().join(path)).unwrap();
        }
        Self { servers: Vec::new(), blocks, setting: String::new(), network, commands: 0, folder }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn localise(&self, text: &str) -> String {
        let text =
            text.replace("10.0.0.", &self.network.0).replace("127.0.0.1", &format!("{}9", self.network.0));
        ["/etc/", "/var/", "/mnt/"]
            .iter()
            .fold(text, |text, top| text.replace(top, &format!("{}{top}", self.folder.path().display())))
    }

    /// The commands of the next block.
    pub fn next_block(&mut self) -> Vec<String> {
        let block = self.blocks.pop_front().expect("another block").replace("\\\n", "");
        block.lines().map(String::from).collect()
    }

    /// Returns all that it has printed.
    pub async fn follow_block(&mut self) -> String {
        let mut printed = String::new();
        for line in self.next_block() {
            printed += &self.run(&line).await;
        }
        printed
    }

    /// A server is left running once it is ready.
    pub async fn run(&mut self, line: &str) -> String {
        let line = self.localise(line);
        if line.starts_with("cd ") || line.starts_with("export ") {
            self.setting += &format!("{line}\n");
            return String::new();
        }
        let ready_line = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["quorate", "gateway", ..] => Some("ready to proxy"),
            ["quorate" | "etcd", flag, ..] if flag.starts_with("--") => Some(READY_LINE),
            _ => None,
        };
        let folders = [self.path("bin"), programs::etcdctl().parent().map(Path::to_owned).unwrap()];
        let path =
            env::join_paths(folders.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())))
                .unwrap();
        let mut shell = Command::new("bash");
        let script = format!("{}{}{line}", self.setting, if ready_line.is_some() { "exec " } else { "" });
        shell.args(["-ec", &script]).current_dir(self.folder.path()).env("PATH", path);
        let Some(ready_line) = ready_line else { return Process::output(&mut shell).await };
        self.commands += 1;
        let mut server = Process::spawn(&mut shell, &self.path(&format!("server-{}", self.commands)));
        server.wait_for(ready_line).await;
        self.servers.push(server);
        String::new()
    }

    pub async fn stop_oldest_server(&mut self) {
        self.servers.remove(0).terminate().await;
    }

    pub fn finish(self) {
        assert!(self.blocks.is_empty(), "not followed: {:?}", self.blocks);
    }
}
