//! A module registry in front of git repositories, which Terraform, OpenTofu and vend all reach.

use std::time::Duration;

use serde_json::json;

use super::{Dir, Reply, Server};

/// `registry.test/acme/NAME/null` has a version for each tag of the repository `NAME`.
pub struct Registry {
    pub server: Server,
    served: Dir,
}

impl Registry {
    /// Each request takes at least `delay`.
    pub fn start(sandbox: &Dir, delay: Duration) -> Self {
        let served = sandbox.beside("served");
        let root = served.clone();
        let server = Server::start(move |request| {
            std::thread::sleep(delay);
            let Some(rest) = request.path.strip_prefix("/v1/modules/acme/") else {
                return Reply::git(&root.path, request, true);
            };
            match rest.split('/').collect::<Vec<_>>()[..] {
                [name, _, "versions"] => {
                    let tags = root.git(&format!("-C {name} tag"));
                    let versions: Vec<_> =
                        tags.lines().map(|tag| json!({"version": tag})).collect();
                    Reply::new(
                        200,
                        json!({"modules": [{"versions": versions}]}).to_string(),
                    )
                }
                [name, _, version, "download"] => {
                    let location = format!(
                        "git::http://{}/{name}?ref={version}",
                        request.headers["host"]
                    );
                    Reply::new(204, "").header("X-Terraform-Get", &location)
                }
                _ => Reply::new(404, ""),
            }
        });
        let services = format!(
            "host \"registry.test\" {{\n  services = {{ \"modules.v1\" = \"{}/v1/modules/\" \
             }}\n}}\n",
            server.url
        );
        sandbox.beside("home").write(".terraformrc", services);
        Self { server, served }
    }

    /// Writes files into a repository, and tags it.
    pub fn publish(&self, name: &str, tag: &str, files: &[(&str, &str)]) -> Dir {
        let repository = self.served.repository(&format!("served/{name}"));
        for (path, text) in files {
            repository.write(path, text);
        }
        repository.release(tag);
        repository
    }

    /// A `module` block that calls a repository through the registry.
    pub fn call(&self, name: &str, version: &str) -> String {
        format!(
            "module \"{name}\" {{\n  source  = \"registry.test/acme/{name}/null\"\n  version = \
             \"{version}\"\n}}\n"
        )
    }

    /// One that calls it through git. `rest` is any subfolder, and the query.
    pub fn git_call(&self, name: &str, rest: &str) -> String {
        format!(
            "module \"{name}\" {{\n  source = \"git::{}/{name}{rest}\"\n}}\n",
            self.server.url
        )
    }

    /// The entry of a manifest that vendors a repository into version folders.
    pub fn source(&self, name: &str, version: &str) -> String {
        format!(
            "component: {name}, source: 'git::{}/{name}?ref={{{{.Version}}}}', version: \
             {version}, targets: ['components/terraform/{name}/{{{{.Version}}}}']",
            self.server.url
        )
    }
}
