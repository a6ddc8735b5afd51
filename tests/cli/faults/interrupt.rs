//! Ctrl-C leaves no process and no folder behind.

use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use crate::fixtures::manifest;
use crate::support::{Dir, Reply, Server, wait_until};

fn interrupt(project: &Dir, signal: &str, arguments: &[&str], once: impl FnOnce()) {
    // A shell's background job ignores Ctrl-C, and a handler here keeps vend from inheriting that.
    let always = Arc::new(AtomicBool::new(true));
    signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, always).unwrap();
    let before = project.tree("");
    let temporary = project.beside("tmp");
    let mut command = project
        .with("TMPDIR", temporary.path.display())
        .command(env!("CARGO_BIN_EXE_vend"));
    let mut child = command
        .args(arguments)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    once();
    project
        .run("sh", &format!("-c \"kill -{signal} {}\"", child.id()))
        .ok();
    // Until there is something to clean up, the signal itself ends vend.
    assert!(matches!(child.wait().unwrap().code(), Some(130) | None));
    assert_eq!(project.tree(""), before);
    assert_eq!(temporary.path.read_dir().unwrap().count(), 0);
}

#[test]
fn a_gate_ends_with_its_children_even_if_they_ignore_the_request() {
    // If these tests run under `nohup`, a handler here keeps vend from inheriting that.
    signal_hook::flag::register(
        signal_hook::consts::SIGHUP,
        Arc::new(AtomicBool::new(false)),
    )
    .unwrap();
    for signal in ["INT", "TERM", "HUP"] {
        let project = Dir::three_stages();
        let side = project.beside("side");
        side.run("mkfifo", "alive").ok();
        side.write(
            "gate.sh",
            "trap '' TERM\ncd \"$(dirname \"$0\")\"\nsleep 1000 >alive &\ntouch started\nwait\n",
        );
        project.write(
            "vend.yaml",
            format!(
                "stages: [{{name: dev, gates: ['sh {}/gate.sh']}}]",
                side.path.display()
            ),
        );
        // The pipe ends when the last process that holds it does.
        let pipe = side.path.join("alive");
        let reader = std::thread::spawn(move || std::fs::read(pipe).unwrap());
        interrupt(&project, signal, &["promote", "vpc", "--to", "dev"], || {
            wait_until("the gate starts", || side.path.join("started").exists());
        });
        wait_until("the gate's child ends", || reader.is_finished());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_hangup_under_nohup_ends_nothing() {
    let project = Dir::three_stages();
    let side = project.beside("side");
    side.write("gate.sh", "kill -HUP \"$VEND_PID\" $$\nsleep 1\n");
    project.write(
        "vend.yaml",
        format!(
            "stages: [{{name: dev, gates: ['sh {}/gate.sh']}}]",
            side.path.display()
        ),
    );
    side.write("run.sh", "VEND_PID=$$ exec nohup \"$@\"\n");
    project
        .run(
            "sh",
            &format!(
                "../side/run.sh {:?} promote vpc --to dev",
                env!("CARGO_BIN_EXE_vend")
            ),
        )
        .ok();
    assert_eq!(project.on("dev"), crate::fixtures::C);
}

#[test]
fn a_second_interrupt_ends_a_test_that_does_not_clean_up() {
    let project = Dir::project();
    let side = project.beside("side");
    let script = "#!/bin/sh\n[ \"$1\" = test ] || exit 0\ncd \"$(dirname \"$0\")\"\ntrap 'touch \
                  asked' INT\ntouch started\nfor _ in $(seq 1000); do sleep 1; done\n";
    side.write("terraform", script)
        .run("chmod", "+x terraform")
        .ok();
    project
        .write("vpc/main.tf", "")
        .write("vpc/a.tftest.hcl", "run \"a\" {}\n")
        .commit("Start");
    let mut command = project
        .with("VEND_TERRAFORM", side.path.join("terraform").display())
        .command(env!("CARGO_BIN_EXE_vend"));
    let command = command.args(["release", "check", "vpc@1.0.0", "--allow-apply"]);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    for sign in ["started", "asked"] {
        wait_until(sign, || side.path.join(sign).exists());
        assert!(child.try_wait().unwrap().is_none());
        project
            .run("sh", &format!("-c \"kill -INT {}\"", child.id()))
            .ok();
    }
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn git_ends_and_its_key_file_goes() {
    let project = Dir::project();
    let side = project.beside("side");
    side.run("mkfifo", "alive").ok();
    side.write(
        "ssh",
        "cd \"$(dirname \"$0\")\"\ntouch started\nexec sleep 1000 3>alive\n",
    );
    let source = "git::ssh://git@127.0.0.1/modules.git?ref=1&sshkey=a2V5";
    project.write(
        "vendor.yaml",
        manifest(&[&format!("source: '{source}', targets: [out]")]),
    );
    let project = project
        .with("GIT_SSH_COMMAND", format!("sh {}/ssh", side.path.display()))
        .with("GIT_SSH_VARIANT", "ssh");
    let mut pipe = None;
    interrupt(&project, "INT", &["pull"], || {
        wait_until("ssh starts", || side.path.join("started").exists());
        pipe = Some(std::fs::File::open(side.path.join("alive")).unwrap());
    });
    let reader = std::thread::spawn(move || std::io::read_to_string(pipe.unwrap()));
    wait_until("ssh ends", || reader.is_finished());
}

#[test]
fn a_download_is_given_up() {
    let (asked, request) = mpsc::channel();
    let server = Server::start(move |_| {
        asked.send(()).unwrap();
        Reply::new(200, "half").stalling()
    });
    let project = Dir::project();
    project.write(
        "vendor.yaml",
        manifest(&[&format!("source: '{}/a.tf', targets: [out]", server.url)]),
    );
    interrupt(&project, "INT", &["pull"], || request.recv().unwrap());
}

#[test]
fn a_copy_for_a_gate_is_removed_while_it_is_being_made() {
    let project = Dir::three_stages();
    for index in 0..2000 {
        project.write(&format!("misc/{index}/a"), "");
    }
    project.write("vend.yaml", "stages: [{name: dev, gates: ['sleep 1000']}]");
    let temporary = project.beside("tmp").path;
    interrupt(&project, "INT", &["promote", "vpc", "--to", "dev"], || {
        wait_until("the copy starts", || {
            temporary
                .read_dir()
                .unwrap()
                .flatten()
                .any(|dir| dir.path().join("project/misc").exists())
        });
    });
}
