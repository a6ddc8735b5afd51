//! What go-getter, Terraform and Docker do to reach a source.

use crate::fixtures::{manifest, tgz};
use crate::support::{Dir, Reply, Server, text};

fn archive() -> Reply {
    Reply::new(200, tgz(&[("main.tf", "# code\n")]))
}

fn project(source: &str) -> Dir {
    let project = Dir::project();
    project.write(
        "vendor.yaml",
        manifest(&[&format!("source: '{source}', targets: [out]")]),
    );
    project
}

#[track_caller]
fn pulls(project: &Dir) {
    project.vend("pull").ok();
    assert_eq!(project.read("out/main.tf"), "# code\n");
}

/// A registry that wants the token `t`, and whose download address has no suffix.
fn registry() -> Server {
    Server::start(|request| match request.path.as_str() {
        "/object?terraform-get=1" => {
            Reply::new(204, "").header("x-terraform-get", "/object?archive=tgz")
        }
        "/object" => archive(),
        _ if request
            .headers
            .get("authorization")
            .is_none_or(|token| token != "Bearer t") =>
        {
            Reply::new(401, "")
        }
        "/.well-known/terraform.json" => Reply::new(200, r#"{"modules.v1": "/v1/"}"#),
        _ => Reply::new(204, "").header("x-terraform-get", "/object"),
    })
}

#[test]
fn a_registry_is_opened_by_opentofus_configuration_or_a_helper() {
    let server = registry();
    let source = format!("tfr://{}/a/vpc/aws?version=1.0.0", server.host);
    let by_file = project(&source);
    by_file.beside("home").write(
        ".tofurc",
        format!("credentials \"{}\" {{\n  token = \"t\"\n}}\n", server.host),
    );
    pulls(&by_file);

    let by_helper = project(&source);
    let helper = ".terraform.d/plugins/terraform-credentials-own";
    let home = by_helper.beside("home");
    home.write(
        ".terraformrc",
        "credentials_helper \"own\" {\n  args = [\"t\"]\n}\n",
    )
    .write(helper, "#!/bin/sh\necho \"{\\\"token\\\": \\\"$1\\\"}\"\n");
    home.run("chmod", &format!("+x {helper}")).ok();
    pulls(&by_helper);
}

#[test]
fn a_page_is_followed_and_never_vendored() {
    let server = Server::start(|request| match request.path.as_str() {
        "/vpc?terraform-get=1" => Reply::new(
            200,
            r#"<html><meta content="/a.tgz" name="terraform-get"></html>"#,
        ),
        "/a.tgz" => archive(),
        _ => Reply::new(200, "<!DOCTYPE html><html>Sign in</html>"),
    });
    pulls(&project(&format!("{}/vpc", server.url)));
    project(&format!("{}/other", server.url)).refuses("pull", "answers with a web page");
}

#[test]
fn netrc_opens_its_own_host_alone() {
    let server =
        Server::start(
            |request| match request.headers.get("authorization").map(String::as_str) {
                Some("Basic dTpw") => archive(),
                _ => Reply::new(401, ""),
            },
        );
    let project = project(&format!("{}/a.tgz", server.url));
    let home = project.beside("home");
    home.write(
        ".netrc",
        "machine other login u password p\ndefault login u password p\n",
    );
    project.refuses("pull", "401");
    home.replace(".netrc", "other", "127.0.0.1");
    pulls(&project);
}

#[test]
fn an_identity_token_is_posted_for_the_scope_of_the_challenge() {
    let server = Server::start(|request| {
        let challenge = format!(
            "Bearer realm=\"http://{}/token\",service=\"s\",scope=\"own\"",
            request.headers["host"]
        );
        Reply::new(401, "").header("www-authenticate", &challenge)
    });
    let project = project(&format!("oci://{}/a:1", server.host));
    project.beside("home").write(
        ".docker/config.json",
        format!(
            r#"{{"auths": {{"{}": {{"auth": "dTo=", "identitytoken": "r"}}}}}}"#,
            server.host
        ),
    );
    project.refuses("pull", "401");
    let (posted, _) = server
        .take_log()
        .into_iter()
        .find(|(request, _)| request.method == "POST")
        .unwrap();
    assert_eq!(
        text(posted.body),
        "scope=own&service=s&grant_type=refresh_token&refresh_token=r&client_id=vend"
    );
}
