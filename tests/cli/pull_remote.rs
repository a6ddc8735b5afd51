//! HTTP and module registry sources.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use sha2::{Digest, Sha256};

use crate::fixtures::{manifest, tgz};
use crate::support::{Dir, Reply, Server};

fn serving(bytes: Vec<u8>) -> Server {
    Server::start(move |_| Reply::new(200, &bytes))
}

fn project(source: &str, target: &str) -> Dir {
    let project = Dir::project();
    project.write(
        "vendor.yaml",
        manifest(&[&format!(
            "component: m, source: '{source}', version: 1.0.0, targets: ['{target}']"
        )]),
    );
    project
}

#[track_caller]
fn pulled(source: &str, target: &str) -> Dir {
    let project = project(source, target);
    project.vend("pull").ok();
    project
}

#[test]
fn archives_keep_their_top_folder_and_modes() {
    let server = serving(tgz(&[
        ("pkg-1/main.tf", "main"),
        ("pkg-1/run.sh", ""),
        ("pkg-1/same.tf", "->main.tf"),
        ("pkg-1/out", "->../../x"),
    ]));
    assert_eq!(
        pulled(&format!("{}/m.tgz", server.url), "out").list("out"),
        "pkg-1/main.tf pkg-1/run.sh pkg-1/same.tf"
    );
    let project = pulled(&format!("{}/m//*?archive=tar.gz", server.url), "out");
    assert_eq!(project.read("out/same.tf"), "main");
    assert_ne!(
        project
            .path
            .join("out/run.sh")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o100,
        0
    );
}

#[test]
fn zips_and_single_files() {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("a/main.tf", zip::write::SimpleFileOptions::default())
        .unwrap();
    zip.write_all(b"zipped").unwrap();
    let server = serving(zip.finish().unwrap().into_inner());
    assert_eq!(
        pulled(&format!("{}/m.zip", server.url), "out").read("out/a/main.tf"),
        "zipped"
    );
    assert_eq!(
        pulled(&format!("{}/m.zip?archive=false", server.url), "out").list("out"),
        "m.zip"
    );
    assert_eq!(
        pulled(&format!("{}/ctx.tf", server.url), "out/new.tf").list("out"),
        "new.tf/ctx.tf"
    );
}

#[test]
fn checksums_are_checked() {
    let sum = hex::encode(Sha256::digest("text"));
    let list = format!("{}  other.tf\n{sum}  a.tf\n", "0".repeat(64));
    let server = Server::start(move |request| {
        Reply::new(
            200,
            if request.path == "/sums" {
                &list
            } else {
                "text"
            },
        )
    });
    for checksum in [
        format!("sha256:{sum}"),
        "md5:1cb251ec0d568de6a929b520c4aed8d1".into(),
        format!("file:{}/sums", server.url),
    ] {
        assert_eq!(
            pulled(&format!("{}/a.tf?checksum={checksum}", server.url), "out").read("out/a.tf"),
            "text"
        );
    }
    project(
        &format!("{}/a.tf?checksum=sha256:{}", server.url, "0".repeat(64)),
        "out",
    )
    .refuses("pull", &sum);
}

#[test]
fn hostile_archives_write_nothing() {
    for entries in [
        &[("../evil", "x")][..],
        &[("/tmp/evil", "x")],
        &[("link", "->.."), ("link/evil", "x")],
    ] {
        project(&format!("{}/m.tgz", serving(tgz(entries)).url), "out")
            .refuses("pull", "cannot unpack");
    }
    assert_eq!(
        pulled(
            &format!(
                "{}/m.tgz",
                serving(tgz(&[(".git/config", "x"), ("a", "x")])).url
            ),
            "out"
        )
        .list("out"),
        "a"
    );
}

#[test]
fn changed_content_is_not_installed_under_the_old_version() {
    let seen = AtomicUsize::new(0);
    let server =
        Server::start(move |_| Reply::new(200, seen.fetch_add(1, Ordering::Relaxed).to_string()));
    let project = pulled(
        &format!("{}/{{{{.Version}}}}/a.tf", server.url),
        "out/{{.Version}}",
    );
    project
        .reads("pull --refresh")
        .ok()
        .says("the tag has moved");
    project
        .remove("out")
        .drop_cache()
        .refuses("pull", "has changed since it was locked");
}

#[test]
fn credentials_do_not_follow_a_redirect_or_reach_the_lock() {
    let other = serving(b"text".to_vec());
    let elsewhere = format!("{}/a.tf", other.url);
    let first = Server::start(move |_| Reply::new(302, "").header("Location", &elsewhere));
    let project = pulled(
        &format!("http://me:s3cret@{}/a.tf?signature=s3cret", first.host),
        "out",
    );
    let sent = |server: &Server| server.take_log()[0].0.headers.contains_key("authorization");
    assert_eq!(
        (
            sent(&first),
            sent(&other),
            project.read("vend.lock").contains("s3cret")
        ),
        (true, false, false)
    );
}

#[test]
fn registry_modules_in_both_dialects() {
    let archive = tgz(&[("main.tf", "root"), ("modules/a/main.tf", "inner")]);
    let server = Server::start(move |request| match request.path.as_str() {
        "/.well-known/terraform.json" => Reply::new(200, r#"{"modules.v1": "/m/"}"#),
        "/m/acme/vpc/aws/versions" => Reply::new(
            200,
            r#"{"modules": [{"versions": [{"version": "1.0.0"}, {"version": "1.1.0"}]}]}"#,
        ),
        "/m/acme/vpc/aws/1.0.0/download" => {
            Reply::new(204, "").header("X-Terraform-Get", "/dl/a.tar.gz")
        }
        "/m/acme/vpc/aws/1.1.0/download" => Reply::new(200, r#"{"location": "/dl/a.tar.gz"}"#),
        "/m/acme/vpc/aws/6.6.6/download" => {
            Reply::new(204, "").header("X-Terraform-Get", "file:///etc")
        }
        "/dl/a.tar.gz" => Reply::new(200, &archive),
        _ => Reply::new(404, ""),
    });
    let project = pulled(
        &format!(
            "tfr://{}/acme/vpc/aws//modules/a?version={{{{.Version}}}}",
            server.host
        ),
        "out/{{.Version}}",
    );
    project.vend("update").ok();
    assert_eq!(project.read("out/1.1.0/main.tf"), "inner");
    project.remove("out").vend("pull --offline").ok();
    project.refuses("pull m@6.6.6", "not a remote repository or archive");

    let project = self::project("my-reg.test/acme/vpc/aws?version={{.Version}}", "out");
    project.beside("home").write(
        ".terraformrc",
        format!(
            "host \"my-reg.test\" {{\n  services = {{ \"modules.v1\" = \"{}/m/\" }}\n}}\n",
            server.url
        ),
    );
    server.take_log();
    project
        .with("TF_TOKEN_my__reg_test", "t0ken")
        .vend("pull")
        .ok();
    let sent: Vec<_> = server
        .take_log()
        .into_iter()
        .map(|(request, _)| request.headers.get("authorization").cloned())
        .collect();
    assert_eq!(sent, [Some("Bearer t0ken".to_owned()), None]);
}
