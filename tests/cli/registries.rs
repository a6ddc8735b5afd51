//! Logins, hosts and versions are found as Terraform and OpenTofu find them.

use sha2::{Digest, Sha256};

use crate::fixtures::{manifest, tgz};
use crate::support::Dir;
use crate::support::server::{Reply, Server};

/// A registry with two versions of one module, which wants the token `open`.
fn registry() -> Server {
    Server::start(
        |request| match request.path.rsplit('/').collect::<Vec<_>>()[..] {
            ["terraform.json", ..] => Reply::new(200, r#"{"modules.v1": "/v1/"}"#),
            ["m.tgz", ..] => Reply::new(200, tgz(&[("main.tf", "")])),
            _ if request
                .headers
                .get("authorization")
                .is_none_or(|sent| sent != "Bearer open") =>
            {
                Reply::new(401, "")
            }
            ["versions", ..] => Reply::new(
                200,
                r#"{"modules": [{"versions": [{"version": "3.4.0"}, {"version": "3.5.0+b1"}]}]}"#,
            ),
            ["download", "3.4.0" | "3.5.0+b1", ..] => {
                Reply::new(204, "").header("X-Terraform-Get", "/m.tgz")
            }
            _ => Reply::new(404, ""),
        },
    )
}

fn vendoring(source: &str, version: &str) -> Dir {
    let project = Dir::project();
    project.write(
        "vendor.yaml",
        manifest(&[&format!(
            "component: net, version: '{version}', source: '{source}', targets: \
             ['net/{{{{.Version}}}}']"
        )]),
    );
    project
}

#[test]
fn a_token_is_found_in_each_file_and_a_version_in_each_spelling() {
    let server = registry();
    let source = format!(
        "tfr://{}/acme/net/aws?version={{{{.Version}}}}",
        server.host
    );
    for (file, text, version) in [
        (
            ".terraform.d/team.tfrc",
            "credentials \"HOST\" { \"token\" = \"open\", }",
            "3.4",
        ),
        (
            ".terraformrc",
            r#"{"credentials": {"HOST": {"token": "open"}}}"#,
            "3.5.0",
        ),
    ] {
        let project = vendoring(&source, version);
        project.beside("home").write(file, "credentials {{{");
        project
            .vend("pull")
            .exits(1)
            .says("registry tokens are not used");
        project
            .beside("home")
            .write(file, text.replace("HOST", &server.host));
        project.vend("pull").ok();
    }
}

#[test]
fn an_address_without_a_host_goes_to_the_programs_own_registry() {
    let server = registry();
    let project = Dir::project().with("TF_TOKEN_registry_opentofu_org", "open");
    let settings = format!(
        "host \"registry.opentofu.org\" {{\n  services = {{ \"modules.v1\" = \"{}/v1/\" }}\n}}\n",
        server.url
    );
    project.beside("home").write(".tofurc", settings);
    project.write("vend.yaml", "terraform: tofu\n").write(
        "dev/main.tf",
        "module \"net\" {\n  source = \"acme/net/aws\"\n  version = \"3.4.0\"\n}\n",
    );
    project.vend("outdated").ok().says("3.5.0");
}

#[test]
fn an_oci_login_is_found_in_each_file_and_only_the_zip_layer_is_taken() {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("main.tf", zip::write::SimpleFileOptions::default())
        .unwrap();
    let layers = [
        ("archive/zip", zip.finish().unwrap().into_inner()),
        ("text/plain", b"notes".to_vec()),
    ];
    let server = Server::start(move |request| {
        let digest = |bytes: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
        if request
            .headers
            .get("authorization")
            .is_none_or(|sent| sent != "Basic bWU6b3Blbg==")
        {
            return Reply::new(401, "").header("WWW-Authenticate", "Basic realm=\"modules\"");
        }
        let described = layers.iter().map(|(kind, bytes)| serde_json::json!({"mediaType": kind, "digest": digest(bytes), "annotations": {"org.opencontainers.image.title": "NOTES"}}));
        let image = serde_json::json!({"layers": Vec::from_iter(described)})
            .to_string()
            .into_bytes();
        Reply::new(
            200,
            layers
                .iter()
                .map(|(_, bytes)| bytes)
                .find(|bytes| request.path.ends_with(&digest(bytes)))
                .unwrap_or(&image),
        )
    });
    let block = |label: &str, password: &str| {
        format!(
            "oci_credentials \"HOST{label}\" {{\n  username = \"me\"\n  password = \
             \"{password}\"\n}}\n"
        )
    };
    for (file, text) in [
        (
            ".tofurc",
            block("", "wrong") + &block("/acme", "open") + &block("/acme/ne", "wrong"),
        ),
        (
            ".config/containers/auth.json",
            r#"{"auths": {"HOST": {"auth": "bWU6b3Blbg=="}}}"#.to_owned(),
        ),
    ] {
        let project = vendoring(
            &format!("oci://{}/acme/net?tag={{{{.Version}}}}", server.host),
            "1.0.0",
        );
        project
            .beside("home")
            .write(file, text.replace("HOST", &server.host));
        project.vend("pull").ok();
        assert_eq!(project.list("net"), "1.0.0/main.tf");
    }
}
