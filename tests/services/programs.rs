//! Starts the programs that the script installed.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::Dir;

pub fn tool(name: &str) -> PathBuf {
    PathBuf::from(
        std::env::var_os("VEND_TEST_TOOLS").expect("run these tests with scripts/service-tests"),
    )
    .join(name)
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

pub fn is_root() -> bool {
    rustix::process::getuid().is_root()
}

/// A server that ends with the test.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(command: &mut Command, port: u16) -> Self {
        let mut daemon = Self(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        let start = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(
                daemon.0.try_wait().unwrap().is_none()
                    && start.elapsed() < Duration::from_secs(120),
                "{command:?} did not start"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Gitea over HTTPS, which shows nothing to anyone who has not signed in.
pub struct Gitea {
    pub host: String,
    pub token: String,
    certificate: PathBuf,
    _daemon: Daemon,
}

impl Gitea {
    pub fn start(sandbox: &Dir) -> Self {
        let home = sandbox.beside("gitea");
        let port = free_port();
        let dir = home.path.display();
        let subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext \
                       basicConstraints=critical,CA:FALSE";
        home.run(
            tool("openssl"),
            &format!(
                "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem {subject}"
            ),
        )
        .ok();
        home.write(
            "app.ini",
            format!(
                "WORK_PATH = {dir}\n[server]\nPROTOCOL = https\nCERT_FILE = {dir}/cert.pem\nKEY_FILE = {dir}/key.pem\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\n\
                 ROOT_URL = https://127.0.0.1:{port}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n[security]\nINSTALL_LOCK = true\n\
                 [service]\nREQUIRE_SIGNIN_VIEW = true\n[repository]\nENABLE_PUSH_CREATE_USER = true\n[cron.update_checker]\nENABLED = false\n\
                 [picture]\nDISABLE_GRAVATAR = true\n[mirror]\nENABLED = false\n[actions]\nENABLED = false\n"
            ),
        );
        // Gitea refuses to run as root.
        let nobody = 65534;
        if is_root() {
            std::fs::set_permissions(
                home.path.parent().unwrap(),
                PermissionsExt::from_mode(0o755),
            )
            .unwrap();
            home.run("chown", &format!("-R {nobody}:{nobody} .")).ok();
        }
        let gitea = |arguments: &str| {
            let mut command = home.command(tool("gitea"));
            command
                .env("HOME", &home.path)
                .env("PATH", format!("{}:/usr/bin:/bin", tool("").display()))
                .args(["-c", &format!("{dir}/app.ini")])
                .args(arguments.split(' '));
            if is_root() {
                std::os::unix::process::CommandExt::gid(
                    std::os::unix::process::CommandExt::uid(&mut command, nobody),
                    nobody,
                )
                .env("USER", "nobody");
            }
            command
        };
        let run = |arguments: &str| {
            crate::support::Run::new(arguments, &gitea(arguments).output().unwrap())
                .ok()
                .stdout
        };
        run("migrate");
        run(
            "admin user create --username t --password pw-12345678 --email t@example.invalid \
             --admin --must-change-password=false",
        );
        let token = run("admin user generate-access-token -u t -t tests --scopes all --raw")
            .trim()
            .to_owned();
        Self {
            host: format!("127.0.0.1:{port}"),
            token,
            certificate: home.path.join("cert.pem"),
            _daemon: Daemon::start(&mut gitea("web"), port),
        }
    }

    /// The same folder, with this server's certificate trusted.
    pub fn trusted(&self, dir: &Dir) -> Dir {
        dir.with("SSL_CERT_FILE", self.certificate.display())
            .with("GIT_SSL_CAINFO", self.certificate.display())
    }

    /// Lets git sign in through a credential helper.
    pub fn sign_in(&self, dir: &Dir) {
        dir.beside("home")
            .write(
                ".git-credentials",
                format!("https://t:{}@{}\n", self.token, self.host),
            )
            .git("config --global credential.helper store");
    }
}
