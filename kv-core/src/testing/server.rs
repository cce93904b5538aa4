//! A real FoundationDB server for a test to kill. Any failure here is a panic.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// A cluster file for a loopback port, and the listener that reserves the port.
pub fn cluster_file(directory: &Path) -> (PathBuf, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let path = directory.join("fdb.cluster");
    std::fs::write(&path, format!("test:test@{}\n", listener.local_addr().unwrap())).unwrap();
    (path, listener)
}

/// A one-process cluster of the test's own, on loopback. Dropping it kills it.
pub struct Server {
    command: Command,
    process: Child,
    cluster_file: PathBuf,
    _directory: TempDir,
}

impl Server {
    /// Starts the `fdbserver` that `FDBSERVER` names, with the `fdbcli` beside it.
    pub fn create() -> Self {
        let binary = PathBuf::from(std::env::var_os("FDBSERVER").expect("FDBSERVER is not set"));
        let directory = TempDir::new().unwrap();
        let (cluster_file, listener) = cluster_file(directory.path());
        let address = listener.local_addr().unwrap().to_string();
        drop(listener);
        let mut command = Command::new(&binary);
        command.args(["--public-address", &address, "--cluster-file"]).arg(&cluster_file);
        // By default a server rejects writes once its disk is 95% full, however large that is.
        command.args(["--knob_min_available_space_ratio", "0.001"]);
        command.current_dir(&directory).args(["--datadir", "data"]).stdout(Stdio::null());
        let server = Self {
            process: command.spawn().unwrap(),
            command,
            cluster_file,
            _directory: directory,
        };

        let mut configure = Command::new(binary.with_file_name("fdbcli"));
        configure.arg("-C").arg(&server.cluster_file).args(["--timeout", "60"]);
        assert!(configure.args(["--exec", "configure new single ssd"]).status().unwrap().success());
        server
    }

    /// The file to connect with.
    pub fn cluster_file(&self) -> &Path {
        &self.cluster_file
    }

    /// Kills the process without warning.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Starts a killed server again, on its data.
    pub fn restart(&mut self) {
        self.process = self.command.spawn().unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
