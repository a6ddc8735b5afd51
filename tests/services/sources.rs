//! Sources behind TLS, SSH and a login.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::programs::{Daemon, Gitea, free_port, is_root, tool};
use crate::support::Dir;

fn manifest(project: &Dir, source: &str) {
    project.write(
        "vendor.yaml",
        format!(
            "spec:\n  sources:\n    - {{component: m, source: '{source}', version: 1.0.0, \
             targets: ['out/{{{{.Version}}}}']}}\n"
        ),
    );
}

fn start_again(project: &Dir) {
    project
        .remove("out")
        .remove("vend.lock")
        .vend("cache clean")
        .ok();
}

#[test]
fn git_over_https_and_oci_from_gitea() {
    let sandbox = Dir::project();
    let gitea = Gitea::start(&sandbox);
    let project = gitea.trusted(&sandbox);
    let host = &gitea.host;
    let token = &gitea.token;
    let upstream = project.repository("upstream");
    upstream
        .write("vpc/main.tf", "one")
        .release("1.0.0")
        .git(&format!(
            "push -q --tags https://t:{token}@{host}/t/modules.git main"
        ));

    manifest(
        &project,
        &format!("git::https://{host}/t/modules.git//vpc?ref={{{{.Version}}}}"),
    );
    project.vend("pull").exits(1).says("never prompts");
    gitea.sign_in(&project);
    sandbox.vend("pull").exits(1).says("certificate");
    project.vend("pull").ok();
    assert_eq!(project.read("out/1.0.0/main.tf"), "one");

    let push = |tag: &str, layer: &str| {
        let pushed = upstream
            .run(
                tool("oras"),
                &format!(
                    "push -u t -p {token} {host}/t/vpc:{tag} --artifact-type \
                     application/vnd.opentofu.modulepkg {layer}"
                ),
            )
            .ok();
        pushed
            .stdout
            .split("Digest: ")
            .nth(1)
            .unwrap()
            .trim()
            .to_owned()
    };
    upstream.git("archive -o m.zip HEAD:vpc");
    let digest = push("1.0.0", "m.zip:archive/zip");
    upstream
        .write("vpc/main.tf", "two")
        .commit("Two")
        .git("archive -o m.tar.gz HEAD:vpc");
    push(
        "1.1.0",
        "m.tar.gz:application/vnd.oci.image.layer.v1.tar+gzip",
    );

    start_again(&project);
    manifest(&project, &format!("oci://{host}/t/vpc:{{{{.Version}}}}"));
    project.vend("pull").exits(1).says("credentials");
    let login = BASE64_STANDARD.encode(format!("t:{token}"));
    project.beside("home").write(
        ".docker/config.json",
        format!(r#"{{"auths": {{"{host}": {{"auth": "{login}"}}}}}}"#),
    );
    project.vend("pull -v").ok().omits(token);
    project.vend("update").ok();
    assert_eq!(
        [
            project.read("out/1.0.0/main.tf"),
            project.read("out/1.1.0/main.tf")
        ],
        ["one", "two"]
    );
    assert!(project.read("vend.lock").contains(&digest));

    push(
        "1.0.0",
        "m.tar.gz:application/vnd.oci.image.layer.v1.tar+gzip",
    );
    project
        .remove("out")
        .vend("pull --refresh")
        .ok()
        .says("the tag has moved");
    assert_eq!(project.read("out/1.0.0/main.tf"), "one");

    start_again(&project);
    manifest(
        &project,
        &format!("oci://{host}/t/vpc@{}", push("2.0.0", "m.zip:archive/zip")),
    );
    project.vend("pull").ok();
    assert_eq!(project.read("out/1.0.0/main.tf"), "one");
}

#[test]
fn git_over_ssh() {
    let project = Dir::project();
    let port = free_port();
    let upstream = project.repository("upstream");
    let keys = project.beside("keys");
    upstream.write("vpc/main.tf", "one").release("1.0.0");
    for name in ["host", "user"] {
        keys.run(
            tool("ssh-keygen"),
            &format!("-q -t ed25519 -N \"\" -f {name}"),
        )
        .ok();
    }
    let dir = keys.path.display();
    keys.write(
        "sshd",
        format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {dir}/host\nAuthorizedKeysFile \
             {dir}/user.pub\nStrictModes no\nPidFile none\nLogLevel ERROR\n"
        ),
    );
    keys.write(
        "known",
        format!("[127.0.0.1]:{port} {}", keys.read("host.pub")),
    );
    keys.write("config", format!("Host forge\n  HostName 127.0.0.1\n  Port {port}\n  IdentityFile {dir}/user\nHost *\n  UserKnownHostsFile {dir}/known\n"));
    let mut sshd = keys.command(tool("sshd"));
    let user = if is_root() {
        "root".to_owned()
    } else {
        keys.run("id", "-un").stdout.trim().to_owned()
    };
    let _sshd = Daemon::start(sshd.args(["-D", "-e", "-f", &format!("{dir}/sshd")]), port);

    let project = project.with(
        "GIT_SSH_COMMAND",
        format!("{} -F {dir}/config", tool("ssh").display()),
    );
    let by_url = format!(
        "ssh://{user}@127.0.0.1:{port}{}//vpc?ref={{{{.Version}}}}",
        upstream.path.display()
    );
    manifest(&project, &by_url);
    project.vend("pull").exits(1).says("never prompts");
    let key = BASE64_STANDARD.encode(keys.read("user"));
    for source in [
        format!(
            "{user}@forge:{}//vpc?ref={{{{.Version}}}}",
            upstream.path.display()
        ),
        format!("{by_url}&sshkey={key}"),
    ] {
        manifest(&project, &source);
        project.vend("pull -v").ok().omits(&key);
        assert_eq!(
            (
                project.read("out/1.0.0/main.tf").as_str(),
                project.read("vend.lock").contains("sshkey")
            ),
            ("one", false)
        );
        start_again(&project);
    }
}
